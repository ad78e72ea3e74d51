"""Text drawn in a font and cut into square patches, as in PIXEL (Rust et al. 2023). Each word starts a patch."""

import functools
import hashlib
import io
import json
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from glossax.messages import UserError
from glossax.text.inputs.inputs import CONFIG, Inputs, Split
from glossax.text.inputs.spellings import WORD

CLASS_NAME = "glossax.Pixels"
FONT = "font.ttf"

SIDE = 16  # of a patch, in pixels
INK = 255

_EM, _BASELINE = 13, 12  # in pixels; the baseline counts from the top
_FRACTIONS = 64  # HarfBuzz and FreeType count in 64ths of a pixel


class Pixels(Inputs):
    noun = "pixels"
    size = 1
    cls_id, sep_id = 0, INK  # a blank patch, and a black one
    piece_shape = (SIDE * SIDE,)

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        import freetype
        import uharfbuzz

        super().__init__(contents)
        config = json.loads(contents[CONFIG])
        self._name = config["font"]
        if hashlib.sha256(contents[FONT]).hexdigest() != config["font_sha256"]:
            raise UserError(f"{FONT} is not the font {self._name} that the model was trained on")
        try:
            self._face = freetype.Face(io.BytesIO(contents[FONT]))
            self._face.set_pixel_sizes(0, _EM)
        except freetype.FT_Exception:
            raise UserError(f"{self._name} is not a TrueType or OpenType font that can be scaled") from None
        self._font = uharfbuzz.Font(uharfbuzz.Face(uharfbuzz.Blob(contents[FONT])))
        self._font.scale = (_EM * _FRACTIONS, _EM * _FRACTIONS)
        self._patches = functools.lru_cache(50_000)(self._draw)

    def split(self, respelled: Sequence[str]) -> list[Split]:
        found: list[Split] = []
        for text in respelled:
            drawn = [(patch, word.span()) for word in WORD.finditer(text) for patch in self._patches(word[0])]
            found.append(([patch for patch, _ in drawn], [span for _, span in drawn]))
        return found

    def _draw(self, word: str) -> np.ndarray:
        """Returns [patches, pixels], in the order of reading."""
        import freetype
        import uharfbuzz

        if unicodedata.category(word[0]) == "Cc":
            return self.as_ids([])
        shaped = uharfbuzz.Buffer()
        shaped.add_codepoints(list(map(ord, word)))
        shaped.guess_segment_properties()
        uharfbuzz.shape(self._font, shaped)

        advance = sum(place.x_advance for place in shaped.glyph_positions)
        count = max(-(-advance // (SIDE * _FRACTIONS)), 1)
        is_leftwards = shaped.direction == "rtl"
        pen = count * SIDE * _FRACTIONS - advance if is_leftwards else 0
        canvas = np.zeros((SIDE, count * SIDE), np.uint8)
        for glyph, place in zip(shaped.glyph_infos, shaped.glyph_positions, strict=True):
            if glyph.codepoint == 0:
                raise self._lacks(word[glyph.cluster :])
            self._face.load_glyph(glyph.codepoint, freetype.FT_LOAD_RENDER | freetype.FT_LOAD_NO_HINTING)
            slot = self._face.glyph
            ink = np.array(slot.bitmap.buffer, np.uint8).reshape(slot.bitmap.rows, slot.bitmap.pitch)
            top = _BASELINE - slot.bitmap_top - round(place.y_offset / _FRACTIONS)
            _paste(
                canvas, ink[:, : slot.bitmap.width], top, round((pen + place.x_offset) / _FRACTIONS) + slot.bitmap_left
            )
            pen += place.x_advance
        patches = canvas.reshape(SIDE, count, SIDE).swapaxes(0, 1).reshape(count, -1)
        return patches[::-1] if is_leftwards else patches

    def _lacks(self, text: str) -> UserError:
        letter = next((one for one in text if not self._face.get_char_index(ord(one))), text[0])
        name = f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip()
        return UserError(f"the font {self._name} has no glyph for {name}; a new model takes another as vocab.font")


def _paste(canvas: np.ndarray, ink: np.ndarray, top: int, left: int) -> None:
    ink = ink[max(-top, 0) :, max(-left, 0) :]
    under = canvas[max(top, 0) :, max(left, 0) :][: ink.shape[0], : ink.shape[1]]
    np.maximum(under, ink[: under.shape[0], : under.shape[1]], out=under)


def new(font: Path | None) -> Pixels:
    """The default font is DejaVu Sans, which comes with matplotlib."""
    if font is None:
        import matplotlib

        font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    content = font.read_bytes()
    config = {"tokenizer_class": CLASS_NAME, "font": font.name, "font_sha256": hashlib.sha256(content).hexdigest()}
    return Pixels({CONFIG: json.dumps(config).encode(), FONT: content})
