import numpy as np
import pytest

import glossax
from glossax.tasks import selection
from glossax.text import conllu
from tests import made_up
from tests.samples import SAMPLE


def chosen(count, *pairs):
    """In each sentence, a word in capitals has the given certainty, and the others are certain."""
    candidates = [
        selection.Candidate(text, text.split(), [sure if word.isupper() else 1 for word in text.split()], number)
        for number, (text, sure) in enumerate(pairs)
    ]
    return [one.number for one in selection.choose(candidates, count)]


def test_doubt_counts_for_each_word_of_work():
    long = "ROPE " + "and then some more words " * 6 + "KEEL MAST"
    assert chosen(3, (long, 0.1), ("a sure boat", 0.1), ("the NET and OAR broke", 0.3)) == [2, 0, 1]


def test_a_word_that_is_already_chosen_is_worth_less():
    assert chosen(2, ("the KEEL broke", 0.1), ("we saw KEEL", 0.1), ("his MAST fell", 0.3)) == [0, 2]


def test_near_copies_are_not_chosen_together():
    copies = [(f"the HARBOUR closes at {hour} on every {day}", 0.1) for hour, day in ((9, "monday"), (10, "Monday !"))]
    assert chosen(3, *copies, ("we wait", 1)) == [0, 2]


def test_it_writes_new_sentences_annotated_with_their_doubts_and_ids(finetuned, cli, tmp_path):
    known, new = conllu.read(SAMPLE / "train.conllu")[:5], conllu.read(SAMPLE / "dev.conllu")[:6]
    lines = [" ".join(one.words) for one in known + new + new[:1]]
    lines += ["Зебра стоит у реки .", "12 ; 34 ; 56", "Quixotic zebras vex the jumpy wizard ."]
    (text := tmp_path / "text.txt").write_text("\n".join(lines))
    (done := tmp_path / "done.conllu").write_text(conllu.to_text(new[5:]))
    flags = [f"--model={finetuned}", f"--input={text}", f"--exclude={done}", "--raw"]
    said = cli("select", *flags, "--count=50", f"--output={tmp_path / 'chosen.conllu'}").err

    found = conllu.read(tmp_path / "chosen.conllu")
    assert {one.lines[0]: " ".join(one.words) for one in found} == {
        f"# sent_id = {n}": lines[n - 1] for n in (6, 7, 8, 9, 10, 15)
    }
    first, last = (np.mean([float(misc["HeadConfidence"]) for misc in one.misc]) for one in (found[0], found[-1]))
    assert first < last
    assert all(part in said for part in ("6 already annotated", "1 repeated", "2 in another script", "only 6 examples"))
    for misc in (misc for one in found for misc in one.misc):
        low = [name for name in ("upos", "head", "deprel") if float(misc[f"{name.title()}Confidence"]) < 0.7]
        assert misc.get("Doubt", "") == ",".join(low)
    assert "it is the input" in cli("select", *flags, "--count=1", f"--output={done}", status=2).err


@pytest.mark.parametrize("preset", ["ner", "classify", "qa", "normalize"])
def test_it_serves_other_tasks_in_their_formats(preset, trained, data, tmp_path):
    dev = data[made_up.RUNS[preset][0]]["dev"]
    documents = glossax.select(trained(preset), dev, 3, output := tmp_path / dev.name)
    assert len(documents) == len(glossax.predict(trained(preset), output)) == 3


@pytest.mark.parametrize(
    ("preset", "split", "count", "message"),
    [
        ("ud", "dev", 0, "count must be"),
        ("ud", "train", 5, "nothing to choose"),
        ("classify_scores", "dev", 5, "no confidence"),
    ],
)
def test_what_cannot_be_chosen_is_refused(preset, split, count, message, trained, data):
    with pytest.raises(glossax.UserError, match=message):
        glossax.select(trained(preset), data[made_up.RUNS[preset][0]][split], count)
