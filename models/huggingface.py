"""Loads and saves models as Hugging Face folders. `glossax.json` holds what transformers lacks, such as tasks."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

from glossax.messages import UserError
from glossax.models import portable
from glossax.models.arrays import Params
from glossax.models.config import EncoderConfig
from glossax.models.families import FAMILIES, Family, read_config, write_config
from glossax.models.model import Attached, HeadInfo, Model, amended
from glossax.models.portable import MLM
from glossax.storage import files, versions
from glossax.text.subwords.tokenizer import Tokenizer

with epy.lazy_imports():
    import safetensors
    from flax import traverse_util
    from safetensors import numpy as safetensors_numpy

    from glossax.models import encoder
    from glossax.models.editing import adapters, pruning

CONFIG, WEIGHTS, WEIGHTS_INDEX, GLOSSAX_JSON = (
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "glossax.json",
)

HOW_TO_CONVERT = (
    "To convert weights that you trust, install torch and call from_pretrained and save_pretrained in transformers"
)

_OUR_TENSOR = "glossax."
_SEGMENTER_TENSOR = "glossax_segmenter."

_Path = tuple[str, ...]


def load_config(folder: Path) -> EncoderConfig:
    config = read_config(files.read_json(folder / CONFIG), str(folder / CONFIG))
    ours = read_glossax_json(folder)
    config = config.with_heads(config.heads - ours.get("pruned_heads", 0))
    return dataclasses.replace(config, adapters=tuple(ours.get("adapters", {}).items()))


def read_glossax_json(folder: Path) -> dict[str, Any]:
    path = folder / GLOSSAX_JSON
    return versions.read_versioned(path, folder) if path.exists() else {}


def read_heads(folder: Path) -> dict[str, HeadInfo]:
    """Returns the heads that a folder's JSON files describe, without opening the weights.

    It therefore misses a masked language model head that only the weights would reveal.
    """
    ours = read_glossax_json(folder)
    if "heads" in ours:
        return {name: portable.read_head(info) for name, info in ours["heads"].items()}
    head = portable.recognize(files.read_json(folder / CONFIG))
    return {head.task: head} if head else {}


def has_weights(folder: Path) -> bool:
    return (folder / WEIGHTS).exists() or (folder / WEIGHTS_INDEX).exists()


def check_weights(folder: Path) -> None:
    if not has_weights(folder):
        raise UserError(f"{folder} has no {WEIGHTS}, and glossax never unpickles weights. {HOW_TO_CONVERT}")


def load(folder: Path, weights_from: Path | None = None) -> Model:
    """`weights_from` is another folder, with weights of the same shapes, to read those from."""
    pruned = load_config(folder)
    config = _unpruned(pruned)
    hf_config = files.read_json(folder / CONFIG)
    family = FAMILIES[hf_config["model_type"]]
    ours = read_glossax_json(folder)

    tokenizer = Tokenizer.load(folder)
    if tokenizer.size > config.vocab_size:
        raise UserError(f"{folder}: the tokenizer has {tokenizer.size:,} pieces, and the model {config.vocab_size:,}")

    with _open_tensors(weights_from or folder, family) as unread:
        heads = read_heads(folder)
        # All of ModernBERT's heads have the `transform` layer, so only the decoder's bias shows that its head is an
        # MLM.
        mlm_tensor = "decoder.bias" if family.is_modern else f"{family.mlm_modules['transform']}.weight"
        has_mlm = mlm_tensor in unread and hf_config.get("tie_word_embeddings", True)
        if has_mlm and not heads:
            heads = {MLM: HeadInfo(task=MLM)}
        head_paths = ours.get("head") or [path for one in heads.values() for path in portable.weight_paths(one, family)]

        shapes: dict[_Path, tuple[int, ...] | None] = {
            ("encoder", *path): leaf.shape
            for path, leaf in traverse_util.flatten_dict(encoder.encoder_shapes(config)).items()
        }
        shapes |= {("head", *path.split("/")): None for path in head_paths}

        flat = {}
        for path, shape in shapes.items():
            name = _tensor_name(path, family, heads)
            if name not in unread:
                raise UserError(f"{folder}: the weight {name} is missing")
            flat[path] = _transposed(path, unread.pop(name)())
            if shape not in (None, flat[path].shape):
                raise UserError(f"{folder}: {name} has shape {flat[path].shape}, but {CONFIG} implies {shape}")
        segmenter = _take_segmenter(folder, ours, unread)
        others = {name: read() for name, read in unread.items() if not (has_mlm and _is_tied_copy(name))}

    model = Model(
        config=config,
        tokenizer=tokenizer,
        params=({"head": {}} if heads else {}) | traverse_util.unflatten_dict(flat),  # a linear head has none
        heads=heads,
        trained_length=ours.get("trained_length", 0),
        history=tuple(ours.get("history", ())),
        segmenter=segmenter,
        hf_config=hf_config,
        other_tensors=others,
    )
    return pruning.with_first_heads(model, pruned.heads) if pruned.pruned_heads else model


def _unpruned(config: EncoderConfig) -> EncoderConfig:
    """Returns the configuration that the files have. transformers needs every head, so pruned ones are zeros there."""
    return config.with_heads(config.heads + config.pruned_heads)


def load_segmenter(folder: Path) -> Attached | None:
    """Returns the model's segmenter, if it has one, without reading its other weights."""
    ours = read_glossax_json(folder)
    if not ours.get("segmenter"):
        return None
    with _open_tensors(folder, FAMILIES[files.read_json(folder / CONFIG)["model_type"]]) as unread:
        return _take_segmenter(folder, ours, unread)


