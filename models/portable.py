"""The kinds of head that transformers also has, and how their modules and labels correspond to glossax's."""

import dataclasses
from typing import Any

from glossax.models.families import Family
from glossax.models.model import HeadInfo
from glossax.text.formats.words import iob

MLM, QA = "mlm", "qa"

# The names of our head modules and of their label lists: for tagging words, classifying texts, and finding an answer.
TAGGER, TAGS = "tagger", "tags"
POOLER, CLASSIFIER, CLASSES = "pooler", "classifier", "classes"
LABEL_SET, SCORE = "label_set", "score"  # in place of CLASSES, for several labels at once and for regression
ENDS = "ends"
TRANSFORM = ("transform", "norm")  # the modules of `encoder.transform`

# The kinds of head, named by the endings of the class names in transformers.
_MASKED, FOR_WORDS, FOR_TEXTS = "MaskedLM", "TokenClassification", "SequenceClassification"
FOR_ANSWERS = "QuestionAnswering"

_MODULES = {_MASKED: list(TRANSFORM), FOR_WORDS: [TAGGER], FOR_TEXTS: [POOLER, CLASSIFIER], FOR_ANSWERS: [ENDS]}
_PROBLEMS = {LABEL_SET: "multi_label_classification", SCORE: "regression"}
_PIPELINES = {
    _MASKED: "fill-mask",
    FOR_WORDS: "token-classification",
    FOR_TEXTS: "text-classification",
    FOR_ANSWERS: "question-answering",
}


def recognize(hf_config: dict[str, Any]) -> HeadInfo | None:
    """Returns the head that a transformers `config.json` describes, or None if it has no head that glossax can use.

    This is for models that were fine-tuned outside glossax.
    """
    kind = (hf_config.get("architectures") or [""])[0].partition("For")[2]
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


def describe(head: HeadInfo, class_name: str) -> dict[str, Any]:
    """Returns the keys of `config.json` that describe the head."""
    if (kind := _kind(head)) is None:
        return {}
    config: dict[str, Any] = {"architectures": [f"{class_name}For{kind}"]}
    if problem := next((problem for name, problem in _PROBLEMS.items() if name in head.labels), None):
        config["problem_type"] = problem
    if labels := next(filter(None, map(head.labels.get, (TAGS, CLASSES, LABEL_SET, SCORE))), None):
        config |= {"id2label": dict(enumerate(labels)), "label2id": {label: id_ for id_, label in enumerate(labels)}}
    return config


def pipeline(head: HeadInfo) -> str | None:
    """Returns the hub's pipeline tag for the head, or None if transformers has no such head."""
    return _PIPELINES.get(_kind(head) or "")


def module_names(head: HeadInfo, family: Family) -> dict[tuple[str, ...], str]:
    """Returns the transformers name of each of the head's modules that has one."""
    kind = _kind(head)
    if kind == _MASKED:
        return {(ours,) if ours else (): theirs for ours, theirs in family.mlm_modules.items()}
    names = {TAGGER: "classifier", ENDS: "qa_outputs", **family.text_modules}
    if family.is_modern:
        names |= {ENDS: "classifier", **family.mlm_modules}
    return {(module,): names[module] for module in _modules(kind, family)}


def weight_paths(head: HeadInfo, family: Family) -> list[str]:
    kind = _kind(head)
    paths = ["bias"] if kind == _MASKED else []
    for module in _modules(kind, family):
        paths.append(f"{module}/{'scale' if module == 'norm' else 'kernel'}")
        if not (family.is_modern and module in TRANSFORM):
            paths.append(f"{module}/bias")
    return paths


def _modules(kind: str | None, family: Family) -> list[str]:
    modules = _MODULES.get(kind or "", [])
    return [*TRANSFORM, modules[-1]] if family.is_modern and kind not in (None, _MASKED) else modules


def _kind(head: HeadInfo) -> str | None:
    return _MASKED if head.task == MLM else head.exports_as
