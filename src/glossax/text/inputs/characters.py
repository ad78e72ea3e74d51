"""Code points as pieces, with the ids of CANINE (Clark et al. 2022). No character is unknown."""

import json
import sys
from collections.abc import Sequence

from glossax.text.inputs.inputs import CONFIG, Inputs, Split

CLASS_NAME = "CanineTokenizer"

_REPLACEMENT = 0xFFFD


class Characters(Inputs):
    noun = "characters"
    size = sys.maxunicode + 1
    cls_id, sep_id, mask_id = 0xE000, 0xE001, 0xE003  # in the private use area
    second_type = 1
    longest_word = 32
    paragraph_end = "\n"
    word_prefix = " "

    def split(self, respelled: Sequence[str]) -> list[Split]:
        as_text = dict.fromkeys((self.cls_id, self.sep_id, self.mask_id), _REPLACEMENT)
        return [(list(map(ord, text.translate(as_text))), [(i, i + 1) for i in range(len(text))]) for text in respelled]


def new() -> Characters:
    return Characters({CONFIG: json.dumps({"tokenizer_class": CLASS_NAME}).encode()})
