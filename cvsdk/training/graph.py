"""Writing ONNX graphs as if they were plain function calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

OPSET = 17
IR_VERSION = 8
PACKED_FROM = 30_000
"""Smaller layers add little to a file, and are the ones that rounding hurts."""
_ERRORS_ONLY = 3

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = str
"""The name of a value in a graph."""
Shape: TypeAlias = Sequence[int | str]


class Graph:
    """A growing set of nodes, from which any part can be run or saved."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._declared: dict[Tensor, onnx.ValueInfoProto] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._declared[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def named(self, name: str, value: Tensor, dtype: DTypeLike, shape: Shape) -> Tensor:
        """Give `value` a name and a type, so that a model can start or end there."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        return self.input(name, dtype, shape)

    def op(self, kind: str, *inputs: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        """Add an operator. Inputs that are not tensors become constants: float32 or int64, unless they are int8."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Tensor | ArrayLike, **attributes: Any) -> list[Tensor]:
        """Add an operator that has `count` outputs."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def conv(self, x: Tensor, weight: Array, bias: Array | None = None, *, stride: int = 1, groups: int = 1) -> Tensor:
        """A convolution that is padded to keep the size, apart from its stride."""
        parameters = [self.packed(weight)] if bias is None else [self.packed(weight), bias]
        return self.op("Conv", x, *parameters, strides=[stride] * 2, pads=[weight.shape[-1] // 2] * 4, group=groups)

    def packed(self, weight: Array) -> Tensor:
        """A float constant that, if it is large, takes a byte a value in the file. Runtimes unpack it as they load."""
        if weight.size < PACKED_FROM:
            return self._constant(weight)
        steps, step = _in_steps(weight, 127)
        return self.op("Mul", self.op("Cast", steps, to=1), step)

    def integer_linear(self, x: Tensor, weight: Array, bias: Array) -> Tensor:
        """`x @ weight.T + bias`, multiplied in 8 bits, which is several times as fast."""
        # Larger weights would overflow on x86 processors without VNNI, which add pairs of products in 16 bits.
        steps, step = _in_steps(weight, 63)
        levels, level, zero = self.ops("DynamicQuantizeLinear", 3, x)
        product = self.op("Cast", self.op("MatMulInteger", levels, steps.T, zero), to=1)
        return self.op("Add", self.op("Mul", product, self.op("Mul", level, step.ravel())), bias)

    def shrink(self, x: Tensor, factor: int) -> Tensor:
        return self.op("AveragePool", x, kernel_shape=[factor] * 2, strides=[factor] * 2)

    def save(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], metadata: Mapping[str, str] = {}) -> bytes:
        """The model that leads from `inputs` to `outputs`, without the nodes that it does not need."""
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output).difference(inputs):
                nodes.append(node)
                needed.update(node.input)
        graph = helper.make_graph(
            nodes[::-1],
            "cvsdk",
            [self._declared[name] for name in inputs],
            [self._declared.get(name) or onnx.ValueInfoProto(name=name) for name in outputs],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="cvsdk")
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())

    def compile(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Array]]:
        """A function from arrays to arrays. It uses one core, and several threads may call it at once."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.save(inputs, outputs), options, ["CPUExecutionProvider"])
        return lambda *arrays: session.run(None, dict(zip(inputs, arrays, strict=True)))

    def _constant(self, value: ArrayLike) -> Tensor:
        array = np.asarray(value)
        if array.dtype != np.int8:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return str(self._constants[-1].name)


def _in_steps(weight: Array, limit: int) -> tuple[Array, Array]:
    """Whole numbers up to `limit`, and for each row the step that they count."""
    step = np.abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True) / limit + 1e-30
    return np.rint(weight / step).astype(np.int8), step
