"""ONNX nodes for each JAX primitive that prediction uses. A rule gets the builder, the equation and its inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from jax.extend.core import JaxprEqn

from glossax.models.onnx import int8
from glossax.models.onnx.builder import Builder, Size, Value

Rule = Callable[..., Value | list[str]]

_BEFORE_FIRST = np.iinfo(np.int64).min


def aval(variable: Any) -> Any:
    """Returns the variable's shape and dtype."""
    return variable.aval


def _shape(eqn: JaxprEqn, operand: int = 0) -> tuple[Size, ...]:
    return aval(eqn.invars[operand]).shape


def _result(eqn: JaxprEqn) -> Any:
    return aval(eqn.outvars[0])


def _same(kind: str, **attributes: Any) -> Rule:
    return lambda b, eqn, *inputs: b.op(kind, *inputs, **attributes)


def _convert(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    return x if aval(eqn.invars[0]).dtype == _result(eqn).dtype else b.cast(x, _result(eqn).dtype)


def _power(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    exponent = eqn.params["y"]
    return b.op("Mul", *[x] * 2) if exponent == 2 else b.op("Pow", x, np.array(exponent, _result(eqn).dtype))


def _select(b: Builder, eqn: JaxprEqn, which: Value, if_false: Value, if_true: Value) -> Value:
    return b.op("Where", which, if_true, if_false)


# These broadcast their inputs as NumPy does.
ELEMENTWISE: dict[str, Rule] = {
    **{name: _same(name.title()) for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "pow")},
    **{name: _same(name.title()) for name in ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "floor")},
    **{name: _same(name.title()) for name in ("and", "or", "not")},
    "eq": _same("Equal"),
    "lt": _same("Less"),
    "le": _same("LessOrEqual"),
    "gt": _same("Greater"),
    "ge": _same("GreaterOrEqual"),
    "ne": lambda b, eqn, x, y: b.op("Not", b.op("Equal", x, y)),
    "rem": _same("Mod", fmod=1),
    "logistic": _same("Sigmoid"),
    "rsqrt": lambda b, eqn, x: b.op("Reciprocal", b.op("Sqrt", x)),
    "square": lambda b, eqn, x: b.op("Mul", x, x),
    "integer_pow": _power,
    "is_finite": lambda b, eqn, x: b.op("Less", b.op("Abs", x), np.array(np.inf, np.float32)),
    "select_n": _select,
    "convert_element_type": _convert,
    "stop_gradient": lambda b, eqn, x: x,
    "copy": lambda b, eqn, x: x,
}


