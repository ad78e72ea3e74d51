import numpy as np
import pytest
import tokenizers

from glossax import UserError
from glossax.text import corpus, plain
from glossax.text.tokenizer import Tokenizer
from tests.samples import SAMPLE, awkward


def texts(path, tokenizer, row_length):
    sequences = corpus.cut_sequences(corpus.load_corpus([path], tokenizer), tokenizer, row_length)
    assert 2 < sequences.lengths.min() <= sequences.lengths.max() <= row_length
    backend = tokenizers.Tokenizer.from_buffer(tokenizer.contents["tokenizer.json"])
    return [backend.decode(sequences[index]["ids"].tolist()) for index in range(len(sequences))]


def test_only_lf_ends_a_line_and_blank_lines_end_documents():
    paragraphs = list(plain.read_paragraphs([awkward("15")]))
    assert (len(paragraphs), len({document for document, _ in paragraphs})) == (9, 3)


def test_a_sequence_is_whole_paragraphs_of_one_document(tokenizer, tmp_path):
    (path := tmp_path / "a.txt").write_text("the the\na a a\nto to\n\u200b\n\nin\n\n" + "of " * 8)
    assert texts(path, tokenizer, 8) == ["the the a a a", "to to", "in", "of of of of of of", "of of"]


def test_a_line_of_a_megabyte_is_cut_between_words_and_all_kept(tokenizer, tmp_path):
    words = [*np.random.default_rng(0).choice(["harbourboat", "netsbread", "seagarden"], 100_000), "final"]
    (path := tmp_path / "a.txt").write_text(" ".join(words))
    assert path.stat().st_size > 2**20
    assert " ".join(texts(path, tokenizer, 128)).split() == words


def test_the_cache_is_reused_until_the_text_changes(tokenizer, tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("the old boat")
    assert texts(path, tokenizer, 16) == ["the old boat"]
    with monkeypatch.context() as patch:
        patch.delattr(Tokenizer, "encode_text")
        assert texts(path, tokenizer, 16) == ["the old boat"]
    path.write_text("the new boat")
    assert texts(path, tokenizer, 16) == ["the new boat"]


def test_a_sample_is_whole_documents_up_to_the_size(tmp_path):
    (path := tmp_path / "a.txt").write_text("".join(f"{n:05}\n{n:05}\n\n" for n in range(100)))
    first, again, other = ([text for _, text in plain.sample_paragraphs([path], 205, seed)] for seed in (1, 1, 2))
    assert len(first) == 40
    assert first[::2] == first[1::2]
    assert first == again != other


def test_a_file_with_no_blank_lines_can_be_sampled():
    sample = list(plain.sample_paragraphs([SAMPLE / "train.conllu"], 3000, 0))
    assert 2700 < sum(len(text) for _, text in sample) <= 3000


def test_invisible_text_is_no_corpus(tokenizer, tmp_path):
    (path := tmp_path / "a.txt").write_text("\u200b\n")
    with pytest.raises(UserError, match="no text"):
        corpus.load_corpus([path], tokenizer)
