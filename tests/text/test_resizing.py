import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from glossax.text.subwords import resizing
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from tests.samples import SAMPLE

LINES = (SAMPLE / "raw.txt").read_text().splitlines()
NEW = ["ሰላም ለዓለም , xamxam bi ሰላም"] * 5 + ["ዓ rare"]


@pytest.fixture(scope="module", params=["bpe", "unigram", "wordpiece", "bytes"])
def old(request):
    if request.param in ("bpe", "unigram"):
        options = VocabularyOptions(size=400, algorithm=request.param, coverage=1.0, sample_lines=10_000)
        return train_tokenizer(LINES, options, seed=0)
    special = ["[PAD]", "[UNK]", "[MASK]"]
    if request.param == "wordpiece":
        backend = tokenizers.Tokenizer(models.WordPiece())
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=400, special_tokens=special, show_progress=False)
    else:
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=600, special_tokens=special, initial_alphabet=alphabet, show_progress=False
        )
    backend.train_from_iterator(LINES, trainer)
    backend.add_special_tokens(["[CLS]", "[SEP]"])  # after the vocabulary, as in ModernBERT
    backend.post_processor = processors.BertProcessing(
        *((name, backend.token_to_id(name)) for name in ("[SEP]", "[CLS]"))
    )
    return Tokenizer({"tokenizer.json": backend.to_str().encode()})


def spelled(tokenizer, lines):
    names = tokenizer.names()
    both = tokenizer.encode_text(lines) + tokenizer.encode_words([line.split() for line in lines if line])
    return [[names[id_] for id_ in pieces.ids] for pieces in both]


def test_frequent_words_become_pieces_and_old_pieces_keep_their_ids(old):
    new, origins = resizing.extend(old, resizing.count_units(NEW, old), 100)
    assert new.names()[: old.size] == old.names()
    assert origins[: old.size] == [[id_] for id_ in range(old.size)]
    assert all(new.unk_id not in pieces.ids for pieces in new.encode_text(NEW))

    words = [["xamxam"], ["ለዓለም"]]
    (latin,), (ethiopic,) = (pieces.ids for pieces in new.encode_words(words))
    before = [pieces.ids.tolist() for pieces in old.encode_words(words)]
    assert origins[latin] == before[0]
    assert origins[ethiopic] == ([] if old.unk_id in before[1] else before[1])


def test_only_missing_letters_come_beyond_the_number_asked_for(old):
    units = resizing.count_units(NEW, old)
    assert resizing.extend(old, units, 3).tokenizer.size == resizing.extend(old, units, 0).tokenizer.size + 3


def test_a_trimmed_tokenizer_splits_its_text_as_before(old):
    lines = [line for line in LINES if line][:12] + NEW
    new, origins = resizing.trim(old, resizing.count_units(lines, old))
    assert new.size < old.size - 50
    assert spelled(new, lines) == spelled(old, lines)
    assert [old.names()[id_] for (id_,) in origins] == new.names()
    bounded = tokenizers.Tokenizer.from_str(new.to_json()).encode("a").ids
    assert (bounded[0], bounded[-1]) == (new.cls_id, new.sep_id)


def test_a_word_that_was_unknown_stays_so():
    old = Tokenizer.from_pieces(["a", "ab", "##bc", "unused"])
    new, _ = resizing.trim(old, resizing.count_units(["abc", "a", "xbc"], old))
    assert spelled(new, ["abc"])[0] == spelled(old, ["abc"])[0] == ["[UNK]"]
