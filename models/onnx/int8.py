"""Matrix products and embeddings with 8-bit weights.

Each output of a kernel has its own scale, as has each row of an embedding table and each vector that is multiplied.
ONNX Runtime's usual quantisation has one scale for a whole batch. A few pieces with large values then spoil all the
others, and a text's result depends on the texts beside it.
"""

import numpy as np

from glossax.models.onnx.builder import CONTRIB, Builder, Value

# Smaller arrays would save little space or time.
_FEWEST_WEIGHTS = 2**15

# A CPU without VNNI adds two products in 16 bits, which larger weights could overflow.
_LARGEST_WEIGHT = 64
_LARGEST, _ZERO = 127, np.array(128, np.uint8)
_ONE, _TINY = np.array(1, np.float32), np.array(1e-20, np.float32)


def applies(builder: Builder, weights: Value) -> bool:
    if not builder.quantizes or isinstance(weights, str):
        return False
    return weights.dtype == np.float32 and weights.ndim == 2 and weights.size >= _FEWEST_WEIGHTS


def product(builder: Builder, x: Value, kernel: np.ndarray) -> str:
    """Returns `x` [..., inputs] times `kernel` [inputs, outputs]."""
    rounded, scales = _rounded(kernel, _LARGEST_WEIGHT, axis=0)
    largest = builder.op("ReduceMax", builder.op("Abs", x), np.array([-1]))
    steps = builder.op("Add", builder.op("Div", largest, _ONE * _LARGEST), _TINY)
    x = builder.op("QuantizeLinear", builder.op("Div", x, steps), _ONE, _ZERO)
    in_steps = builder.op("MatMulIntegerToFloat", x, rounded, _ONE, scales[0], _ZERO, domain=CONTRIB)
    return builder.op("Mul", in_steps, steps)


def rows(builder: Builder, table: np.ndarray, indices: Value) -> str:
    """Returns the rows of `table` at `indices` [..., 1]."""
    rounded, scales = (builder.op("GatherND", part, indices) for part in _rounded(table, _LARGEST, axis=1))
    return builder.op("Mul", builder.cast(rounded, np.float32), scales)


def _rounded(weights: np.ndarray, largest: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(weights).max(axis=axis, keepdims=True) / largest + _TINY
    return np.rint(weights / scales).astype(np.int8), scales
