"""Collects the nodes of an ONNX graph. Sizes may be symbolic, as JAX's shape polymorphism gives them."""

import ast
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

Size = Any  # a number, or a symbolic expression such as `rows*length`
Value = str | np.ndarray  # the name of a tensor in the graph, or a constant

CONTRIB = "com.microsoft"  # the domain of ONNX Runtime's own operators
_OPSETS = {"": 21, CONTRIB: 1}
_IR_VERSION = 10

_LARGEST_INLINE = 4096  # bytes; larger constants go in the file of weights
_ALIGNMENT = 4096  # so that they can be mapped into memory

_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}
_FUNCTIONS = {"mod": "Mod", "max": "Max", "min": "Min"}


class Port(NamedTuple):
    """An input or an output of a graph."""

    name: str
    dtype: np.dtype
    shape: Sequence[Size]


class Weights:
    """The file of large constants that all graphs of a model share. Equal arrays are written once."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._offsets: dict[bytes, int] = {}

    def tensor(self, name: str, array: np.ndarray) -> onnx.TensorProto:
        if array.nbytes <= _LARGEST_INLINE:
            return numpy_helper.from_array(array, name)
        contents = np.ascontiguousarray(array).data
        digest = hashlib.sha256(contents).digest()
        if digest not in self._offsets:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            self._offsets[digest] = self._file.tell()
            self._file.write(contents)
        tensor = onnx.TensorProto(name=name, data_type=element_type(array.dtype), dims=array.shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", self._name), ("offset", self._offsets[digest]), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        return tensor


class Builder:
    def __init__(self, quantizes: bool, outer: "Builder | None" = None) -> None:
        """With an `outer` builder, this one is for the body of a loop, which may read the outer graph's tensors."""
        self.quantizes = quantizes
        self._root: Builder = outer._root if outer else self
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = itertools.count()
        self._constants: dict[str, np.ndarray] = {}
        self._sizes: dict[str, str] = {}

    def new_name(self) -> str:
        return f"t{next(self._root._numbers)}"

    def declare(self, inputs: Sequence[Port]) -> None:
        """Takes each symbolic size from the first input that has it."""
        for name, _, shape in inputs:
            for axis, size in enumerate(shape):
                if not isinstance(size, int) and str(size) not in self._sizes:
                    self._sizes[str(size)] = self.op("Shape", name, start=axis, end=axis + 1)

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        return self.op_with_outputs(kind, 1, *inputs, **attributes)[0]

    def op_with_outputs(self, kind: str, count: int, *inputs: Value, **attributes: Any) -> list[str]:
        outputs = [self.new_name() for _ in range(count)]
        self._nodes.append(helper.make_node(kind, list(map(self._name_of, inputs)), outputs, **attributes))
        return outputs

    def cast(self, value: Value, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def sizes(self, sizes: Sequence[Size]) -> Value:
        """Returns the sizes as one vector."""
        if all(isinstance(size, int | np.integer) for size in sizes):
            return np.array(sizes, np.int64)
        root, key = self._root, ", ".join(map(str, sizes))
        if key not in root._sizes:
            parts = (ast.parse(str(size).replace("^", "**"), mode="eval").body for size in sizes)
            root._sizes[key] = root.op("Concat", *map(root._size, parts), axis=0)
        return root._sizes[key]

    def reshape(self, value: Value, shape: Sequence[Size]) -> str:
        return self.op("Reshape", value, self.sizes(shape), allowzero=1)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        return self.op("Transpose", value, perm=order) if isinstance(value, str) else value.transpose(order)

    def graph(self, inputs: Sequence[Port], outputs: Mapping[Port, Value]) -> onnx.GraphProto:
        """Returns the graph, without the nodes that its outputs do not need."""
        for port, value in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._name_of(value)], [port.name]))
        needed, nodes = {port.name for port in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(_read_by(node))
                nodes.append(node)
        return helper.make_graph(nodes[::-1], self.new_name(), list(map(_info, inputs)), list(map(_info, outputs)))

    def model(self, inputs: Sequence[Port], outputs: Mapping[Port, Value], weights: Weights) -> onnx.ModelProto:
        graph = self.graph(inputs, outputs)
        read = {name for node in graph.node for name in _read_by(node)}
        graph.initializer.extend(weights.tensor(name, array) for name, array in self._constants.items() if name in read)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="glossax")

    def _name_of(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name = self.new_name()
        self._root._constants[name] = np.asarray(value)
        return name

    def _size(self, expression: ast.expr) -> Value:
        """Returns the value [1] of a size, given as JAX prints it."""
        match expression:
            case ast.Constant(number):
                return np.array([number], np.int64)
            case ast.Name(name):
                return self._sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return self.op("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self.op(_ARITHMETIC[type(operator)], self._size(left), self._size(right))
            case ast.Call(ast.Name("floordiv"), [left, right]):
                dividend, divisor = self._size(left), self._size(right)
                return self.op("Div", self.op("Sub", dividend, self.op("Mod", dividend, divisor)), divisor)
            case ast.Call(ast.Name(name), arguments):
                return self.op(_FUNCTIONS[name], *map(self._size, arguments))
        raise NotImplementedError(f"the size {ast.unparse(expression)}")


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _info(port: Port) -> onnx.ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in port.shape]
    return helper.make_tensor_value_info(port.name, element_type(port.dtype), shape)


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read_by(inner)
