"""Writes an ONNX graph, with its weights in a file beside it, which ONNX Runtime maps."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor

_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
}
_OPSETS = {"": 23, "com.microsoft": 1}
_PAGE = 4096


class Graph:
    """A value in it is known by its name."""

    def __init__(self, path: Path) -> None:
        self._path, self._data = path.with_name(f"{path.name}.onnx"), path.with_name(f"{path.name}.data")
        self._graph = onnx.GraphProto(name=path.name)

    def input(self, name: str, dtype: torch.dtype = torch.float32) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _TYPES[dtype], None))
        return name

    def nodes(self, op: str, *inputs: Any, outputs: int, **attributes: Any) -> list[str]:
        """An input is a value, or a constant in any form that torch takes."""
        domain, _, op = op.rpartition(".")
        given = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        made = [f"{op}_{len(self._graph.node)}_{index}" for index in range(outputs)]
        self._graph.node.append(helper.make_node(op, given, made, domain=domain, **attributes))
        return made

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.nodes(op, *inputs, outputs=1, **attributes)[0]

    def cast(self, value: str, dtype: torch.dtype) -> str:
        return self.node("Cast", value, to=_TYPES[dtype])

    def save(self, **outputs: str) -> None:
        """The outputs are float32."""
        names = {value: name for name, value in outputs.items()}
        for node in self._graph.node:
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
        self._graph.output.extend(helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in outputs)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        onnx.save(helper.make_model(self._graph, opset_imports=opsets, ir_version=11), self._path)

    def _constant(self, value: Any) -> str:
        tensor: Tensor = torch.as_tensor(value).detach()
        name = f"constant_{len(self._graph.initializer)}"
        proto = self._graph.initializer.add(name=name, dims=tensor.shape, data_type=_TYPES[tensor.dtype])
        data = tensor.contiguous().view(-1).view(torch.uint8).numpy()
        if data.nbytes < _PAGE:
            proto.raw_data = data.tobytes()
            return name
        with self._data.open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE))
            proto.data_location = TensorProto.EXTERNAL
            for key, entry in (
                ("location", self._data.name),
                ("offset", file.tell()),
                ("length", data.nbytes),
            ):
                proto.external_data.add(key=key, value=str(entry))
            file.write(data.data)
        return name