def _reshape(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    return b.reshape(b.transpose(x, eqn.params["dimensions"] or ()), _result(eqn).shape)


def _stack(b: Builder, eqn: JaxprEqn, *parts: Value) -> Value:
    axis = eqn.params["axis"]
    return b.op("Concat", *(b.op("Unsqueeze", part, b.sizes([axis])) for part in parts), axis=axis)


def _split(b: Builder, eqn: JaxprEqn, x: Value) -> list[str]:
    return b.op_with_outputs("Split", len(eqn.outvars), x, b.sizes(eqn.params["sizes"]), axis=eqn.params["axis"])


def _slice(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    rank = len(_shape(eqn))
    vectors = (
        eqn.params["start_indices"],
        eqn.params["limit_indices"],
        range(rank),
        eqn.params["strides"] or [1] * rank,
    )
    return b.op("Slice", x, *map(b.sizes, vectors))


def _window(b: Builder, x: Value, starts: Value, axes: Sequence[int], sizes: Sequence[Size]) -> Value:
    return b.op("Slice", x, starts, b.op("Add", starts, b.sizes([sizes[axis] for axis in axes])), b.sizes(axes))


def _dynamic_slice(b: Builder, eqn: JaxprEqn, x: Value, *starts: Value) -> Value:
    joined = b.op("Concat", *(b.reshape(b.cast(start, np.int64), [1]) for start in starts), axis=0)
    return _window(b, x, joined, range(len(starts)), eqn.params["slice_sizes"])


def _reverse(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    axes = eqn.params["dimensions"]
    back = np.full(len(axes), -1)
    return b.op("Slice", x, back, np.full(len(axes), _BEFORE_FIRST), b.sizes(axes), back)


def _pad(b: Builder, eqn: JaxprEqn, x: Value, filler: Value) -> Value:
    before, after, between = zip(*eqn.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError("padding between elements")
    return b.op("Pad", x, b.sizes([*before, *after]), filler)


def _number(b: Builder, size: Size) -> Value:
    return b.reshape(b.sizes([size]), [])


def _counting(b: Builder, shape: Sequence[Size], axis: int) -> Value:
    """Returns an array of this shape in which each element is its index along `axis`."""
    indices = b.op("Range", np.array(0), _number(b, shape[axis]), np.array(1))
    along = b.reshape(indices, [size if other == axis else 1 for other, size in enumerate(shape)])
    return b.op("Expand", along, b.sizes(shape))


def _iota(b: Builder, eqn: JaxprEqn) -> Value:
    return b.cast(_counting(b, _result(eqn).shape, eqn.params["dimension"]), _result(eqn).dtype)


def _reduce(kind: str) -> Rule:
    return lambda b, eqn, x: b.op(kind, x, b.sizes(eqn.params["axes"]), keepdims=0, noop_with_empty_axes=1)


def _argmax(b: Builder, eqn: JaxprEqn, x: Value) -> Value:
    return b.cast(b.op("ArgMax", x, axis=eqn.params["axes"][0], keepdims=0), _result(eqn).dtype)


def _product(b: Builder, eqn: JaxprEqn, left: Value, right: Value) -> Value:
    (left_summed, right_summed), (left_batch, right_batch) = eqn.params["dimension_numbers"]
    left_shape, right_shape = _shape(eqn, 0), _shape(eqn, 1)
    left_free = [axis for axis in range(len(left_shape)) if axis not in (*left_summed, *left_batch)]
    right_free = [axis for axis in range(len(right_shape)) if axis not in (*right_summed, *right_batch)]
    left = b.transpose(left, [*left_batch, *left_free, *left_summed])
    right = b.transpose(right, [*right_batch, *right_summed, *right_free])

    if len(left_summed) == len(right_free) == 1 and (len(left_free) == 1 or not left_batch):
        if int8.applies(b, right):
            return int8.product(b, left, cast(np.ndarray, right))
        return b.op("MatMul", left, right)
    batch = [left_shape[axis] for axis in left_batch]
    summed = math.prod(left_shape[axis] for axis in left_summed)
    matrices = b.reshape(left, [*batch, -1, summed]), b.reshape(right, [*batch, summed, -1])
    return b.reshape(b.op("MatMul", *matrices), _result(eqn).shape)


def _gather(b: Builder, eqn: JaxprEqn, x: Value, indices: Value) -> Value:
    """Handles one window, and lookups that take each axis either whole or at one index."""
    numbers, sizes = eqn.params["dimension_numbers"], eqn.params["slice_sizes"]
    shape, lookups, result = _shape(eqn), _shape(eqn, 1)[:-1], _result(eqn).shape
    indices = b.cast(indices, np.int64)
    if not lookups:
        return b.reshape(_window(b, x, indices, numbers.start_index_map, sizes), result)

    indexed = [*numbers.operand_batching_dims, *numbers.start_index_map]
    whole = [axis for axis in range(len(shape)) if axis not in indexed]
    if any(sizes[axis] != 1 for axis in indexed) or any(sizes[axis] != shape[axis] for axis in whole):
        raise NotImplementedError("a lookup of slices")
    if numbers.start_indices_batching_dims:
        places = [_counting(b, [*lookups, 1], axis) for axis in numbers.start_indices_batching_dims]
        indices = b.op("Concat", *places, indices, axis=-1)
    if int8.applies(b, x) and indexed == [0]:
        found = int8.rows(b, cast(np.ndarray, x), indices)
    else:
        found = b.op("GatherND", b.transpose(x, [*indexed, *whole]), indices)

    order = [*(axis for axis in range(len(result)) if axis not in numbers.offset_dims), *numbers.offset_dims]
    return b.transpose(b.reshape(found, [result[axis] for axis in order]), np.argsort(order).tolist())


OTHERS: dict[str, Rule] = {
    "reshape": _reshape,
    "squeeze": lambda b, eqn, x: b.reshape(x, _result(eqn).shape),
    "transpose": lambda b, eqn, x: b.transpose(x, eqn.params["permutation"]),
    "concatenate": lambda b, eqn, *parts: b.op("Concat", *parts, axis=eqn.params["dimension"]),
    "stack": _stack,
    "split": _split,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "rev": _reverse,
    "pad": _pad,
    "iota": _iota,
    "dim_as_value": lambda b, eqn: b.cast(_number(b, eqn.params["dim"]), _result(eqn).dtype),
    "reduce_sum": _reduce("ReduceSum"),
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "argmax": _argmax,
    "dot_general": _product,
    "gather": _gather,
}
