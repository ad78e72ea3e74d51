import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "throughput.py"


@pytest.mark.parametrize(("task", "figure"), [("mlm", "times_transformers"), ("ud", "percent_of_product_rate")])
def test_the_benchmark_runs_and_reports_its_ratio(task, figure):
    flags = [f"--task={task}", "--size=tiny", "--vocab_size=200", "--steps=8", "--rounds=1"]
    done = subprocess.run([sys.executable, SCRIPT, *flags], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[figure].keys() == {"median", "min", "max"}
