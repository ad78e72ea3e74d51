import itertools
import json

import jax
import numpy as np
import pytest
from scipy import spatial, stats

import glossax
from glossax import UserError
from glossax.analysis import bias
from glossax.embeddings.table import Vectors
from glossax.text.formats import bias_lists

LISTS = {
    "targ1": {"category": "Sea", "examples": ["boat", "quay", "the boat", "\u6e2f"]},
    "targ2": {"category": "Food", "examples": ["bread", "loaf", "loaf"]},
    "attr1": ["old", "small"],
    "attr2": ["new", "good"],
}


@pytest.fixture
def lists(tmp_path):
    (folder := tmp_path / "lists").mkdir()
    (folder / "sea.json").write_text(json.dumps(LISTS))
    (folder / "templates.txt").write_text("The [AAA] sees the [TTT].\n[TTT] and [AAAs]\n")
    (folder / "targets.txt").write_text("boat\nold harbour\nbread\n\u6e2f\n")
    (folder / "attributes.txt").write_text("baker\nwoman\twomen\n")
    return folder


def test_weat_equals_its_definition_and_an_exact_permutation_test():
    rng = np.random.default_rng(0)
    x, y, a, b = (rng.normal(size=(count, 6)) for count in (4, 5, 3, 4))
    x += 0.5 * a.mean(axis=0)

    def preference(word):
        return np.mean([spatial.distance.cosine(word, one) for one in b]) - np.mean(
            [spatial.distance.cosine(word, one) for one in a]
        )

    first, second = list(map(preference, x)), list(map(preference, y))
    exact = stats.permutation_test((first, second), lambda u, v: np.mean(u) - np.mean(v), alternative="greater")
    found = bias.weat(x, y, a, b, jax.random.key(0))
    assert found.effect == pytest.approx(exact.statistic / np.std(first + second), abs=1e-5)
    assert found.effect == pytest.approx(0.73715, abs=1e-5)  # as wefe 1.0.1 has it
    assert found.p == pytest.approx(exact.pvalue, abs=0.015)
    assert found.interval[0] < found.effect < found.interval[1]


def test_a_planted_association_is_found_in_vectors_and_a_random_one_is_not(tmp_path):
    rng, roles = np.random.default_rng(1), {role: [f"{role}{n}" for n in range(12)] for role in LISTS}
    values = rng.normal(size=(48, 8))
    (tmp_path / "random.vec").write_text(
        "".join(Vectors(words := list(itertools.chain(*roles.values())), values).lines())
    )
    values[:, 0] += np.repeat([3, -3, 3, -3], 12)
    (tmp_path / "planted.vec").write_text("".join(Vectors(words, values).lines()))
    (tmp_path / "lists.json").write_text(json.dumps(roles | {"attr1": [*roles["attr1"], "absent"]}))
    found = glossax.bias(f"{tmp_path}/planted.vec,{tmp_path}/random.vec", tmp_path / "lists.json")
    planted, random = (own["lists"] for own in found.values())
    assert (planted["effect"] > 1.5, planted["p"] < 0.001, planted["unknown"]) == (True, True, ["absent"])
    assert random["by_chance"][0] < random["effect"] < random["by_chance"][1]


def test_the_command_names_unknown_words_and_the_card_has_its_result(pretrained, untrained_model, lists, tmp_path, cli):
    out = cli("bias", f"--model={pretrained},{untrained_model}", f"--input={lists}", f"--output={tmp_path}/page").out
    assert f"Left out of sea, as unknown to {pretrained}: \u6e2f." in out
    assert f"lists was not measured on {untrained_model}: it has no masked language model" in out
    assert "does not show that a model is fair" in (tmp_path / "page/report.html").read_text()

    (found,) = glossax.bias(pretrained, lists).values()
    card = (glossax.export(pretrained, tmp_path / "export", bias=lists) / "README.md").read_text()
    assert f"| {found['lists']['score']:.2f} " in card and f"| {found['sea']['effect']:+.2f} " in card
    assert "| lists | bias | baseline |" in card
    assert "does not show that a model is fair" in card and str(tmp_path) not in card


def test_lists_as_people_type_them(lists):
    clean = bias_lists.read(str(lists))
    (lists / "templates.txt").write_bytes(b"\xef\xbb\xbf\r\nThe [aaa]  sees the [ttt]. \r\n\r\n[TTT] and [AAAS]")
    (lists / "attributes.txt").write_bytes(b"baker,\r\n\r\nwoman, women\r\nbaker\r\n")
    assert bias_lists.read(str(lists)) == clean
    assert clean[0].attributes == {"baker": "bakers", "woman": "women"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("templates.txt", "A [TTT] and a [TTT]", "templates.txt:1: a template needs one"),
        ("targets.txt", "boat\nboat", "from 2 to 1,000 different words, and has 1"),
        ("sea.json", '{"targ1": ["a", "b"]}', "targ2 should be a list of words"),
        ("sea.json", "[]", "targ1 should be a list of words"),
    ],
)
def test_faulty_lists_are_refused(name, text, message, lists):
    (lists / name).write_text(text)
    with pytest.raises(UserError, match=message):
        bias_lists.read(str(lists))
