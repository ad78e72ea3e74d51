import re

import pytest

from glossax.workflows.demo import NEW_TEXT
from tests.samples import SAMPLE

pytestmark = pytest.mark.slow


def test_the_demo_annotates_new_running_text_and_names_the_next_command(cli, tmp_path):
    sentences = re.findall(r"\w[^.]+", NEW_TEXT)
    seen = (SAMPLE / "raw.txt").read_text() + (SAMPLE / "train.conllu").read_text()
    assert [sentence in seen for sentence in sentences] == [False, False]
    _, out, err = cli("demo", f"--workdir={tmp_path}")
    assert "warning" not in err
    loss, guessing = map(float, re.search(r"Held-out loss: ([\d.]+), against ([\d.]+)", out).groups())
    assert loss < guessing - 0.5
    assert all(f"\n{sentence}.\n" in out for sentence in sentences)
    assert re.search(r"3 +baker +NOUN +nsubj +4 carries", out)
    assert re.search(r"4 +carries +VERB +root +0 ROOT", out)
    assert f"{tmp_path.as_uri()}/finetune/report.html" in out
    assert "<h2>Errors on dev</h2>" in (tmp_path / "finetune/report.html").read_text()
    assert out.split("\n\n")[-1].startswith("glossax finetune --config=ud")
