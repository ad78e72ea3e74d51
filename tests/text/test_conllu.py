import gzip

import pytest

from glossax import UserError
from glossax.text import conllu
from tests.samples import AWKWARD, INPUTS, awkward, real_data


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_files_have_their_sentences_and_words(name):
    assert [len(sentence) for sentence in conllu.read(awkward(name))] == AWKWARD[name]


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05", "07"])
def test_reading_then_writing_is_byte_identical(number):
    assert conllu.to_text(conllu.read(awkward(number))).encode() == awkward(number).read_bytes()


def test_bom_and_crlf_are_dropped_and_the_last_sentence_is_kept():
    text = conllu.to_text(conllu.read(awkward("06")))
    assert text.startswith("# sent_id = one\n")
    assert text.endswith("1\t!\t_\tPUNCT\t_\t_\t0\troot\t_\t_\n\n")
    assert "\r" not in text


def test_unusual_words_stay_whole():
    assert conllu.read(awkward("02"))[1].words == ["#", "Row", "#tide", "##ing", "\u2581", "_", '"', "NaN", "null"]
    assert conllu.read(awkward("03"))[1].words[2:5] == ["up\u2028hill", "down\x85hill", "side\u2029ways"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\t\t\n"),
        lambda text: text.replace("\t", " \t "),
        lambda text: "\n\n" + text.replace("\n\n", "\n \n\n"),
        lambda text: text.replace("comment\n", "comment\n\n"),
    ],
    ids=["padded rows", "padded cells", "blank lines", "comments apart"],
)
def test_a_resaved_file_reads_like_the_clean_one(resave, tmp_path):
    clean = awkward("04").read_text()
    (path := tmp_path / "resaved.conllu").write_text(resave(clean))
    assert conllu.to_text(conllu.read(path)) == clean


def test_gzip_reads_like_plain_and_a_torn_one_is_refused(tmp_path):
    packed = gzip.compress(awkward("04").read_bytes())
    (path := tmp_path / "a.conllu.gz").write_bytes(packed)
    assert conllu.to_text(conllu.read(path)) == awkward("04").read_text()
    path.write_bytes(packed[:-20])
    with pytest.raises(UserError, match="cannot be read"):
        conllu.read(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1\tA\t_\t\t_\t_\t0\troot\t_\t_", "column UPOS is empty"),
        ("1\tA\t_\tX\xa0\t_\t_\t0\troot\t_\t_", "invisible space"),
        ("1\tA\t_\tX\t_\t_\t-1\troot\t_\t_", "head -1 in a sentence of 1 word"),
        ("1\tA\t_\tX\t_\t_\t0.0\troot\t_\t_", "head 0.0"),
        ("1\tA\t_\tX\t_\t_\t0\troot\t_\t_\textra", "found 11"),
        ("ID\tFORM\tL\tU\tX\tF\tH\tD\tD\tM", "expected id 1, found ID"),
        ("# only a comment", "no sentences"),
    ],
)
def test_a_malformed_line_is_named(line, message, tmp_path):
    (path := tmp_path / "a.conllu").write_text(f"\n{line}\n")
    with pytest.raises(UserError, match=f"a.conllu:2: .*{message}"):
        conllu.read(path)


def test_a_word_that_heads_itself_is_a_cycle():
    sentence = conllu.read(INPUTS / "bad" / "cycle.conllu")[0].with_columns({"head": ["2", "0", "3"]})
    with pytest.raises(UserError, match=":4: word 3 heads itself"):
        conllu.check_acyclic(sentence)


def test_a_declaration_of_the_usual_columns_is_kept_and_not_doubled(tmp_path):
    declaration = "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC\n"
    first, second = (f"1\t{word}\t_\t_\t_\t_\t0\troot\t_\t_\n\n" for word in ("Yes", "No"))
    (path := tmp_path / "a.conllup").write_text(declaration + first + second)
    sentences = conllu.read(path)
    assert conllu.to_text(sentences) == declaration + first + second
    path.write_text(short := "# global.columns = ID FORM\n1\tWell\n\n")
    assert conllu.to_text([*conllu.read(path), *sentences]) == short + declaration + first + second


def test_real_treebanks_are_written_back_unchanged():
    paths = sorted(real_data("ud").glob("*/*.conllu"))
    assert paths
    for path in paths:
        assert conllu.to_text(conllu.read(path)).rstrip("\n") == path.read_bytes().decode().rstrip("\n"), path


def test_a_treebank_without_its_text_is_refused(tmp_path):
    first, second = conllu.read(awkward("04"))
    blanked = [sentence.with_columns({"form": ["_"] * len(sentence)}) for sentence in (first, second)]
    (path := tmp_path / "blank.conllu").write_text(conllu.to_text(blanked))
    with pytest.raises(UserError, match=r"blank.conllu: every word is _, .* published without its text"):
        conllu.read(path)
    path.write_text(conllu.to_text([blanked[0], second]))
    assert len(conllu.read(path)) == 2
