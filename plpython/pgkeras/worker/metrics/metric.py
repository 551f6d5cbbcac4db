"""A metric that a recipe names, kept as a state that adds up across shards."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.spec.calls import Call
from pgkeras.worker.metrics.forms import Form


class Metric(ABC):
    """A metric of one output. For classes it is given probabilities, so `from_logits` is left to the caller."""

    def __init__(self, call: Call, resolved_name: str, units: int) -> None:
        self.call = call
        self.form = Form(resolved_name, call)
        self._units = units

    def add_classes(self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> None:
        self.add(*self.form.of_classes(labels, probabilities, self._units), weights)

    def add_label_sets(
        self, truth: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray, weights: np.ndarray
    ) -> None:
        self.add(*self.form.of_label_sets(truth, probabilities, chosen), weights)

    @abstractmethod
    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> None: ...

    @abstractmethod
    def state(self) -> list[Any]: ...

    @abstractmethod
    def value_of(self, states: Sequence[list[Any]]) -> float:
        """Return the metric's value over all the rows that went into these states."""
