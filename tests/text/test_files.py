import pytest

from glossax import UserError
from glossax.storage import files
from glossax.text.sources import locate


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in ("d/a.conllu", "d/README.md", "d/sub/b.CONLLU.gz", "d/.git/c.conllu", "x,y [1].txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("d", ["a.conllu", "b.CONLLU.gz"]),
        ("d/*.md", ["README.md"]),
        ("d/README.md, d/a.conllu,d/*.conllu", ["README.md", "a.conllu"]),
        ("x,y [1].txt", ["x,y [1].txt"]),
        ("~/d/a.conllu", ["a.conllu"]),
    ],
)
def test_a_source_is_a_file_folder_glob_or_list(tree, source, names):
    assert [path.name for path in locate.resolve(source, ".conllu")] == names


def test_one_missing_file_of_a_list_is_an_error(tree):
    with pytest.raises(UserError, match="d/b: no such file"):
        locate.resolve("d/a.conllu,d/b")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError), files.replacing(path) as draft:
        draft.write_text("new")
        raise ZeroDivisionError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n", "\r"])
def test_lines_end_as_any_system_ends_them(end, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(end.join(["a\u2028b", "", "c", ""]).encode())
    assert list(files.read_lines(path)) == [(1, "a\u2028b"), (2, ""), (3, "c")]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("text", ["Licence_de_conduire.txt", "news.txt"]),
        ("text/*.txt", ["Licence_de_conduire.txt", "news.txt"]),
        ("text/news.txt,text/README.md", ["news.txt", "README.md"]),
        ("text/*.md", ["README.md"]),
    ],
)
def test_raw_text_has_a_readme_or_a_licence_only_if_it_is_asked_for(tmp_path, monkeypatch, source, names):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").mkdir()
    for name in ("news.txt", "README.md", "LICENSE.txt", "license-MIT", "Licence_de_conduire.txt"):
        (tmp_path / "text" / name).touch()
    assert [path.name for path in locate.resolve_text(source)] == names
