import dataclasses
import json

import pytest
import tokenizers

from glossax import UserError
from glossax.messages import each_warning_once
from glossax.text import conllu
from glossax.text.corpus import documents
from glossax.text.inputs import loading
from glossax.text.subwords import vocabulary
from glossax.text.subwords.tokenizer import Tokenizer
from tests.samples import SAMPLE, awkward, real_data

OPTIONS = vocabulary.VocabularyOptions(size=400, algorithm="bpe", coverage=1.0, sample_lines=100_000)
each_algorithm = pytest.mark.parametrize("algorithm", ["bpe", "unigram"])


def lines_of(path):
    return [text for _, text in documents.read_paragraphs([path])]


def backend(tokenizer):
    return tokenizers.Tokenizer.from_buffer(tokenizer.contents["tokenizer.json"])


def assert_ids_of_sentencepiece(train, test, options):
    model = vocabulary.train_sentencepiece(train, options, seed=0)
    encoded = vocabulary.from_sentencepiece(model, options.algorithm).encode_text(test)
    expected = [model.encode(vocabulary.NORMALIZER.normalize_str(line)) for line in test]
    assert [pieces.ids.tolist() for pieces in encoded] == expected


@each_algorithm
def test_ids_equal_those_of_sentencepiece(algorithm):
    test = [*lines_of(SAMPLE / "dev.conllu"), "Unseen  wörds, ☃☃ and\xa0Zebras"]
    assert_ids_of_sentencepiece(lines_of(SAMPLE / "raw.txt"), test, dataclasses.replace(OPTIONS, algorithm=algorithm))


def test_bpe_ids_equal_those_of_sentencepiece_on_real_text():
    train, test = (lines_of(real_data(f"raw/wo/mafand-{split}.txt")) for split in ("train", "dev"))
    assert_ids_of_sentencepiece(train, test, dataclasses.replace(OPTIONS, size=4000))


@each_algorithm
def test_long_lines_are_learned_and_spelling_is_kept(algorithm, capsys):
    lines = lines_of(awkward("15"))
    tokenizer = vocabulary.train_tokenizer(lines, dataclasses.replace(OPTIONS, size=8000, algorithm=algorithm), 0)
    assert f"only {tokenizer.size:,} pieces, not the 8,000" in capsys.readouterr().err

    # Thai and Chinese without spaces, ZWNJ, ZWJ, Amharic, and modifier letters.
    for line, pieces in zip(lines[:6], tokenizer.encode_text(lines[:6]), strict=True):
        assert backend(tokenizer).decode(pieces.ids.tolist()) == line


@each_algorithm
def test_text_that_looks_like_a_control_piece_is_text(algorithm):
    lines = [*lines_of(SAMPLE / "raw.txt"), "< > / [ ]"]
    tokenizer = vocabulary.train_tokenizer(lines, dataclasses.replace(OPTIONS, algorithm=algorithm), 0)
    words = conllu.read(awkward("02"))[0].words
    control = {tokenizer.cls_id, tokenizer.sep_id, tokenizer.pad_id, tokenizer.mask_id}
    for pieces in (*tokenizer.encode_words([words]), *tokenizer.encode_text([" ".join(words)])):
        assert control.isdisjoint(pieces.ids.tolist())
        assert len(pieces.word_starts) == 11


def test_a_word_with_no_pieces_gets_the_unknown_one(tokenizer, capsys):
    (pieces,) = tokenizer.encode_words([["\u200b", "the", "\xad"]])
    assert pieces.ids.tolist() == [tokenizer.unk_id, backend(tokenizer).token_to_id("▁the"), tokenizer.unk_id]
    assert "no pieces for 2 words" in capsys.readouterr().err
    with each_warning_once():
        for count in (1, 2, 3):
            tokenizer.encode_words([["\xad"] * count])
    assert capsys.readouterr().err.count("no pieces") == 1


def test_truncation_stored_in_a_tokenizer_is_not_applied(tokenizer):
    truncating = backend(tokenizer)
    truncating.enable_truncation(4)
    assert json.loads(truncating.to_str())["truncation"]
    (pieces,) = Tokenizer({"tokenizer.json": truncating.to_str().encode()}).encode_text(["the " * 9 + "the"])
    assert len(pieces.ids) == 10


def test_too_small_a_vocabulary_is_explained():
    with pytest.raises(UserError, match=r"vocab.size is 20, but .* need \d+ pieces"):
        vocabulary.train_tokenizer(lines_of(SAMPLE / "raw.txt"), dataclasses.replace(OPTIONS, size=20), 0)


def test_special_tokens_are_listed_under_the_key_that_transformers_4_reads(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    config = json.loads(tokenizer.contents["tokenizer_config.json"])
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"extra_special_tokens": ["<s>NOTUSED"]}))
    loaded = json.loads(loading.load(tmp_path).contents["tokenizer_config.json"])
    assert loaded == config | {"additional_special_tokens": ["<s>NOTUSED"]}
