"""`ud:` against a server on loopback, and `tfds:` through the real library on data sets that are built here."""

import functools
import http.server
import importlib.util
import json
import os
import ssl
import sys
import threading

import numpy as np
import pytest

from glossax import UserError
from glossax.storage import files
from glossax.tasks.registry import find_task
from glossax.text import conllu
from glossax.text.corpus import documents
from glossax.text.sources import locate, treebanks
from tests.samples import SAMPLE


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOSSAX_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def github(monkeypatch):
    pages, asked = {"/codes": b"Norwegian:\n  lcode: no\nSwiss German:\n  lcode: gsw\n"}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Length", len(page := pages.get(self.path, b"")) + 9 * ("cut" in self.path))
            self.end_headers()
            self.wfile.write(page)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for repository, ref, names in [
            ("UD_Swiss_German-uzh", "master", ["README.md", "gsw_uzh-ud-test.conllu"]),
            ("UD_Norwegian-big", "r2.5", [f"no_big-ud-{part}.conllu" for part in ("train-a", "train-b", "dev-cut")]),
        ]:
            pages |= {f"/{name}": (SAMPLE / "dev.conllu").read_bytes() for name in names}
            listing = [{"name": name, "download_url": f"{url}/{name}"} for name in names]
            pages[f"/repos/{repository}/contents?ref={ref}"] = json.dumps(listing).encode()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(treebanks, "LANGUAGES", f"{url}/codes")
        monkeypatch.setattr(treebanks, "REPOSITORIES", f"{url}/repos")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield asked
        server.shutdown()


def test_a_treebank_is_downloaded_once(github, cli):
    found = locate.resolve("ud:gsw_uzh/test, ud:no_big@2.5/train", ".conllu")
    assert [path.name for path in found] == [
        f"{stem}.conllu" for stem in ("gsw_uzh-ud-test", "no_big-ud-train-a", "no_big-ud-train-b")
    ]
    github.clear()
    assert "las 100.00" in cli("score", "--task=ud", "--gold=ud:gsw_uzh/test", f"--system={SAMPLE}/dev.conllu").out
    assert not github


@pytest.mark.parametrize(
    ("name", "message", "status"),
    [
        ("ud:gsw_uzh", "write a treebank as ud:wo_wtb/train", 2),
        ("ud:xx_uzh/test", "no language with the code xx", 2),
        ("ud:gsw_uzh@1.0/test", "no UD_Swiss_German-uzh at r1.0", 2),
        ("ud:gsw_uzh/train", "no train split; it has test", 2),
        ("ud:no_big@2.5/dev", "cannot download", 1),
    ],
)
def test_a_treebank_that_cannot_be_had_leaves_nothing_in_the_cache(name, message, status, github, cli):
    assert message in cli("inspect", f"--input={name}", status=status).err
    assert not [path for path in files.cache_folder().rglob("*") if path.is_file()]


def test_a_python_with_no_certificates_of_its_own_trusts_those_of_certifi(tmp_path, monkeypatch):
    """As one from python.org on macOS."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    authorities = []

    def urlopen(url, timeout, context=None):
        context = context or ssl.create_default_context()
        authorities.extend(str(one["subject"]) for one in context.get_ca_certs())
        assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
        raise OSError("there is no network")

    monkeypatch.setattr("urllib.request.urlopen", urlopen)
    with pytest.raises(OSError, match="there is no network"):
        locate.resolve("ud:wo_wtb/train")
    assert any("ISRG Root X1" in subject for subject in authorities)


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Registers a data set with one example, which hides any of the same name."""
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("TensorFlow Datasets wanted the network"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)

    def register(name, features, example):
        members = {
            "name": name,
            "VERSION": tfds.core.Version("1.0.0"),
            "_info": lambda self: tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features)),
            "_split_generators": lambda self, _: {"test": self._generate_examples()},
            "_generate_examples": lambda self: iter([(0, example)]),
            "__module__": __name__,
        }
        type(tfds.core.GeneratorBasedBuilder)(name.title(), (tfds.core.GeneratorBasedBuilder,), members)
        return f"tfds:{name}:test"

    yield register, tfds.features
    assert all(map(tfds.builder_cls, ("wikiann", "xnli", "multi_nli", "xquad", "wikipedia", "c4")))
    assert "tensorflow" not in sys.modules


