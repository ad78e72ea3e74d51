import atexit
import functools
import gc
import os
import shutil
import tempfile
from typing import NamedTuple

import hypothesis
import pytest

# Set before JAX is imported, and inherited by the commands that tests start. Compiling is most of the suite's time.
_SCRATCH = tempfile.mkdtemp(prefix="glossax-tests-")
atexit.register(shutil.rmtree, _SCRATCH, ignore_errors=True)
os.environ["GLOSSAX_CACHE"] = f"{_SCRATCH}/cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_SCRATCH}/jax")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
# Tiny models spend far longer compiling than running, and these flags compile them several times as fast.
QUICK_COMPILING = (
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
# Tracing makes many small objects, and collecting them at the usual rate takes a tenth of the suite's time.
gc.set_threshold(100_000, 20, 100)

import jax  # noqa: E402

import glossax  # noqa: E402
from glossax.cli import main  # noqa: E402
from glossax.models import huggingface  # noqa: E402
from glossax.studies.cells import worker  # noqa: E402
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer  # noqa: E402
from glossax.train import loop  # noqa: E402
from glossax.train.step import Stepper  # noqa: E402
from glossax.workflows.training import scoring, segmenters  # noqa: E402
from tests import made_up, samples, untrained  # noqa: E402

# Property tests are seeded. `--hypothesis-profile=long` searches further, and at random.
_ALWAYS = {"database": None, "deadline": None, "suppress_health_check": list(hypothesis.HealthCheck)}
_ALWAYS["phases"] = [hypothesis.Phase.explicit, hypothesis.Phase.generate]  # shrinking a file takes minutes
hypothesis.settings.register_profile("long", max_examples=3000, **_ALWAYS)
hypothesis.settings.register_profile("seeded", max_examples=12, derandomize=True, **_ALWAYS)
hypothesis.settings.load_profile("seeded")
hypothesis.configuration.set_hypothesis_home_dir(f"{_SCRATCH}/hypothesis")


# It would add a second to each of some hundreds of runs.
LINEAR_BASELINE, scoring.linear_baseline = scoring.linear_baseline, lambda *_: {}
# `adapt` frees the memory of each run's programs. Tiny ones take little, and every later test would trace them again.
jax.clear_caches = lambda: None


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


# A test that uses one of these is slow, unless it is marked `quick`. `make quick` leaves the slow ones out.
_TRAINING_FIXTURES = {"pretrained", "past_the_plateau", "study"}
_SHARED_PARSERS = {"finetuned", "trained", "untrained_model"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _TRAINING_FIXTURES & set(item.fixturenames) and not item.get_closest_marker("quick"):
            item.add_marker(pytest.mark.slow)
        # Tests that share runs go to the same process, so that each run is made once.
        item.add_marker(pytest.mark.xdist_group("trained" if "trained" in item.fixturenames else item.path.stem))
        if "narrow_heads" in item.fixturenames:
            assert not _SHARED_PARSERS & set(item.fixturenames), f"{item.nodeid} would narrow a shared model"
    # Modules with slow tests go first, so that no process is left with a long one at the end.
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Models that this machine has downloaded are hidden too, so that a test does the same everywhere."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", f"{_SCRATCH}/hub")


@pytest.fixture(autouse=True)
def only_marked_tests_train(request, monkeypatch):
    if not any(map(request.node.get_closest_marker, ("slow", "quick"))):
        monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("a test that trains must be marked slow"))


@pytest.fixture(autouse=True)
def no_segmenter_at_full_length(monkeypatch):
    train = segmenters._trained

    def short(values, *arguments):
        assert values["segmenter.steps"], "a test must set segmenter.steps, or segmenter.train=false"
        return train(values, *arguments)

    monkeypatch.setattr(segmenters, "_trained", short)


_FIGURES = {}


@pytest.fixture(autouse=True)
def each_figure_drawn_once(request, monkeypatch):
    """Drawing is a fifth of a tiny run. Unless a test is marked `draws`, figures with the same title are drawn once."""
    if request.node.get_closest_marker("draws"):
        return
    from glossax.report.render import figures

    render = figures.render

    def render_once(block, formats):
        key = (type(block), block.title, *formats)
        if key not in _FIGURES:
            _FIGURES[key] = render(block, formats)
        return _FIGURES[key]

    monkeypatch.setattr(figures, "render", render_once)


@pytest.fixture(scope="module")
def narrow_heads():
    """Shrinks the layers of fixed width, which are most of a tiny parser's arithmetic, in this process alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("glossax.tasks.ud.biaffine.ARC_WIDTH", 96)
        patch.setattr("glossax.tasks.ud.biaffine.RELATION_WIDTH", 24)
        patch.setattr("glossax.tasks.features.letters._WIDTH", 64)
        patch.setattr("glossax.tasks.features.letters.Letters.width", 64)
        yield


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def tokenizer():
    options = VocabularyOptions(size=400, algorithm="bpe", coverage=1.0, sample_lines=10_000)
    return train_tokenizer((samples.SAMPLE / "raw.txt").read_text().splitlines(), options, seed=0)


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "pretrained"
    assert main(samples.pretrain_command(run)) == 0
    return run


@pytest.fixture(scope="session")
def past_the_plateau(tmp_path_factory):
    """A model starts at the loss of unigram frequencies, and `pretrained` ends before it has got below that."""
    run = tmp_path_factory.mktemp("runs") / "past_the_plateau"
    assert main(samples.pretrain_command(run, {"train.steps": 600, "train.eval_every": 100})) == 0
    return run


@pytest.fixture(scope="session")
def finetuned(pretrained):
    run = pretrained.parent / "finetuned"
    assert main(samples.finetune_command(pretrained, run)) == 0
    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The train and dev files of each task."""
    return made_up.write_all(tmp_path_factory.mktemp("data"))


def _lower_for_accelerators_too(stepper, example):
    traced = stepper.trace(example)
    with jax.set_mesh(stepper._mesh):
        traced.lower(lowering_platforms=("tpu", "cuda"))
        return traced.lower()


@pytest.fixture(scope="session")
def trained(pretrained, data):
    """Gives the finished run of a preset, which is made the first time. Its step must also lower for TPU and CUDA."""

    @functools.cache
    def run(preset):
        folder = pretrained.parent / preset
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Stepper, "lower", _lower_for_accelerators_too)
            patch.setattr(scoring, "linear_baseline", LINEAR_BASELINE)
            assert main(made_up.command(preset, pretrained, data, folder)) == 0
        return folder

    return run


@pytest.fixture
def study(cli, monkeypatch):
    """Runs a study with its cells in this process, which spares each from importing JAX again."""
    monkeypatch.setattr(worker, "launch", lambda job, lock: worker.execute(job))

    def run(preset, workdir, keys, *flags, status=0):
        return cli(*samples.study_command(preset, workdir, keys), *flags, status=status)

    return run


@pytest.fixture(scope="session")
def untrained_model(tokenizer, data, tmp_path_factory):
    """A model with a random head for each kind of task."""
    model = untrained.model_for(["ud", "ner", "classify", "nli", "qa"], tokenizer, data)
    huggingface.save(model, folder := tmp_path_factory.mktemp("untrained") / "model")
    return folder


@pytest.fixture(scope="session")
def untrained_export(untrained_model):
    return glossax.export(untrained_model, untrained_model.with_name("onnx"), format="onnx")
