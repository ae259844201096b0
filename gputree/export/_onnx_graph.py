"""Building an ONNX graph, one operator at a time."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from gputree._extras import import_extra

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSETS = {"": 21, "ai.onnx.ml": 5}


class Graph:
    """Operators in order, with their values named for them."""

    def __init__(self, input_type: np.dtype) -> None:
        self.input_type = input_type
        self._onnx = import_extra("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []

    def apply(
        self, operator: str, *inputs: str | np.ndarray, n_unused: int = 0, **attributes: Any
    ) -> str:
        """The name of an operator's first result. It has ``n_unused`` more."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        result = f"{operator.lower()}_{len(self._nodes)}"
        arrays = {k: attributes.pop(k) for k, v in [*attributes.items()] if np.ndim(v)}
        unused = [f"{result}_{i}" for i in range(n_unused)]
        node = self._onnx.helper.make_node(operator, names, [result, *unused], **attributes)
        for name, array in arrays.items():
            # make_node would check the type of each of millions of integers.
            attribute = node.attribute.add(name=name)
            if array.dtype in (np.float64, np.uint8):
                attribute.type = attribute.TENSOR
                attribute.t.CopyFrom(self._onnx.numpy_helper.from_array(array))
            else:
                attribute.type = attribute.INTS
                attribute.ints.extend(array.astype(np.int64).tolist())
        self._nodes.append(node)
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=self._tensor_type(dtype))

    def _tensor_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _declare(self, name: str, dtype: Any, *widths: int) -> Any:
        kind = self._tensor_type(dtype)
        return self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *widths])

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._declare(name, dtype, *widths))

    def finish(self, name: str, n_features: int, facts: dict[str, Any]) -> "ModelProto":
        helper = self._onnx.helper
        inputs = [self._declare("X", self.input_type, n_features)]
        exported = helper.make_model_gen_version(
            helper.make_graph(self._nodes, name, inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="gputree",
        )
        helper.set_model_props(exported, {k: json.dumps(v, default=str) for k, v in facts.items()})
        return exported