def test_a_missing_tensorflow_is_named_before_any_download(build, cli, tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "tensorflow" else find_spec(name, *rest)
    )
    monkeypatch.setattr("loky.ProcessPoolExecutor", lambda *_, **__: pytest.fail("a download was started"))
    outcome = cli("inspect", "--input=tfds:xnli/sw:test", status=2)
    assert "needs TensorFlow to unpack it: install glossax with its extra" in outcome.err
    assert not list(tmp_path.glob("tfds/downloads/*"))


def test_tagalog_is_not_given_for_tamil(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets.text", None)  # so that nothing can be downloaded
    monkeypatch.setitem(sys.modules, "tensorflow_datasets.question_answering", None)
    assert "ud:ta_ttb/test for Tamil" in cli("inspect", "--input=tfds:xtreme_pos/xtreme_pos_ta:test", status=2).err


def test_entities_and_treebanks_come_through_tfds(build, capsys):
    register, f = build
    texts = functools.partial(f.Sequence, f.Text())
    features = {"tokens": texts(), "tags": f.Sequence(f.ClassLabel(names=["O", "B-PER", "I-PER"]))}
    source = register("own_entities", features, {"tokens": ["Ġużè", "Borg", "ġie"], "tags": ["B-PER", "I-PER", "O"]})
    assert locate.one_file(source).read_text() == "Ġużè\tB-PER\nBorg\tI-PER\nġie\tO\n\n"

    example = {
        "tokens": ["du", "de", "le"],
        "lemmas": ["_", "de", "le"],
        "xpos": ["None"] * 3,
        "feats": ["None", "None", "{'Gender': 'Masc', 'Number': 'Sing'}"],
        "head": ["None", "0", "1"],
        "deprel": ["_", "root", "det"],
    }
    features = {key: texts() for key in example} | {"upos": f.Sequence(f.ClassLabel(names=["ADP", "DET", "_"]))}
    (sentence,) = conllu.read(locate.one_file(register("own_trees", features, example | {"upos": ["_", "ADP", "DET"]})))
    assert sentence.lines == (
        "1\tde\tde\tADP\t_\t_\t0\troot\t_\t_",
        "2\tle\tle\tDET\t_\tGender=Masc|Number=Sing\t1\tdet\t_\t_",
    )
    captured = capsys.readouterr()
    assert (captured.out, "left out 1 multiword token" in captured.err) == ("", True)


def test_pairs_questions_and_text_come_through_tfds(build):
    register, f = build
    features = {
        "premise": f.Translation(["en", "sw"]),
        "hypothesis": f.TranslationVariableLanguages(["en", "sw"]),
        "label": f.ClassLabel(names=["entailment", "neutral"]),
    }
    register(
        "own_xnli", features, {"premise": {"en": "a", "sw": "b"}, "hypothesis": {"sw": "d", "en": "c"}, "label": 1}
    )
    pair = json.loads(locate.one_file("tfds:own_xnli/sw:test").read_text())
    assert pair == {"premise": "b", "hypothesis": "d", "label": "neutral"}
    with pytest.raises(UserError, match="name one of en, sw"):
        locate.resolve("tfds:own_xnli:test")

    example = {"id": "q", "context": "Où? Là.", "question": "Où?"}
    features = dict.fromkeys(example, f.Text()) | {"answers": f.Sequence({"text": f.Text(), "answer_start": np.int32})}
    source = register("own_squad", features, example | {"answers": {"text": ["Là"], "answer_start": [4]}})
    (question,) = find_task("qa").read(locate.one_file(source))
    assert [tuple(answer) for answer in question.answers] == [("Là", 4)]

    example = {"text": "\n_START_ARTICLE_\nDakar\n_START_PARAGRAPH_\nOne._NEWLINE_Two.", "wikidata_id": "Q"}
    source = register("own_wiki", dict.fromkeys(example, f.Text()), example)
    assert [text for _, text in documents.read_paragraphs(locate.resolve(source))] == ["Dakar", "One.", "Two."]
    with pytest.raises(UserError, match=r"Unknown split.*dev"):
        locate.resolve("tfds:own_wiki:dev")
