import csv

import numpy as np
import pytest
from scipy import stats

import glossax
from glossax.embeddings import mapping, table
from glossax.text.formats import word_lists

WORDS, WIDTH = 400, 16


def planted(noise):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(WORDS, WIDTH))
    return source, source @ stats.ortho_group.rvs(WIDTH, random_state=0) + noise * rng.normal(size=source.shape)


def same(rows):
    return np.stack([rows, rows], 1)


@pytest.mark.parametrize("method", mapping.METHODS)
def test_a_planted_rotation_is_recovered(method):
    sides = map(mapping.normalised, planted(0.1))
    found = mapping.precision(*mapping.METHODS[method](*sides, same(np.arange(60))), same(np.arange(60, WORDS)))
    assert found == {"precision_at_1": 100, "precision_at_5": 100}


def test_self_learning_makes_up_for_too_few_pairs():
    sides, seeds, rest = list(map(mapping.normalised, planted(0.2))), same(np.arange(11)), same(np.arange(11, WORDS))
    plain, grown = (mapping.precision(*fit(*sides, seeds), rest) for fit in (mapping.procrustes, mapping.self_learning))
    assert plain["precision_at_1"] < 80 and grown["precision_at_1"] > 99


def test_csls_equals_its_definition():
    source, target = map(mapping.normalised, planted(3))
    cosines = source @ target.T
    csls = 2 * cosines - np.sort(cosines, 1)[:, -10:].mean(1)[:, None] - np.sort(cosines, 0)[-10:].mean(0)
    found, scores = mapping.nearest(source, target, np.arange(WORDS), 3)
    np.testing.assert_array_equal(found, np.argsort(-csls)[:, :3])
    np.testing.assert_allclose(scores[:, 0], csls.max(1), atol=1e-9)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(noise=0.1, alike=0):
        names = [f"fr{n}" for n in range(WORDS)], [f"fr{n}" if n < alike else f"=wo{n}" for n in range(WORDS)]
        for name, words, values in zip(("fr.vec", "wo.vec"), names, planted(noise), strict=True):
            (tmp_path / name).write_text("".join(table.Vectors(words, values).lines()))
        (tmp_path / "seeds.tsv").write_text("".join(f"fr{n}\t=wo{n}\n" for n in range(WORDS + 100)[-200:]))

    return write


@pytest.mark.parametrize(("dictionary", "alike", "coverage"), [("seeds.tsv", 0, 50), (None, 100, 25)])
def test_the_draft_has_words_that_were_not_given(dictionary, alike, coverage, write, tmp_path):
    write(alike=alike)
    scores = glossax.map_vectors("fr.vec", "wo.vec", "out", dictionary=dictionary)["scores"]
    assert scores == {"precision_at_1": 100, "precision_at_5": 100, "coverage": coverage}
    assert word_lists.read_dictionary(draft := tmp_path / "out/dictionary.tsv")[200] == ("fr200", "=wo200")
    assert list(csv.reader(draft.read_text().splitlines(), delimiter="\t"))[201][1] == "'=wo200"
    source, target = (table.read(tmp_path / f"out/{name}.vec").units for name in ("source", "target"))
    assert np.sum(source * target, 1).min() > 0.9


def test_a_poor_map_says_so_and_mistakes_are_named(write, cli):
    write(noise=30)
    flags = ["--source=fr.vec", "--target=wo.vec", "--output=out"]
    assert "give a --dictionary" in cli("map", *flags, status=2).err
    swapped = cli("map", "--source=wo.vec", "--target=fr.vec", "--output=out", "--dictionary=seeds.tsv", status=2)
    assert "exchange --source and --target" in swapped.err
    assert "most of the draft is wrong" in cli("map", *flags, "--dictionary=seeds.tsv").err
    assert "already exists" in cli("map", *flags, "--dictionary=seeds.tsv", status=2).err


@pytest.mark.parametrize(
    "content",
    [
        "chat\tmuus\nun peu\ttuuti\neau\tndox\n",
        "\ufeffMy words;\r\n\r\nWord;Translation\r\nchat;muus\r\n;\r\nun peu ; tuuti\r\nfeu;\r\neau;ndox",
        "Gloss,Word\nmuus,chat\ntuuti,un peu\nndox,eau",
        '# notes\n"chat","muus",3\n"un peu","tuuti",1\n"eau","ndox",2\n',
        '[{"a": "chat", "b": "muus"}, {"a": "un peu", "b": "tuuti"}, {"a": "eau", "b": "ndox"}]',
    ],
)
def test_a_dictionary_is_read_as_people_save_it(content, tmp_path):
    (path := tmp_path / "words.txt").write_text(content, newline="")
    assert word_lists.read_dictionary(path) == [("chat", "muus"), ("un peu", "tuuti"), ("eau", "ndox")]