def _take_segmenter(folder: Path, ours: dict[str, Any], unread: dict[str, Callable[[], np.ndarray]]) -> Attached | None:
    names = [name for name in unread if name.startswith(_SEGMENTER_TENSOR)]
    flat = {name.removeprefix(_SEGMENTER_TENSOR): unread.pop(name)() for name in names}
    if not ours.get("segmenter"):
        return None
    if not flat:
        raise UserError(f"{folder}: the weights of its segmenter are missing")
    return Attached(HeadInfo(**ours["segmenter"]), traverse_util.unflatten_dict(flat, sep="."))


def save(model: Model, folder: Path) -> None:
    """Writes the whole model into a new folder."""
    save_without_weights(model, folder)
    save_weights(model, folder / WEIGHTS)


def save_without_weights(model: Model, folder: Path) -> None:
    folder.mkdir()
    model.tokenizer.save(folder)
    files.write_json(folder / CONFIG, _hf_config(model))
    files.write_json(
        folder / GLOSSAX_JSON,
        {
            "format_version": versions.FORMAT_VERSION,
            "trained_length": model.trained_length,
            "history": model.history,
            "adapters": dict(model.config.adapters),
            "pruned_heads": model.config.pruned_heads,
            "head": sorted(traverse_util.flatten_dict(model.params.get("head", {}), sep="/")),
            "heads": {name: vars(head) for name, head in model.heads.items()},
            "segmenter": model.segmenter and vars(model.segmenter.info),
        },
    )


def save_weights(model: Model, path: Path) -> None:
    model = pruning.with_all_heads(model) if model.config.pruned_heads else model
    family = FAMILIES[model.hf_config["model_type"]]
    tensors = {
        _tensor_name(path, family, model.heads): _transposed(path, np.asarray(value))
        for path, value in traverse_util.flatten_dict(model.params).items()
    }
    if model.segmenter:
        flat = traverse_util.flatten_dict(model.segmenter.params, sep=".")
        tensors |= {_SEGMENTER_TENSOR + name: value for name, value in flat.items()}
    write_tensors(model.other_tensors | tensors, path)


def write_tensors(tensors: dict[str, np.ndarray], path: Path) -> None:
    # safetensors makes its files readable by their owner alone. Models are shared, so keep the usual permissions.
    path.touch()
    mode = path.stat().st_mode
    safetensors_numpy.save_file(
        {name: np.require(own, requirements="C") for name, own in tensors.items()}, path, metadata={"format": "pt"}
    )
    path.chmod(mode)


def amend_history(folder: Path, **facts: Any) -> None:
    ours = read_glossax_json(folder)
    files.write_json(folder / GLOSSAX_JSON, ours | {"history": amended(ours.get("history", ()), **facts)})


def amend_tables(folder: Path, by_head: dict[str, dict[str, Any]]) -> None:
    ours = read_glossax_json(folder)
    for name, tables in by_head.items():
        ours["heads"][name]["tables"] |= tables
    files.write_json(folder / GLOSSAX_JSON, ours)


def with_heads(model: Model, heads: dict[str, HeadInfo], head: Params) -> Model:
    """Returns the model with these heads, and with no weights or config keys left from its old ones."""
    prefix = FAMILIES[model.hf_config["model_type"]].prefix
    stale = (
        "architectures",
        "id2label",
        "label2id",
        "num_labels",
        "_num_labels",
        "tie_word_embeddings",
        "problem_type",
    )
    return dataclasses.replace(
        model,
        heads=heads,
        params={"encoder": model.params["encoder"], "head": head},
        hf_config={key: value for key, value in model.hf_config.items() if key not in stale},
        other_tensors={name: value for name, value in model.other_tensors.items() if name.startswith(f"{prefix}.")},
    )


