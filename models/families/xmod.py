"""X-MOD (Pfeiffer et al. 2022): RoBERTa with a module for each language in every layer."""

import dataclasses
from typing import Any

from glossax.models.config import LANGUAGE
from glossax.models.families.bert import ROBERTA
from glossax.models.families.family import Keys, in_layers


def _read(keys: Keys) -> dict[str, Any]:
    languages = tuple(keys.get("languages", ["en_XX"]))
    return {
        **ROBERTA.read(keys),
        "languages": languages,
        "language": keys.get("default_language") or (languages[0] if len(languages) == 1 else None),
        "language_width": keys["hidden_size"] // keys.get("adapter_reduction_factor", 2),
    }


_MODULES = {
    f"{LANGUAGE}/*/down": "output.adapter_modules.*.dense1",
    f"{LANGUAGE}/*/up": "output.adapter_modules.*.dense2",
}

FAMILIES = {
    "xmod": dataclasses.replace(
        ROBERTA,
        class_name="Xmod",
        supported={
            **ROBERTA.supported,
            **dict.fromkeys(("pre_norm", "adapter_layer_norm"), (False,)),
            **dict.fromkeys(("adapter_reuse_layer_norm", "ln_before_adapter"), (True,)),
        },
        read=_read,
        write=lambda config: {"languages": list(config.languages), "default_language": config.language},
        modules={**ROBERTA.modules, **in_layers("encoder.layer.{}", _MODULES)},
        new_keys=lambda size: ROBERTA.new_keys(size) | {"languages": []},
    )
}
