"""Writing the nodes of an ONNX graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper, numpy_helper


class Nodes:
    """A writer of nodes. Each method adds to the graph, and returns the name of its result."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def _floats(self, values: np.ndarray) -> str:
        return self._constant(values.astype(np.float32))

    def _constant(self, values: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(values, f"{self._prefix}constant_{len(self._constants)}"))
        return str(self._constants[-1].name)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"{self._prefix}{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result
