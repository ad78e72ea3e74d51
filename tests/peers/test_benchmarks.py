import json
import subprocess
import sys

import pytest

from tests.conftest import QUICK_COMPILING
from tests.samples import ROOT, SAMPLE


def output_of(script, *flags):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report_of(script, *flags):
    return json.loads(output_of(script, *flags))


def test_the_accelerators_checks_pass_here_and_each_benchmark_has_its_peer(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", QUICK_COMPILING)
    output_of("accelerator.py", f"--output={tmp_path / 'results.json'}", "--minutes=20")
    found = json.loads((tmp_path / "results.json").read_text())
    assert found["resuming"]["largest_difference_of_losses"] == 0
    assert found["memory"]["planned_gb"] == pytest.approx(found["memory"]["measured_gb"], rel=0.5)
    assert found["pretraining steps"]["times_transformers"].keys() == {"median", "min", "max"}
    assert "times_pytorch" in found["default recipe"]
    assert {"times_tokenizers", "times_collator", "workers_pieces_per_second"} <= found["batches"].keys()
    for job in map(found["fine-tuning and prediction"].get, ("finetune", "predict")):
        own, peer = (job[name]["pieces_per_second"]["median"] for name in ("glossax", "tuned"))
        assert job["tuned"]["glossax_times_rate"]["median"] == pytest.approx(own / peer, abs=0.01)


def test_a_check_that_fails_is_recorded_and_the_next_still_runs(tmp_path):
    flags = [f"--output={tmp_path / 'results.json'}", "--minutes=0", "--only", "memory", "batches"]
    assert subprocess.run([sys.executable, ROOT / "benchmarks" / "accelerator.py", *flags]).returncode == 1
    found = json.loads((tmp_path / "results.json").read_text())
    assert [found[name]["error"] for name in ("memory", "batches")] == ["there was no time left"] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_server_is_loaded_beside_predict(untrained_export):
    report = report_of("serving.py", f"--model={untrained_export}", f"--text={SAMPLE}/raw.txt", "--seconds=1")
    assert (report["requests"] >= 32, report["differing"]) == (True, 0)
