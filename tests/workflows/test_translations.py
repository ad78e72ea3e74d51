import pytest

import glossax
from glossax import limits
from glossax.text import conllu
from glossax.workflows.translations import aligners
from tests import made_up
from tests.samples import SAMPLE

STATISTICAL = "--method=statistical"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, text: (tmp_path / name).write_text(text, newline="")


def columns(path, *names):
    return [[sentence.column(name) for name in names] for sentence in conllu.read(path)]


def test_a_treebank_is_projected_onto_itself_without_loss(tmp_path):
    source = SAMPLE / "train.conllu"
    text = [" ".join(sentence.words) for sentence in conllu.read(source)]
    glossax.project(source, text, output := tmp_path / "projected.conllu", method="statistical")
    scores = glossax.score("ud", source, output)
    assert (scores["upos"], scores["las"]) == (100, 100)


def test_an_encoder_aligns_only_if_it_knows_both_sides(untrained_model, cli, tmp_path):
    source, flags = SAMPLE / "dev.conllu", [f"--model={untrained_model}", "--layer=0"]
    same = cli("align", f"--source={source}", f"--target={source}", *flags)
    assert "aligner: neural, since" in same.err
    for line, sentence in zip(same.out.splitlines(), conllu.read(source), strict=True):
        assert set(line.split()) >= {f"{i}-{i}" for i in range(len(sentence))}
    other = cli("align", f"--source={source}", f"--target={made_up.in_georgian(source, tmp_path)}", *flags)
    assert "aligner: statistical, since" in other.err


def test_a_machine_with_no_encoder_aligns_without_one(monkeypatch, caplog):
    monkeypatch.setattr(aligners.encoders, "NAMES", {"nobody/nothing": "the encoder"})
    assert glossax.align(["a b", "b c", "c a"], ["a b", "b c", "c a"]) == [[(0, 0), (1, 1)]] * 3
    assert "the encoder cannot be fetched" in caplog.text


def test_links_stay_on_their_line_when_a_translation_is_missing(write, cli, tmp_path):
    write("en.txt", "the cat sleeps\r\nthe dog sleeps\r\n\r\nthe cat eats\r\n")
    write("fr.txt", "le chat dort\n\n\nle chat mange\n")
    write("gold.txt", "0-0 1-1 2?2\n\n\n0-0 1-1 2-2 2-1\n")
    flags = ["--source=en.txt", "--target=fr.txt", "--gold=gold.txt", "--lexicon=words.tsv"]
    _, out, err = cli("align", *flags, STATISTICAL)
    assert out == "0-0 1-1 2-2\n\n\n0-0 1-1 2-2\n"
    assert "left out 1 line that only one side has; the first is line 2" in err
    assert "precision 100.00  recall 83.33" in err
    assert (tmp_path / "words.tsv").read_text() == "cat\tchat\t2\nthe\tle\t2\n"


def test_entities_and_tags_follow_given_links(write, cli):
    write("entities.txt", "Tom B-PER\nsaw O\nNew B-LOC\nYork I-LOC\n\nIt O\nrains O\n")
    write("glosses.tsv", "word\tgloss\nTom\tname\nsaw\tsee\nNew\tnew\nYork\ttown\n\nIt\t3SG\nrains\train\n")
    write("target.txt", "Tom Nyuyork gördü\nYağıyor\n")
    write("links.txt", "0-0 1-2 2-1 3-1\n1-0\n")
    rest = ["--target=target.txt", "--links=links.txt"]
    assert (
        cli("project", "--source=entities.txt", *rest).out == "Tom\tB-PER\nNyuyork\tB-LOC\ngördü\tO\n\nYağıyor\tO\n\n"
    )
    out = cli("project", "--source=glosses.tsv", "--task=tag", *rest).out
    assert out == "Tom\tname\nNyuyork\t_\ngördü\tsee\n\nYağıyor\train\n\n"


def test_running_text_is_split_into_words_but_not_into_sentences(write, cli):
    write("source.txt", "Tom B-PER\nleft O\n. O\nYes O\n. O\n")
    write("target.txt", "Tom left. Yes.\n")
    out = cli("project", "--source=source.txt", "--target=target.txt", STATISTICAL).out
    assert out == "Tom\tB-PER\nleft\tO\n.\tO\nYes\tO\n.\tO\n\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("align --target=short.txt", "they have 2 sentences and 1"),
        ("align --output=two.txt", "it is the input"),
        ("align --output=out.txt --lexicon=out.txt", "choose two files"),
        ("align --gold=short.txt", "for each of 2 pairs, but it has 1 line"),
        ("align --gold=two.txt", "two.txt:1: expected a link such as 0-2, found 'one'"),
        ("align --gold=far.txt", "far.txt:2: the link 0-3 does not fit sentences of 3 and 3 words"),
        ("align --target=long.txt", "long.txt:2: a sentence of 1,001 words"),
        ("align --model=tiny --method=statistical", "uses no encoder"),
        ("project", "has no tags, trees or entities"),
        ("project --links=far.txt --method=neural", "--links replaces the aligner"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(flags, message, write, cli, tmp_path):
    contents = {"two.txt": "one more line\nand the last\n", "short.txt": "0-0\n", "far.txt": "0-0\n0-3\n"}
    for name, text in (contents | {"long.txt": "a b c\n" + "word " * 1001}).items():
        write(name, text)
    command, *own = flags.split()
    assert message in cli(command, "--source=two.txt", "--target=two.txt", *own, status=2).err
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(("limit", "message"), [("ALIGNED_PAIRS", "is 2 pairs"), ("ALIGNED_CELLS", "in 12 ways")])
def test_too_much_text_is_refused(limit, message, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(glossax.UserError, match=message):
        glossax.align(["a b"] * 3, ["c d"] * 3)
