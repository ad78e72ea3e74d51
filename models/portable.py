"""The kinds of head that transformers also has, and how their modules and labels correspond to glossax's."""

import dataclasses
from typing import Any

from etils import epy

from glossax.models.backbone import Backbone
from glossax.models.families import FAMILIES
from glossax.models.families.family import CAUSAL, CONDITIONAL, FOR_ANSWERS, FOR_TEXTS, FOR_WORDS, MASKED, Family
from glossax.models.model import MLM, HeadInfo
from glossax.text.formats.words import iob

with epy.lazy_imports():
    import jax
    from flax import traverse_util

QA = "qa"

# The names of our head modules and of their label lists: for tagging words, classifying texts, and finding an answer.
TAGGER, TAGS = "tagger", "tags"
POOLER, CLASSIFIER, CLASSES = "pooler", "classifier", "classes"
LABEL_SET, SCORE = "label_set", "score"  # in place of CLASSES, for several labels at once and for regression
ENDS = "ends"
TRANSFORM = ("transform", "norm")  # the modules of `dense.transform`

_PROBLEMS = {LABEL_SET: "multi_label_classification", SCORE: "regression"}
_PIPELINES = {
    MASKED: "fill-mask",
    CAUSAL: "text-generation",
    CONDITIONAL: "text-generation",
    FOR_WORDS: "token-classification",
    FOR_TEXTS: "text-classification",
    FOR_ANSWERS: "question-answering",
}


def recognize(hf_config: dict[str, Any]) -> HeadInfo | None:
    """Returns the head that a transformers `config.json` describes, or None if it has no head that glossax can use.

    This is for models that were fine-tuned outside glossax.
    """
    family, (name, *_) = FAMILIES[hf_config["model_type"]], hf_config.get("architectures") or [""]
    if family.own_head:
        kind, objective = family.own_head
        # A decoder's checkpoint can continue text even if it names the bare model, since its output is tied.
        has_head = name == family.class_for(kind) or (kind == CAUSAL and name in ("", family.class_for("")))
        return HeadInfo(task=objective, exports_as=kind, pretrains=True) if has_head else None
    if (kind := name.partition("For")[2]) not in family.heads:
        return None
    by_id = hf_config.get("id2label") or {id_: f"LABEL_{id_}" for id_ in range(hf_config.get("num_labels", 2))}
    labels = [str(label) for _, label in sorted((int(id_), label) for id_, label in by_id.items())]
    if kind == FOR_ANSWERS:
        return HeadInfo(task=QA, exports_as=kind)
    if kind == FOR_WORDS:
        task = "ner" if all(map(iob.is_tag, labels)) else "pos"
        return HeadInfo(task=task, labels={TAGS: labels}, exports_as=kind)
    problem = hf_config.get("problem_type")
    if kind == FOR_TEXTS and problem == _PROBLEMS[LABEL_SET]:
        return HeadInfo(task="classify", labels={LABEL_SET: labels}, exports_as=kind)
    if kind == FOR_TEXTS and len(labels) == 1:
        return HeadInfo(task="classify", labels={SCORE: labels}, exports_as=kind)
    if kind == FOR_TEXTS and problem != _PROBLEMS[SCORE]:
        task = "nli" if "entailment" in map(str.lower, labels) else "classify"
        return HeadInfo(task=task, labels={CLASSES: labels}, exports_as=kind)
    return None


def read_head(stored: dict[str, Any]) -> HeadInfo:
    """Returns a head from its entry in `glossax.json`.

    Release 0.1.0 did not store `exports_as`. For its heads, the value is inferred from the task and the labels, in the
    way that that release chose the tensors' names.
    """
    head = HeadInfo(**stored)
    if "exports_as" in stored or head.options.get("lstm") or "layer" in head.options:
        return head
    if head.task == QA:
        return dataclasses.replace(head, exports_as=FOR_ANSWERS)
    if TAGS in head.labels:
        return dataclasses.replace(head, exports_as=FOR_WORDS)
    return dataclasses.replace(head, exports_as=FOR_TEXTS if CLASSES in head.labels else None)


def describe(head: HeadInfo, family: Family) -> dict[str, Any]:
    """Returns the keys of `config.json` that describe the head."""
    if (kind := kind_of(head, family)) is None:
        return {}
    config: dict[str, Any] = {"architectures": [family.class_for(kind)]}
    if problem := next((problem for name, problem in _PROBLEMS.items() if name in head.labels), None):
        config["problem_type"] = problem
    if labels := next(filter(None, map(head.labels.get, (TAGS, CLASSES, LABEL_SET, SCORE))), None):
        config |= {"id2label": dict(enumerate(labels)), "label2id": {label: id_ for id_, label in enumerate(labels)}}
    return config


def pipeline(head: HeadInfo, family: Family) -> str | None:
    """Returns the hub's pipeline tag for the head, or None if transformers has no such head."""
    return _PIPELINES.get(kind_of(head, family) or "")


def kind_of(head: HeadInfo, family: Family) -> str | None:
    """Returns the equivalent kind of head in transformers, or None if the family has none."""
    kind = MASKED if head.task == MLM else head.exports_as
    return kind if kind in family.heads else None


def weight_paths(head: HeadInfo, family: Family, config: Backbone) -> list[str]:
    """Returns the paths of the parameters of a head that transformers made."""
    if head.pretrains:
        return list(traverse_util.flatten_dict(jax.eval_shape(config.init_output, jax.random.key(0)), sep="/"))
    paths, (_, has_bias) = [], config.norm_kind
    for module in family.heads[kind_of(head, family) or ""]:
        if module == "bias":
            paths.append(module)
            continue
        paths.append(f"{module}/{'scale' if module == 'norm' else 'kernel'}")
        if has_bias or module not in TRANSFORM:
            paths.append(f"{module}/bias")
    return paths
