import itertools
import json
import subprocess
import sys

import pytest

from tests.samples import ROOT, SAMPLE


def output_of(script, *flags):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report_of(script, *flags):
    return json.loads(output_of(script, *flags))


@pytest.mark.parametrize(("task", "figure"), [("mlm", "times_transformers"), ("ud", "percent_of_product_rate")])
def test_the_benchmark_runs_and_reports_its_ratio(task, figure):
    flags = [f"--task={task}", "--size=tiny", "--vocab_size=200", "--steps=8", "--rounds=1"]
    assert report_of("throughput.py", *flags)[figure].keys() == {"median", "min", "max"}


def test_the_pipeline_is_timed_beside_its_two_peers():
    assert {"times_tokenizers", "times_collator"} <= report_of("pipeline.py", f"--text={SAMPLE}/raw.txt").keys()


def test_whole_commands_are_timed_beside_both_forms_of_the_peer(pretrained):
    flags = [f"--treebank={SAMPLE}/train.conllu", f"--model={pretrained}/model", "--rounds=1", "--scale=0.3"]
    lines = output_of("commands.py", *flags, "--jobs", "finetune", "mlm", "predict").splitlines()
    report = {job: figures for line in lines for job, figures in json.loads(line).items()}
    for job, form in itertools.product(("finetune", "mlm", "predict"), ("padded", "tuned")):
        own, peer = (report[job][name]["pieces_per_second"]["median"] for name in ("glossax", form))
        assert report[job][form]["glossax_times_rate"]["median"] == pytest.approx(own / peer, abs=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_server_is_loaded_beside_predict(untrained_export):
    report = report_of("serving.py", f"--model={untrained_export}", f"--text={SAMPLE}/raw.txt", "--seconds=1")
    assert (report["requests"] >= 32, report["differing"]) == (True, 0)
