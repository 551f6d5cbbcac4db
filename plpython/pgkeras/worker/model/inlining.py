"""Calling a model's layers again on new tensors, so that those of its nested models form one graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import keras

from pgkeras.spec.network import allowed
from pgkeras.worker import keras_private
from pgkeras.worker.files.compatibility import class_named_by

_OPERATIONS = {name.lower() for names in allowed.OPERATIONS.values() for name in names}


class Inliner(ABC):
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._seen: set[int] = set()

    @abstractmethod
    def call(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        """Call a layer, a model or an operation in the new graph."""

    def take(self, name: str) -> str:
        """Return the nearest name that no other layer has, and that Keras cannot give to an operation on a mask."""
        while name in self._names or class_named_by(name) in _OPERATIONS:
            name += "_"
        self._names.add(name)
        return name

    def named(self, operation: Any) -> Any:
        if id(operation) not in self._seen:
            operation.name = self.take(operation.name)
            self._seen.add(id(operation))
        return operation

    def call_inner_layers(self, model: Any, tensors: list[Any], training: bool | None = None) -> Any:
        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            if training is not None and keras_private.takes_training(operation):
                kwargs["training"] = training
            return self.call(operation, *args, **kwargs)

        if not isinstance(model, (keras.Sequential, keras.layers.Pipeline)):
            outputs = keras.tree.flatten(keras_private.run_graph(model, tensors, call))
            return outputs if len(outputs) > 1 else outputs[0]
        result = tensors if len(tensors) > 1 else tensors[0]
        for layer in model.layers:
            result = call(layer, result)
        return result
