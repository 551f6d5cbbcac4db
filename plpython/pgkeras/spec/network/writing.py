"""Writing an architecture without Keras."""

from __future__ import annotations

from typing import Any

from pgkeras.spec.network.values import Config


class Layers:
    """A writer of a Functional model's JSON. Each method returns the tensor that its layer gives."""

    def __init__(self) -> None:
        self._layers: list[Config] = []
        self._inputs: dict[str, Config] = {}
        self.suffix = ""
        """This suffix is added to the name of every later layer but an input."""

    @property
    def count(self) -> int:
        return len(self._layers)

    def input(self, name: str, *shape: int) -> Config:
        """Return the input of this name, adding it on first use."""
        if name not in self._inputs:
            self._inputs[name] = self._append("keras.layers", "InputLayer", name, [], {"shape": [*shape]})
        return self._inputs[name]

    def add(self, class_name: str, name: str, given: Config | list[Config], **config: Any) -> Config:
        return self._append("keras.layers", class_name, name + self.suffix, [given], config)

    def joined(self, name: str, blocks: list[Config]) -> Config:
        return self.add("Concatenate", name, blocks, axis=-1) if len(blocks) > 1 else blocks[0]

    def output(self, first: Config, number: int) -> Config:
        """Return output `number` of the layer whose first output is `first`."""
        return {**first, "config": {"keras_history": [*first["config"]["keras_history"][:2], number]}}

    def einsum(self, name: str, given: Config, equation: str, shape: list[int], start: Config, **more: Any) -> Config:
        config = {"equation": equation, "output_shape": shape, "activation": "linear", **more}
        return self.add("EinsumDense", name, given, kernel_initializer=start, **config)

    def operation(self, class_name: str, name: str, given: Config, *constants: list[Any], **config: Any) -> Config:
        arrays = [{"class_name": "__numpy__", "config": {"value": each, "dtype": "float32"}} for each in constants]
        return self._append("keras.src.ops.numpy", class_name, name + self.suffix, [given, *arrays], config)

    def model(self, output: Config, name: str = "ensemble") -> Config:
        inputs = [[each, 0, 0] for each in self._inputs]
        ends = {"input_layers": inputs, "output_layers": [output["config"]["keras_history"]]}
        config = {"name": name, "layers": self._layers, **ends}
        return {"class_name": "Functional", "config": config, "keras_version": "3"}

    def _append(self, module: str, class_name: str, name: str, arguments: list[Any], config: Config) -> Config:
        calls = [{"args": arguments}] if arguments else []
        layer = {"module": module, "class_name": class_name, "name": name, "inbound_nodes": calls}
        self._layers.append({**layer, "config": {"name": name, **config}})
        return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}}
