"""A damaged file gives examples or a UserError, and nothing else."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glossax import UserError
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.text.corpus import documents
from glossax.text.formats import catalogue
from tests.formats import writers
from tests.samples import INPUTS

ENTITIES = [[(["Port", "Ellen"], "LOC"), (["has"], None), (["Tom"], "PER")], [(["It", "sank"], None), (["Ben"], "PER")]]
PAIRS = [{"premise": "It sank, sadly", "hypothesis": "It is wet", "label": label} for label in ("yes", "no")]
MADE = [
    (writers.ENTITIES_IN_WORDS | writers.ENTITIES_IN_TEXT, ENTITIES),
    (writers.TABLES, PAIRS),
    (writers.RAW_TEXT | writers.SINGLE_TEXTS, [{"text": one["premise"], "label": one["label"]} for one in PAIRS]),
    (writers.TREES, [[("Gulls", "NOUN", 2, "nsubj"), ("cry", "VERB", 0, "root")]] * 2),
    (writers.QUESTIONS, [("Who?", "It is Tom", "Tom", 6)] * 2),
    (writers.POSTS, [[("u", "you"), ("r", "are")]] * 2),
]
FILES = [(name, write(data)) for formats, data in MADE for name, write in formats.items()]
FILES += [(path.name, path.read_bytes()) for path in sorted((INPUTS / "layouts").iterdir())]

PIECES = [
    *"\t\n\r ,;|\"'#[]{}:=_-01\\²\0",
    "\n\n",
    "\t\t",
    "B-",
    "null",
    "[]",
    "-1",
    "1e999",
    "9" * 5000,
    "\\ud83d",
    "🙂",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 0, 1, 3, 12, 999]), st.sampled_from(["", *PIECES])), max_size=4
)
VALUES = st.sampled_from(
    [None, True, -1, 0, 2, 10**30, 1.5, float("nan"), "", " ", "a", "\ud83d", [], [None], [[]], {}, [{}]]
)


def read_in_every_way(path):
    with contextlib.suppress(UserError):
        assert catalogue.identify(path) in (None, *TASKS)
    with contextlib.suppress(UserError):
        assert all(text.encode() for _, text in documents.read_paragraphs([path]))
    for task in map(TASKS.get, ("ud", "ner", "tag", "classify", "nli", "qa", "normalize")):
        with contextlib.suppress(UserError):
            gold = task.read(path)
            task.review(gold, "gold")
            assert task.score(gold, task.read_system(path))
        for request in (Request(), Request(raw=True)):
            with contextlib.suppress(UserError):
                examples = list(task.read_input(path, request))
                "".join(map(task.text, examples)).encode()
                assert "".join(task.write(examples)).encode()


def test_a_damaged_footer_does_not_abort_the_process():
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        TASKS["qa"].read(INPUTS / "bad" / "footer.parquet")


def replaced(value, place, new):
    """Returns JSON with one of its values, which the numbers in `place` lead to, replaced."""
    if not (place and value and isinstance(value, list | dict)):
        return new
    keys = list(value) if isinstance(value, dict) else range(len(value))
    value[key] = replaced(value[key := keys[place[0] % len(keys)]], place[1:], new)
    return value


@pytest.mark.parametrize("part", range(6))
@given(data=st.data(), edits=EDITS)
def test_edited_bytes(part, data, edits, tmp_path):
    name, content = FILES[data.draw(st.sampled_from(range(part, len(FILES), 6)))]
    for share, removed, added in edits:
        at = int(share * len(content))
        content = content[:at] + added.encode() + content[at + removed :]
    (path := tmp_path / name).write_bytes(content)
    read_in_every_way(path)


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@given(data=st.data(), place=st.lists(st.integers(0, 11), min_size=2, max_size=9), new=VALUES)
def test_json_with_a_value_of_another_type(suffix, data, place, new, tmp_path):
    content = data.draw(st.sampled_from([content for name, content in FILES if name.endswith(suffix)]))
    values = [json.loads(one) for one in (content.splitlines() if suffix == ".jsonl" else [content])]
    (path := tmp_path / f"a{suffix}").write_bytes(writers.json_lines(replaced(values, place, new)))
    read_in_every_way(path)