def pretrained_pooler(model: Model) -> Params | None:
    """Returns the weights of BERT's pooler, which next-sentence prediction trained, or None if there is none."""
    name = FAMILIES[model.hf_config["model_type"]].text_modules.get(portable.POOLER)
    if f"{name}.weight" not in model.other_tensors:
        return None
    kernel, bias = (model.other_tensors[f"{name}.{leaf}"].astype(np.float32) for leaf in ("weight", "bias"))
    return {"kernel": kernel.T, "bias": bias}


def foreign_modules(model: Model) -> list[str]:
    """Returns the names of the heads, and parts of heads, that transformers will not apply."""
    family = FAMILIES[model.hf_config["model_type"]]
    paths = traverse_util.flatten_dict({"head": model.params.get("head", {})})
    foreign = [path[1:] for path in paths if _tensor_name(path, family, model.heads).startswith(_OUR_TENSOR)]
    if len(model.heads) == 1:
        return sorted({path[0] for path in foreign})
    return sorted({path[1] if path[0] == next(iter(model.heads)) else path[0] for path in foreign})


def _tensor_name(path: _Path, family: Family, heads: dict[str, HeadInfo]) -> str:
    """Returns a parameter's name in the safetensors file.

    transformers supports one head, so only the first head's weights get the names that transformers uses. The other
    heads, the adapters and any module that transformers lacks get names that start with `glossax.`.
    """
    part, module, leaf = path[0], path[1:-1], path[-1]
    if part == "encoder" and (adapters.LANGUAGE in module or adapters.TASK in module):
        return _OUR_TENSOR + ".".join(path)
    if part == "encoder":
        name = family.module_name(module)
    else:
        first, head = next(iter(heads.items()))
        prefix = (first,) if len(heads) > 1 else ()
        names = {(*prefix, *ours): theirs for ours, theirs in portable.module_names(head, family).items()}
        if module not in names:
            return _OUR_TENSOR + ".".join(path[1:])
        name = names[module]
    return f"{name}.{'bias' if leaf == 'bias' else 'weight'}"


def _transposed(path: _Path, value: np.ndarray) -> np.ndarray:
    """Returns the value in float32, transposed if it is a kernel: Flax stores [in, out], and torch [out, in]."""
    if path[-1] != "kernel":
        return np.ascontiguousarray(value, np.float32)
    # Transposing a few rows at a time keeps them in the processor's cache, which halves the time.
    strips = [value[first : first + 16].T for first in range(0, len(value), 16)]
    return np.concatenate(strips, axis=-1, out=np.empty(value.shape[::-1], np.float32))


def _is_tied_copy(name: str) -> bool:
    return name.startswith(("cls.predictions.decoder.", "lm_head.decoder.", "vocab_projector.weight", "decoder.weight"))


def _hf_config(model: Model) -> dict[str, Any]:
    config = write_config(_unpruned(model.config), model.hf_config) | {"dtype": "float32"}
    config.pop("torch_dtype", None)
    class_name = FAMILIES[config["model_type"]].class_name
    if model.heads:
        config |= portable.describe(next(iter(model.heads.values())), class_name)
    config.setdefault("architectures", [f"{class_name}Model"])
    return config


@contextlib.contextmanager
def _open_tensors(folder: Path, family: Family) -> Iterator[dict[str, Callable[[], np.ndarray]]]:
    """Opens the weight files, and yields a dict from each tensor's name to a function that reads the tensor.

    Names from older files are converted to those that current transformers uses.
    """
    check_weights(folder)
    if (folder / WEIGHTS).exists():
        shards = [WEIGHTS]
    else:
        shards = sorted(set(files.read_json(folder / WEIGHTS_INDEX)["weight_map"].values()))

    with contextlib.ExitStack() as stack:
        readers: dict[str, Callable[[], np.ndarray]] = {}
        for shard in shards:
            try:
                file = stack.enter_context(safetensors.safe_open(folder / shard, "numpy"))
            except (safetensors.SafetensorError, OSError) as error:
                raise UserError(f"{folder / shard} cannot be read: {error}") from None
            for name in file.keys():  # noqa: SIM118 (not a dict)
                readers[_modern_name(name, family)] = functools.partial(file.get_tensor, name)

        # The MLM head's two biases are tied, and a file may store them under either name.
        owner = family.mlm_modules[""]
        if f"{owner}.decoder.bias" in readers:
            readers.setdefault(f"{owner}.bias", readers[f"{owner}.decoder.bias"])
        yield readers


def _modern_name(name: str, family: Family) -> str:
    if name.startswith(("embeddings.", f"{family.layers}.", "pooler.", "final_norm.")):
        name = f"{family.prefix}.{name}"
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
