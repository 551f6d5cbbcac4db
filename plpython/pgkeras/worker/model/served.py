"""The stored models that a worker has loaded, whatever their tasks."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod

import numpy as np

from pgkeras import requests
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec import serialiser
from pgkeras.spec.messages.serving import Applied, Form, RowForm, RowLayout, Shuffles
from pgkeras.spec.profile import Noise
from pgkeras.worker.data.buffers import Pass

_MAX_BYTES = 512 * 1024**2


class ServedModel(ABC):
    """A model gets its weights in parts, and then answers the requests that its task has."""

    def __init__(self, weight_bytes: int) -> None:
        self.weight_bytes = weight_bytes
        self._received = 0
        self._flat = bytearray()

    @property
    @abstractmethod
    def memory_bytes(self) -> int:
        """Estimate the memory that the loaded model takes."""

    @property
    def weights(self) -> np.ndarray:
        return np.frombuffer(self._flat, np.float32)

    def add_weights(self, part: Payload) -> None:
        if self._received + len(part) > self.weight_bytes or len(part) % 4:
            raise serialiser.wrong_weight_size(self.weight_bytes, "more")
        self.keep_weights(self._received, part)
        self._received += len(part)

    def keep_weights(self, start: int, part: Payload) -> None:
        self._flat += part

    def complete(self) -> None:
        if self._received != self.weight_bytes:
            raise serialiser.wrong_weight_size(self.weight_bytes, self._received)
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Get ready to answer, now that all the weights have come."""

    @abstractmethod
    def predict_buffer(self, buffer: Payload, form: Form) -> Applied: ...

    def predict_row(self, row: Payload, form: RowForm) -> bytes:
        raise _not_for_rows()

    def explain_row(self, row: Payload, references: str, weights: list[float], label: int | None) -> bytes:
        raise _not_for_rows()

    def predict_noise(self, row: Payload, noise: Noise, features: list[int]) -> bytes:
        raise _not_for_rows()

    def scoring_pass(self, layout: RowLayout) -> Pass:
        raise _not_for_rows()

    def importance_pass(self, shuffles: Shuffles) -> Pass:
        raise _not_for_rows()


class ServedModels:
    """The models that a worker has, by name. The least recently used make room for a new one."""

    def __init__(self) -> None:
        self.loading: ServedModel | None = None
        self._models: dict[str, ServedModel] = {}

    def find(self, name: str) -> ServedModel | None:
        model = self._models.pop(name, None)
        if model is not None:
            self._models[name] = model
        return model

    def make_room(self) -> None:
        self.loading = None
        taken = sum(model.memory_bytes for model in self._models.values())
        if taken > _MAX_BYTES:
            while taken > _MAX_BYTES:
                taken -= self._models.pop(next(iter(self._models))).memory_bytes
            gc.collect()

    def take_loading(self) -> ServedModel:
        """Remove and return the model being loaded. The caller puts it back, so a failed load cannot be finished."""
        model, self.loading = self.loading, None
        assert model is not None
        return model

    def add(self, name: str, model: ServedModel) -> None:
        model.complete()
        self._models[name] = model


def _not_for_rows() -> PgKerasError:
    return requests.malformed("The model does not predict from one row.")
