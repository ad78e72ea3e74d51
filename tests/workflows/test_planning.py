"""`--dry_run --device`, and the launcher's use of it."""

import re

import pytest

from glossax import UserError
from glossax.devices import catalogue
from tests.samples import command


def dry_run(name, preset, device, keys):
    return [*command(name, preset, "run", {"data.train": "absent"} | keys), "--dry_run", f"--device={device}"]


@pytest.mark.parametrize(
    ("name", "kind", "devices"),
    [
        ("H100", "NVIDIA H100 80GB HBM3", 1),
        ("8 x a100-80", "NVIDIA A100-SXM4-80GB", 8),
        ("v4-32", "TPU v4", 16),
        ("v5p-8", "TPU v5", 4),
        ("v5e-16", "TPU v5 lite", 16),
        ("v6e-256", "TPU v6 lite", 256),
    ],
)
def test_a_name_gives_the_devices_that_jax_would_see(name, kind, devices):
    assert (
        catalogue.find(name) == (catalogue.of_kind(kind), devices) == catalogue.find(catalogue.name_of(kind, devices))
    )


@pytest.mark.parametrize("name", ["h101", "v6e", "0xt4", "v6e-0"])
def test_an_unknown_name_lists_the_known(name):
    with pytest.raises(UserError, match="v5litepod-N"):
        catalogue.find(name)


@pytest.mark.slow
def test_a_plan_has_the_passes_that_fit_and_the_hours_and_reads_no_data(cli):
    keys = {"model": "tiny", "train.batch_size": 65536, "vocab.size": 1000, "architecture": "camembert"}
    plan = cli(*dry_run("pretrain", "camembert_base", "v5litepod-4", keys)).out
    passes, rows = (int(re.search(pattern, plan)[1]) for pattern in (r"accumulation=(\d+)", r"pass: (\d+)"))
    assert passes > 1 and 4 * passes * rows == 65536
    assert 1 < float(re.search(r"memory: ([\d.]+) GB of the 17.2", plan)[1]) < 17.2

    # Two layers of 12 x 128^2 weights, attention over 512 pieces, and a head at 15% of them.
    flops = 2 * (6 * 12 * 128**2 + 12 * 128 * 512) + 6 * 0.15 * 128 * (128 + 1000)
    assert f"{100_000 * 65536 * 512 * flops / (0.4 * 4 * 197e12) / 3600:.1f} hours for 100,000 steps" in plan


@pytest.mark.slow
def test_fine_tuning_on_a_t4_is_planned_in_float16(cli):
    plan = cli(*dry_run("finetune", "ner", "t4", {"model": "tiny"})).out
    assert "computing in float16" in plan and "for every 10 million pieces" in plan


@pytest.mark.slow
def test_the_launcher_refuses_a_run_that_cannot_fit_before_it_calls_gcloud(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    keys = {"model": "tiny", "data.train": "gs://b/text", "train.accumulation": 1, "mesh.fsdp": 2}
    launch = ["tpu", "launch", "--name=a", "--zone=b", "--project=c", "--type=v6e-4", "--"]
    said = cli(
        *launch, *command("pretrain", "camembert_base", "gs://b/run", keys | {"train.batch_size": 32768}), status=2
    )
    assert re.search(r"does not fit on v6e-4: .* has 34\.4\. Try a higher train\.accumulation.*mesh\.fsdp=4", said.err)


def test_a_device_is_only_for_a_dry_run(cli):
    assert "--device is for --dry_run" in cli(*command("pretrain", "tiny", "run", {}), "--device=t4", status=2).err
