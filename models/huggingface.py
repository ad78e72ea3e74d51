"""Loads and saves models as Hugging Face folders. `glossax.json` holds what transformers lacks, such as tasks."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from etils import epy

from glossax.messages import UserError
from glossax.models import portable
from glossax.models.arrays import Params
from glossax.models.backbone import OUTPUT, Backbone
from glossax.models.config import EncoderConfig
from glossax.models.families import FAMILIES, read_config, write_config
from glossax.models.families.family import MASKED, Family, lookup
from glossax.models.model import MLM, Attached, HeadInfo, Model, amended, only_pretrain
from glossax.storage import files, versions
from glossax.text.inputs import loading

with epy.lazy_imports():
    import safetensors
    from flax import traverse_util
    from safetensors import numpy as safetensors_numpy

    from glossax.models.editing import pruning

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

# Parts of weights' names that some versions of transformers write.
_OTHER_SPELLINGS = {
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "decoder_encoder.layer": "decoder_layers",
}

_Path = tuple[str, ...]


def load_config(folder: Path) -> Backbone:
    config = read_config(files.read_json(folder / CONFIG), str(folder / CONFIG))
    ours = read_glossax_json(folder)
    if not isinstance(config, EncoderConfig):
        return config
    config = config.with_heads(config.heads - ours.get("pruned_heads", 0))
    adapters = tuple(ours.get("adapters", {}).items())
    return dataclasses.replace(config, adapters=adapters, invertible=ours.get("invertible", False))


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
    load_config(folder)  # refuses an unknown family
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

    tokenizer = loading.load(folder)
    if tokenizer.size > config.vocab_size:
        raise UserError(f"{folder}: the tokenizer has {tokenizer.size:,} pieces, and the model {config.vocab_size:,}")

    with _open_tensors(weights_from or folder, family) as unread:
        heads = read_heads(folder)
        # Other heads may have an MLM's `transform`, so only its bias shows that there is one.
        has_mlm = family.heads.get(MASKED, {}).get("bias") in unread and hf_config.get("tie_word_embeddings", True)
        if has_mlm and not heads:
            heads = {MLM: HeadInfo(task=MLM)}
        head_paths = ours.get("head")
        if not head_paths and (has_mlm or not ours.get("heads")):
            head_paths = [path for one in heads.values() for path in portable.weight_paths(one, family, config)]

        shapes: dict[_Path, tuple[int, ...] | None] = {
            ("encoder", *path): leaf.shape for path, leaf in traverse_util.flatten_dict(config.shapes()).items()
        }
        shapes |= {("head", *path.split("/")): None for path in head_paths or ()}

        flat = {}
        for path, shape in shapes.items():
            name = _tensor_name(path, family, config, heads)
            if name in unread:
                flat[path] = _to_ours(path, unread.pop(name)(), family, config)
            elif path[1:] == (OUTPUT, "embedding") and hf_config.get("tie_word_embeddings"):
                # transformers 5 may have tied it.
                flat[path] = flat["encoder", "embeddings", "words", "embedding"].copy()
            else:
                raise UserError(f"{folder}: the weight {name} is missing")
            if shape not in (None, flat[path].shape):
                raise UserError(f"{folder}: {name} has shape {flat[path].shape}, but {CONFIG} implies {shape}")
        segmenter = _take_segmenter(folder, ours, unread)
        is_tied = has_mlm or family.own_head
        others = {name: read() for name, read in unread.items() if not (is_tied and _is_tied_copy(name))}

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
    return model if pruned == config else pruning.with_first_heads(model, cast(EncoderConfig, pruned).heads)


def _unpruned(config: Backbone) -> Backbone:
    """Returns the configuration that the files have. transformers needs every head, so pruned ones are zeros there."""
    return config.with_heads(config.heads + config.pruned_heads) if isinstance(config, EncoderConfig) else config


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
            **_edits(model.config),
            "head": sorted(traverse_util.flatten_dict(model.params.get("head", {}), sep="/")),
            "heads": {name: vars(head) for name, head in model.heads.items()},
            "segmenter": model.segmenter and vars(model.segmenter.info),
        },
    )


def _edits(config: Backbone) -> dict[str, Any]:
    if not isinstance(config, EncoderConfig):
        return {}
    return {"adapters": dict(config.adapters), "invertible": config.invertible, "pruned_heads": config.pruned_heads}


def save_weights(model: Model, path: Path) -> None:
    model = model if model.config == _unpruned(model.config) else pruning.with_all_heads(model)
    family, config = model.family, model.config
    tensors = {
        _tensor_name(path, family, config, model.heads): _to_theirs(path, np.asarray(value), family, config)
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
    prefix = model.family.prefix
    stale = (
        "architectures",
        "id2label",
        "label2id",
        "num_labels",
        "_num_labels",
        "problem_type",
        *(() if model.family.own_head else ("tie_word_embeddings",)),
    )
    return dataclasses.replace(
        model,
        heads=heads,
        params={"encoder": model.params["encoder"], "head": head},
        hf_config={key: value for key, value in model.hf_config.items() if key not in stale},
        other_tensors={name: value for name, value in model.other_tensors.items() if name.startswith(f"{prefix}.")},
    )


def pretrained_dense(model: Model, kind: str, module: str) -> Params | None:
    """Returns a dense layer that pretraining left in the model, such as BERT's pooler, or None if it has none."""
    if model.heads and only_pretrain(model.heads) and module in model.params["head"]:
        return model.params["head"][module]
    name = model.family.heads.get(kind, {}).get(module)
    if f"{name}.weight" not in model.other_tensors:
        return None
    kernel, bias = (model.other_tensors[f"{name}.{leaf}"].astype(np.float32) for leaf in ("weight", "bias"))
    return {"kernel": kernel.T, "bias": bias}


