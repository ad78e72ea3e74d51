"""A real builder of TensorFlow Datasets, with real TensorFlow, on an archive that is made here."""

import io
import sys
import tarfile
import zipfile

from etils import epath

from glossax.text.sources import locate

# Every new process runs this first.
OFFLINE = """
import socket
socket.getaddrinfo = socket.socket.connect = None
from tensorflow_datasets.text.wikiann import wikiann
wikiann.URL = {archive!r}
"""


def test_wikiann_is_unpacked_and_tensorflow_stays_out_of_this_process(tmp_path, monkeypatch, capfd):
    text = "mt:Ġużè\tB-PER\nmt:Borg\tI-PER\nmt:ġie\tO\n\n".encode()
    with tarfile.open(tmp_path / "mt.tar.gz", "w:gz") as language:
        for split in ("train", "dev", "test"):
            (entry := tarfile.TarInfo(split)).size = len(text)
            language.addfile(entry, io.BytesIO(text))
    with zipfile.ZipFile(archive := tmp_path / "panx.zip", "w") as whole:
        whole.write(tmp_path / "mt.tar.gz", "mt.tar.gz")
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(OFFLINE.format(archive=str(archive)))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("GLOSSAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("socket.getaddrinfo", None)

    assert locate.one_file("tfds:wikiann/mt:train").read_text() == "Ġużè\tB-PER\nBorg\tI-PER\nġie\tO\n\n"
    assert "tensorflow" not in sys.modules
    assert capfd.readouterr().out == ""


def test_buckets_are_not_reached_through_tensorflow():
    assert not epath.gpath._is_tf_installed()
