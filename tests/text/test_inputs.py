"""Vocabularies other than the usual two, random segmentations, and inputs that are no subwords."""

import functools
import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from glossax import UserError
from glossax.text.composing import composed
from glossax.text.inputs import characters, loading, pixels, spellings
from glossax.text.scripts import transliteration
from glossax.text.subwords.sampling import Sampler
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from tests.samples import SAMPLE

LINES = [line for line in (SAMPLE / "raw.txt").read_text().splitlines() if line]


@functools.cache
def trained(algorithm, byte_fallback=False):
    options = VocabularyOptions(
        size=400, algorithm=algorithm, coverage=1.0, sample_lines=1000, byte_fallback=byte_fallback
    )
    return train_tokenizer(LINES, options, 0)


def ids_of(tokenizer, texts):
    return [pieces.ids.tolist() for pieces in tokenizer.encode_text(texts)]


@pytest.mark.parametrize("algorithm", ["bytes", "byte_bpe"])
@settings(max_examples=60)
@given(strategies.text() | strategies.just("<s> a\t</s>\n<mask>"))
def test_any_text_survives_a_round_trip_through_bytes(algorithm, text):
    assert trained(algorithm).decode(*ids_of(trained(algorithm), [text])) == composed(text)


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_byte_fallback_leaves_no_character_unknown(algorithm):
    tokenizer, text = trained(algorithm, byte_fallback=True), "The ሰላም boat 🙂 <0x41>"
    assert tokenizer.decode(*ids_of(tokenizer, [text])) == text
    assert trained(algorithm).unk_id in ids_of(trained(algorithm), [text])[0]


@pytest.mark.parametrize("algorithm", ["wordpiece", "byte_bpe"])
def test_training_gives_the_same_vocabulary_each_time_and_it_reads_its_text(algorithm):
    tokenizer = trained(algorithm)
    assert (tokenizer.size, tokenizer.contents) == (400, trained.__wrapped__(algorithm).contents)
    assert tokenizer.unk_id not in np.concatenate(ids_of(tokenizer, LINES))
    assert len(tokenizer.encode_words([["the"]])[0].ids) == 1


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece", "byte_bpe"])
def test_random_segmentations_spell_the_same_text_and_follow_their_seed(algorithm):
    tokenizer = trained(algorithm)
    usual, first, again, other = (
        ids_of(own, LINES) for own in (tokenizer, *(Sampler.of(tokenizer, 0.2, seed) for seed in (0, 0, 1)))
    )
    assert first == again != other != usual
    assert list(map(tokenizer.decode, first)) == list(map(tokenizer.decode, usual))
    assert ids_of(Sampler.of(tokenizer, 1e-12 if algorithm != "unigram" else 0, 0), LINES) == usual
    (words,) = Sampler.of(tokenizer, 0.2, 0).encode_words([["harbour"] * 40])
    assert len({own.tobytes() for own in np.split(words.ids, words.word_starts[1:])}) > 1


def test_a_unigram_model_draws_segmentations_by_their_likelihood():
    tokenizer, unit = trained("unigram"), "▁the"
    scores, names = dict(json.loads(tokenizer.to_json())["model"]["vocab"]), tokenizer.names()
    cuts = ([0, *inner, 4] for count in range(4) for inner in itertools.combinations(range(1, 4), count))
    splits = [tuple(unit[a:b] for a, b in itertools.pairwise(own)) for own in cuts]
    weights = {own: math.exp(0.1 * sum(map(scores.get, own))) for own in splits if set(own) <= set(scores)}
    (words,) = Sampler.of(tokenizer, 0.1, 0).encode_words([["the"] * 3000])
    found = Counter(tuple(names[id_] for id_ in own) for own in np.split(words.ids, words.word_starts[1:]))
    total = sum(weights.values())
    assert {own: n / 3000 for own, n in found.items()} == pytest.approx(
        {own: w / total for own, w in weights.items()}, abs=0.03
    )


def test_characters_are_code_points_and_never_control_pieces():
    assert ids_of(characters.new(), ["ሰ\ue003a"]) == [[0x1230, 0xFFFD, 0x61]]


def test_a_spelled_word_takes_one_position_and_keeps_both_ends():
    (words,) = spellings.new().encode_words([["l'eau", "a" * 40 + "z", "a" * 40 + "y"]])
    assert words.word_starts.tolist() == [0, 1, 2] and len({own.tobytes() for own in words.ids}) == 3
    assert spellings.new().locate(["Waaw, 渡船"])[0].offsets.tolist() == [[0, 4], [4, 5], [6, 7], [7, 8]]


def test_each_drawn_word_starts_a_patch_and_arabic_letters_join():
    font = pixels.new(None)
    (sentence,), (alone,) = font.encode_words([["a", "harbours", "i"]]), font.encode_words([["harbours"]])
    assert sentence.word_starts.tolist() == [0, 1, 1 + len(alone.ids)] and len(alone.ids) > 2
    assert np.array_equal(sentence.ids[1:-1], alone.ids) and sentence.ids.max(axis=1).min() > 100
    joined, apart = (own.ids for own in font.encode_words([["ببب"], ["ب\u200cب\u200cب"]]))
    assert len(joined) < len(apart)


def test_a_glyph_that_the_font_lacks_and_another_font_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"DejaVuSans\.ttf has no glyph for U\+1230 ETHIOPIC SYLLABLE SA"):
        pixels.new(None).encode_words([["aሰ"]])
    with pytest.raises(UserError, match=r"raw\.txt is not a TrueType"):
        pixels.new(SAMPLE / "raw.txt")
    pixels.new(None).save(tmp_path)
    (tmp_path / pixels.FONT).write_bytes(b"other")
    with pytest.raises(UserError, match="is not the font DejaVuSans"):
        loading.load(tmp_path)


def test_ipa_spells_each_script_by_its_own_table():
    scheme = transliteration.Transliteration.from_json(transliteration.find("IPA:tur-latn+uig-Arab").to_json())
    assert scheme.convert("Şehir, باش мир 7") == "ʃehiɾ, baʃ мир 7"
    with pytest.raises(UserError, match="no table for 'tur'; it has tur-Latn"):
        transliteration.find("ipa:tur")