def foreign_modules(model: Model) -> list[str]:
    """Returns the names of the heads, and parts of heads, that transformers will not apply."""
    paths = traverse_util.flatten_dict({"head": model.params.get("head", {})})
    names = {path[1:]: _tensor_name(path, model.family, model.config, model.heads) for path in paths}
    foreign = [path for path, name in names.items() if name.startswith(_OUR_TENSOR)]
    if len(model.heads) == 1:
        return sorted({path[0] for path in foreign})
    return sorted({path[1] if path[0] == next(iter(model.heads)) else path[0] for path in foreign})


def _tensor_name(path: _Path, family: Family, config: Backbone, heads: dict[str, HeadInfo]) -> str:
    """Returns a parameter's name in the safetensors file.

    transformers supports one head, so only the first head's weights get the names that transformers uses. The other
    heads, the adapters and any module that transformers lacks get names that start with `glossax.`.
    """
    if path[0] == "encoder":
        name = family.weight_name(path[1:])
        return family.renamed(config, name) if name else _OUR_TENSOR + ".".join(path)
    (first, head), name = next(iter(heads.items())), None
    if len(heads) == 1 or path[1] == first:
        name = lookup(family.heads.get(portable.kind_of(head, family) or "", {}), path[1 + (len(heads) > 1) :])
    return family.renamed(config, name) if name else _OUR_TENSOR + ".".join(path[1:])


def _to_ours(path: _Path, value: np.ndarray, family: Family, config: Backbone) -> np.ndarray:
    return _transposed(path, family.rearranged(config, path, value, True) if family.rearranged else value)


def _to_theirs(path: _Path, value: np.ndarray, family: Family, config: Backbone) -> np.ndarray:
    value = _transposed(path, value)
    return family.rearranged(config, path, value, False) if family.rearranged else value


def _transposed(path: _Path, value: np.ndarray) -> np.ndarray:
    """Returns the value in float32, transposed if it is a kernel: Flax stores [in, out], and torch [out, in]."""
    if path[-1] != "kernel":
        return np.ascontiguousarray(value, np.float32)
    # Transposing a few rows at a time keeps them in the processor's cache, which halves the time.
    strips = [value[first : first + 16].T for first in range(0, len(value), 16)]
    return np.concatenate(strips, axis=-1, out=np.empty(value.shape[::-1], np.float32))


def _is_tied_copy(name: str) -> bool:
    of_mlm = ("cls.predictions.decoder.", "lm_head.decoder.", "vocab_projector.weight", "decoder.weight")
    return name.startswith(of_mlm) or name.endswith(("lm_head.weight", "coder.embed_tokens.weight"))


def _hf_config(model: Model) -> dict[str, Any]:
    config = write_config(_unpruned(model.config), model.hf_config) | {"dtype": "float32"}
    config.pop("torch_dtype", None)
    if model.heads:
        config |= portable.describe(next(iter(model.heads.values())), model.family)
    if model.family.class_name:
        config.setdefault("architectures", [model.family.class_for("")])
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
        owner = family.heads.get(MASKED, {}).get("bias", "").removesuffix(".bias")
        if f"{owner}.decoder.bias" in readers:
            readers.setdefault(f"{owner}.bias", readers[f"{owner}.decoder.bias"])
        yield readers


def _modern_name(name: str, family: Family) -> str:
    """A model that was saved with no head has no prefix."""
    backbone = {"pooler", *(own.partition(".")[0] for own in family.modules.values())}
    is_of_head = any(name.startswith(f"{own}.") for modules in family.heads.values() for own in modules.values())
    if family.prefix and name.partition(".")[0] in backbone and not is_of_head:
        name = f"{family.prefix}.{name}"
    for other, usual in _OTHER_SPELLINGS.items():
        name = name.replace(other, usual)
    return name
