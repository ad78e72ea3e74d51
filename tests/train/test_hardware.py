"""Precision and the size of a pass, on stand-ins for accelerators."""

import dataclasses
import types

import jax
import jax.numpy as jnp
import pytest

from glossax.devices import allocator, hardware
from glossax.models.config import EncoderConfig
from glossax.models.model import new_config
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train import passes
from glossax.workflows.settings import preset_values
from glossax.workflows.training import automatic

LARGE = EncoderConfig(vocab_size=250_002, width=1024, layers=24, heads=16, mlp_width=4096, position_count=8192)
BASE = EncoderConfig(vocab_size=32_000, width=768, layers=12, heads=12, mlp_width=3072, position_count=8192)
MODERN = dataclasses.replace(
    new_config("base", Tokenizer.from_pieces([]), 8, "modernbert"),
    vocab_size=32_000,
    dropout=0.1,
    attention_dropout=0.1,
    is_local=(),
)


@pytest.fixture
def accelerator(monkeypatch):
    def install(platform="gpu", memory=0, **facts):
        device = types.SimpleNamespace(platform=platform, memory_stats=lambda: {"bytes_limit": memory}, **facts)
        monkeypatch.setattr(jax, "default_backend", lambda: platform)
        monkeypatch.setattr(jax, "local_devices", lambda: [device])

    return install


@pytest.mark.parametrize(
    ("device", "training", "prediction"),
    [
        ({"device_kind": "Tesla P100-PCIE-16GB", "compute_capability": "6.0"}, "float32", "float32"),
        ({"device_kind": "Tesla T4", "compute_capability": "7.5"}, "float16", "float32"),
        ({"device_kind": "Tesla V100-SXM2-16GB", "compute_capability": "7.0"}, "float16", "float32"),
        ({"device_kind": "NVIDIA A100-SXM4-40GB", "compute_capability": "8.0"}, "bfloat16", "bfloat16"),
        ({"device_kind": "NVIDIA B200", "compute_capability": "10.0"}, "bfloat16", "bfloat16"),
        ({"device_kind": "TPU v4", "platform": "tpu"}, "bfloat16", "bfloat16"),
    ],
)
def test_an_accelerator_gets_the_half_precision_that_it_has(device, training, prediction, accelerator, monkeypatch):
    accelerator(**device)
    monkeypatch.setattr(hardware, "instructions", lambda: ["avx512_bf16"])  # the host's processor is beside the point
    assert (hardware.training_dtype(768), hardware.default_dtype()) == (training, prediction)


@pytest.mark.parametrize(
    ("changes", "rows_in_epoch", "rows"),
    [
        ({}, 400, 4),  # a treebank: 1,000 steps
        ({}, 8000, 16),  # 5,000 steps
        ({}, 1_000_000, 64),
        ({"data.max_length": 512}, 1_000_000, 16),
        ({"train.steps": 10**6}, 1_000_000, 4),
        ({"train.learning_rate": 1e-4}, 1_000_000, 4),
    ],
)
def test_a_batch_grows_on_an_accelerator_only_while_enough_steps_remain(changes, rows_in_epoch, rows, accelerator):
    values, mesh = preset_values("ud_plain") | changes, types.SimpleNamespace(shape={"data": 1, "fsdp": 1})
    accelerator("cpu")
    assert automatic.batch_size(values, rows_in_epoch, mesh) == {"train.batch_size": 4}
    accelerator()
    assert automatic.batch_size(values, rows_in_epoch, mesh) == {"train.batch_size": rows}


def test_four_times_the_batch_gets_twice_the_rate():
    assert automatic.learning_rate(preset_values("ud_plain"), BASE, growth=4) == {"train.learning_rate": 2.4e-4}


@pytest.mark.parametrize(("installed", "platforms", "is_steered"), [(0, "", 1), (1, "", 0), (1, "cpu", 1)])
def test_the_allocator_is_left_alone_beside_an_accelerator(installed, platforms, is_steered, monkeypatch):
    calls = []
    monkeypatch.setattr(allocator, "_LIBC", types.SimpleNamespace(mallopt=lambda *_: calls.append(None)))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: installed and name == "libtpu")
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    allocator.keep_freed_memory()
    assert bool(calls) == is_steered


def bytes_of(tree):
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def saved_for_a_row(config, length):
    """What JAX itself keeps for the backward pass, from one layer."""
    one = dataclasses.replace(config, layers=1, vocab_size=8)

    def saved(rows):
        batch = dict.fromkeys(("ids", "segments", "positions"), jax.ShapeDtypeStruct((rows, length), jnp.int32))
        batch["seeds"] = jax.ShapeDtypeStruct((rows,), jnp.uint32)

        def pull_back(params, batch):
            return jax.vjp(lambda params: one.states(params, batch)[-1], params)[1]

        return bytes_of(jax.eval_shape(pull_back, one.shapes(), batch))

    return config.layers * (saved(2) - saved(1))


@pytest.mark.parametrize(
    ("config", "dtype", "length", "gigabytes"),
    [
        (LARGE, "float32", 128, 12),
        (BASE, "float32", 512, 12),
        (BASE, "bfloat16", 128, 60),
        (MODERN, "bfloat16", 2048, 60),
    ],
)
def test_a_pass_fits_beside_the_state_and_uses_a_fair_part_of_the_rest(config, dtype, length, gigabytes, accelerator):
    accelerator(memory=gigabytes * 1e9)
    config = dataclasses.replace(config, dtype=dtype)
    state = 4 * bytes_of(config.shapes())  # weights, gradients and Adam's two moments
    activations = passes.rows_per_pass(config, length) * saved_for_a_row(config, length)
    assert 0.1 < activations / (gigabytes * 1e9 - state) < 1


def test_remat_and_a_shared_state_make_room_for_more_rows(accelerator):
    accelerator(memory=16e9)
    rows = passes.rows_per_pass(LARGE, 128)
    assert passes.rows_per_pass(dataclasses.replace(LARGE, remat=True), 128) >= 4 * rows
    assert passes.rows_per_pass(LARGE, 128, state_shards=8) >= 2 * rows


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator has its own memory")
def test_the_memory_of_a_cpu_is_that_of_its_job(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal:       64000000 kB\nSwapTotal:             0 kB\n")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    for name, path in (("_MEMINFO", "meminfo"), ("_OWN_CGROUP", "cgroup"), ("_CGROUPS", "")):
        monkeypatch.setattr(hardware, name, tmp_path / path)
    assert hardware.memory_limit() * jax.local_device_count() == 64000000 * 1024
    (tmp_path / "job" / "memory.max").write_text("2000000000\n")
    assert hardware.memory_limit() * jax.local_device_count() == 2e9
