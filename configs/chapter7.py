"""All of chapter 7 of the thesis: 231 runs of multilingual BERT, for an accelerator.

glossax study --config=chapter7 --workdir=runs/chapter7

Run it in a folder that has a release of Universal Dependencies as `ud/UD_English-EWT/...`, and WikiANN as
`wikiann/en/train`, `dev` and `test`. `--dry_run` checks the files and lists the runs.
"""

from ml_collections import ConfigDict

from glossax.configs import random_init

_PUD = {
    "ar": "Arabic",
    "cs": "Czech",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fi": "Finnish",
    "fr": "French",
    "hi": "Hindi",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "pl": "Polish",
    "pt": "Portuguese",
    "ru": "Russian",
    "tr": "Turkish",
    "zh": "Chinese",
}
_SOURCES = {"en_ewt": "English-EWT", "ru_gsd": "Russian-GSD", "ar_padt": "Arabic-PADT", "en_partut": "English-ParTUT"}
# Slovenian has no PUD. The others are the controls of table 7.3.
_OTHERS = {"sl_ssj": "Slovenian-SSJ", "en_lines": "English-LinES", "fr_partut": "French-ParTUT", "fr_gsd": "French-GSD"}


def get_config() -> ConfigDict:
    config = random_init.get_config()
    config.preset = "chapter7"
    config.tune.train.learning_rate = "3e-5,6e-5,1.2e-4"

    for name, treebank in _SOURCES.items():
        splits = {split: _ud(name, treebank, split) for split in ("train", "dev", "test")}
        config.sources[name] = {"task": "parse,pos", "parallel": _pud(name[:2]), **splits}
    for language in _PUD:
        config.targets[f"{language}_pud"] = {"task": "ud", "test": _pud(language), "parallel": _pud(language)}
    for name, treebank in _OTHERS.items():
        config.targets[name] = {"task": "ud", "test": _ud(name, treebank, "test")}

    for language in (*_PUD, "sl"):
        entities = {"task": "ner", "language": language, "parallel": _pud(language) if language in _PUD else None}
        splits = {split: f"wikiann/{language}/{split}" for split in ("train", "dev", "test")}
        if language in ("en", "ru", "ar"):
            config.sources[f"{language}_wikiann"] = entities | splits
        else:
            config.targets[f"{language}_wikiann"] = entities | {"test": splits["test"]}
    return config


def _ud(name: str, treebank: str, split: str) -> str:
    return f"ud/UD_{treebank}/{name}-ud-{split}.conllu"


def _pud(language: str) -> str:
    return _ud(f"{language}_pud", f"{_PUD[language]}-PUD", "test")
