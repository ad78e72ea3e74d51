import random
import sys
from unicodedata import normalize

import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers

from glossax.text import composing, sentence_ends, splitting
from glossax.text.corpus import statistics
from glossax.text.scripts import transliteration
from glossax.text.splitting import Token
from glossax.text.subwords.tokenizer import Tokenizer

# Accents that stack, Hangul, kana, a letter that is only ever decomposed, a sign, and a singleton (the Greek `;`).
LETTERS = [*"aezéÉệọ̀йё한국がカ\u0958≠'-.,\u037e", " ", " "]


def texts(seed):
    """A random text composed, decomposed, and as it was drawn with some of its letters decomposed."""
    rng = random.Random(seed)
    mixed = "a" + "".join(rng.choice([one, normalize("NFD", one)]) for one in rng.choices(LETTERS, k=40))
    return normalize("NFC", mixed), normalize("NFD", mixed), mixed


def test_every_character_is_traced_to_its_source():
    characters = [one for one in map(chr, range(sys.maxunicode)) if normalize("NFD", one) != one]
    for text in (" ".join(characters), " ".join(normalize("NFD", one) for one in characters), *texts(0)):
        spans = composing.origins(text).tolist()
        assert len(spans) == len(normalize("NFC", text))
        sources = [text[start:end] for start, end in dict.fromkeys(map(tuple, spans))]
        assert "".join(sources) == text
        assert "".join(normalize("NFC", source) for source in sources) == normalize("NFC", text)


@pytest.fixture(scope="module", params=["learned", "wordpiece", "bytes", "transliterating"])
def reader(request, tokenizer):
    if request.param == "learned":
        return tokenizer
    if request.param == "bytes":
        names = ["<s>", "</s>", "<pad>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        backend = tokenizers.Tokenizer(models.BPE({name: id_ for id_, name in enumerate(names)}, []))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        return Tokenizer({"tokenizer.json": backend.to_str().encode()})
    plain = Tokenizer.from_pieces([mark + letter for letter in sorted({*LETTERS, *"joy"}) for mark in ("", "##")])
    script = transliteration.Transliteration("own", [transliteration.Rule("й", "j"), transliteration.Rule("ё", "yo")])
    return plain if request.param == "wordpiece" else plain.transliterating(script)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_do_not_depend_on_composition_and_offsets_are_the_texts_own(reader, seed):
    def read(text):
        (running,), (words,), (located,) = (
            reader.encode_text([text]),
            reader.encode_words([text.split()]),
            reader.locate([text]),
        )
        arrays = (running.ids, running.word_starts, words.ids, words.word_starts, located.ids)
        counts = statistics.Counts()
        counts.add(text.split())
        return [array.tolist() for array in arrays], reader.units(text), reader.normalize(text), counts.words

    def covered(text):
        return [normalize("NFC", text[start:end]) for start, end in reader.locate([text])[0].offsets]

    composed, decomposed, mixed = texts(seed)
    assert read(composed) == read(decomposed) == read(mixed)
    # The two parts of this letter have one source when it is written as one character.
    composed, decomposed, mixed = (text.replace("\u0958", "\u0915\u093c") for text in texts(seed))
    assert covered(composed) == covered(decomposed) == covered(mixed)


@pytest.mark.parametrize("seed", range(20))
def test_text_is_split_alike_and_keeps_its_characters(seed):
    def learned(form):
        tokens = splitting.split_tokens(texts(seed)[0], {})
        return splitting.learn([[token._replace(form=normalize(form, token.form)) for token in tokens]])

    rules = learned("NFC")
    assert rules == learned("NFD")
    found = []
    for text in texts(seed + 1):
        tokens = splitting.split_tokens(text, rules)
        assert "".join(token.form + " " * token.space_after for token in tokens).split() == text.split()
        found.append([[normalize("NFC", token.form) for token in one] for one in sentence_ends.split_sentences(tokens)])
    assert found[0] == found[1] == found[2]


def test_a_contraction_is_expanded_however_it_was_stored_and_written():
    rules = splitting.composed_rules({"words": {"a\u0300s": ["a", "as"]}})
    for form in ("às", "a\u0300s"):
        assert splitting.split_tokens(form, rules) == [Token(form, ["a", "as"])]
