"""Arrays as text, for the tables of a head. Tables are JSON, and go wherever the model goes."""

import base64
import functools
import io

import numpy as np


def to_text(values: np.ndarray) -> str:
    np.save(buffer := io.BytesIO(), values, allow_pickle=False)
    return base64.b64encode(buffer.getbuffer()).decode()


@functools.lru_cache(8)
def from_text(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
