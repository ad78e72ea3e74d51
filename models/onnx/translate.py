"""Translates a JAX function to ONNX, primitive by primitive, so that no network is written twice."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from jax.extend.core import JaxprEqn, Literal

from glossax.models.arrays import Array, Batch, Params
from glossax.models.layers.activations import exact_gelu
from glossax.models.onnx import primitives
from glossax.models.onnx.builder import Builder, Port, Size, Value, Weights
from glossax.models.onnx.primitives import aval
from glossax.text.packing import Arrays

# Primitives that only call another function, and the parameter that holds it.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class _Tensor(NamedTuple):
    """A broadcast is put off until an operation needs it, so `shape` may have 1 where JAX has a larger size."""

    value: Value
    shape: tuple[Size, ...]


def to_onnx(
    function: Callable[[Params, Batch], dict[str, Array]],
    params: Params,
    example: Arrays,
    weights: Weights,
    quantizes: bool,
) -> onnx.ModelProto:
    """Returns the graph of `function` for batches like `example`, with any number of rows and any length.

    Raises NotImplementedError if the function uses something that has no translation.
    """
    free = jax.export.symbolic_shape("rows, length" if "segments" in example else "rows")
    inputs = [
        Port(name, jax.dtypes.canonicalize_dtype(array.dtype), (*free, *array.shape[len(free) :]))
        for name, array in sorted(example.items())
    ]
    batch = {name: jax.ShapeDtypeStruct(shape, dtype) for name, dtype, shape in inputs}
    traced, results = jax.make_jaxpr(function, return_shape=True)(params, batch)

    builder = Builder(quantizes)
    builder.declare(inputs)
    arguments = [*map(_constant, jax.tree.leaves(params)), *(_Tensor(name, tuple(shape)) for name, _, shape in inputs)]
    outputs = {
        Port(f"output.{name}", own.dtype, own.shape): _expanded(builder, tensor, own.shape)
        for (name, own), tensor in zip(sorted(results.items()), _call(builder, traced, arguments), strict=True)
    }
    return builder.model(inputs, outputs, weights)


def _constant(value: Any, dtype: Any = None) -> _Tensor:
    array = np.asarray(value)
    return _Tensor(array.astype(dtype or jax.dtypes.canonicalize_dtype(array.dtype), copy=False), array.shape)


def _expanded(builder: Builder, tensor: _Tensor, shape: Sequence[Size]) -> Value:
    return tensor.value if tensor.shape == tuple(shape) else builder.op("Expand", tensor.value, builder.sizes(shape))


def _call(builder: Builder, closed: Any, arguments: Sequence[_Tensor]) -> list[_Tensor]:
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_constant, closed.consts), *arguments], strict=True))

    def read(variable: Any) -> _Tensor:
        return _constant(variable.val, aval(variable).dtype) if isinstance(variable, Literal) else known[variable]

    used = {id(variable) for own in (jaxpr.outvars, *(eqn.invars for eqn in jaxpr.eqns)) for variable in own}
    for eqn in jaxpr.eqns:
        inputs = list(map(read, eqn.invars))
        if eqn.primitive.name == "scan":
            known |= _scan(builder, eqn, inputs, used)
        else:
            known.update(zip(eqn.outvars, _apply(builder, eqn, inputs), strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(builder: Builder, eqn: JaxprEqn, inputs: Sequence[_Tensor]) -> list[_Tensor]:
    name = eqn.primitive.name
    if name == "jit" and eqn.params["name"] == exact_gelu.__name__:
        return [_Tensor(builder.op("Gelu", inputs[0].value), inputs[0].shape)]
    if name == "jit" and eqn.params["name"] == jax.nn.leaky_relu.__name__:  # ONNX Runtime's Where is slow
        return [_Tensor(builder.op("PRelu", inputs[0].value, inputs[1].value), inputs[0].shape)]
    if name in _CALLS:
        return _call(builder, eqn.params[_CALLS[name]], inputs)
    if name == "broadcast_in_dim":
        placed = dict(zip(eqn.params["broadcast_dimensions"], inputs[0].shape, strict=True))
        shape = tuple(placed.get(axis, 1) for axis in range(len(eqn.params["shape"])))
        return [inputs[0] if shape == inputs[0].shape else _Tensor(builder.reshape(inputs[0].value, shape), shape)]
    if name in primitives.ELEMENTWISE:
        by_axis = zip(*(tensor.shape for tensor in inputs if tensor.shape), strict=True)
        shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in by_axis)
        value: Any = primitives.ELEMENTWISE[name](builder, eqn, *(tensor.value for tensor in inputs))
        return [_Tensor(value, shape)]
    if name not in primitives.OTHERS:
        raise NotImplementedError(f"the JAX primitive {name}")
    whole = (_expanded(builder, own, aval(variable).shape) for own, variable in zip(inputs, eqn.invars, strict=True))
    value = primitives.OTHERS[name](builder, eqn, *whole)
    values = value if isinstance(value, list) else [value]
    return [_Tensor(own, aval(variable).shape) for own, variable in zip(values, eqn.outvars, strict=True)]


def _scan(builder: Builder, eqn: JaxprEqn, inputs: Sequence[_Tensor], used: set[int]) -> dict[Any, _Tensor]:
    """The inputs are constants, states and sequences, and the outputs are states and sequences."""
    step = eqn.params["jaxpr"]
    inner_inputs, inner_outputs = step.jaxpr.invars, step.jaxpr.outvars

    def count_sequences(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(aval(one).ndim > aval(other).ndim for one, other in zip(outer, inner, strict=True))

    def port(variable: Any) -> Port:
        return Port(builder.new_name(), aval(variable).dtype, aval(variable).shape)

    sequences = count_sequences(eqn.invars, inner_inputs)
    states = len(eqn.outvars) - count_sequences(eqn.outvars, inner_outputs)
    constants = len(inputs) - states - sequences
    kept = [index for index, variable in enumerate(eqn.outvars) if index < states or id(variable) in used]

    body = Builder(builder.quantizes, builder)
    ports = list(map(port, inner_inputs[constants:]))
    results = _call(body, step, [*inputs[:constants], *(_Tensor(name, tuple(shape)) for name, _, shape in ports)])
    outputs = {port(inner_outputs[i]): _expanded(body, results[i], aval(inner_outputs[i]).shape) for i in kept}

    given = zip(inputs[constants:], eqn.invars[constants:], strict=True)
    direction = int(eqn.params["reverse"])
    names = builder.op_with_outputs(
        "Scan",
        len(kept),
        *(_expanded(builder, tensor, aval(variable).shape) for tensor, variable in given),
        body=body.graph(ports, outputs),
        num_scan_inputs=sequences,
        scan_input_directions=[direction] * sequences,
        scan_output_directions=[direction] * (len(kept) - states) or None,
    )
    return {eqn.outvars[i]: _Tensor(name, aval(eqn.outvars[i]).shape) for i, name in zip(kept, names, strict=True)}
