"""A stored model that was fitted with group_by. It answers for each row with the weights of that row's group."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import Applied, Form, RowForm
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.profile import Noise
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.worker.served import ServedPredictor
from pgkeras.worker.data.json_rows import RowReader
from pgkeras.worker.model.grouped import ALL_ROWS, Dispatcher, GroupedNetwork, in_row_order
from pgkeras.worker.model.numpy_graph import NumpyGraph
from pgkeras.worker.model.served import ServedModel

if TYPE_CHECKING:
    from pgkeras.worker.metrics.tally import ScoredNetwork

_MOST_LOADED_GRAPHS = 1000
_GRAPH_BYTES = 16 * 1024


class ServedGroups(ServedPredictor):
    """The weights are those of all the rows, and then each group's. One network at a time is the current one."""

    def __init__(self, architecture: Architecture, encoding: Encoding, recipe: Recipe, with_keras: bool) -> None:
        super().__init__(architecture, encoding, recipe, with_keras)
        self._size = self.weight_bytes // 4
        self.weight_bytes *= 1 + len(encoding.groups)
        self._dispatcher = Dispatcher(encoding)
        self._keys = RowReader(self._vectorizer.features[: len(encoding.group_keys)])
        self._current: int | None = None
        self._has_new_groups = False
        self._graph_of = functools.lru_cache(_MOST_LOADED_GRAPHS)(self._loaded_graph)

    @property
    def memory_bytes(self) -> int:
        graphs = min(_MOST_LOADED_GRAPHS, len(self._encoding.groups))
        return super().memory_bytes + (graphs * _GRAPH_BYTES if self._dense else self.weight_bytes)

    @property
    def weights(self) -> np.ndarray:
        start = (self._current or ALL_ROWS) * self._size
        return super().weights[start : start + self._size]

    def keep_weights(self, start: int, part: Payload) -> None:
        ServedModel.keep_weights(self, start, part)

    def predict_row(self, row: Payload, form: RowForm) -> bytes:
        self._use_group_of(row)
        return super().predict_row(row, form)

    def predict_buffer(self, buffer: Payload, form: Form) -> Applied:
        self._has_new_groups = False
        applied = super().predict_buffer(buffer, form)
        return replace(applied, has_new_groups=self._has_new_groups)

    def explain_row(self, row: Payload, references: str, weights: list[float], label: int | None) -> bytes:
        self._use_group_of(row)
        return super().explain_row(row, references, weights, label)

    def predict_noise(self, row: Payload, noise: Noise, features: list[int]) -> bytes:
        """Return the numbers of any model, and then the number of the row's network."""
        number = self._use_group_of(row)
        return super().predict_noise(row, noise, features) + np.float64(number).tobytes()

    def _outputs(self, inputs: list[np.ndarray], row_by_row: bool = False) -> list[np.ndarray]:
        """Run the current network, unless the inputs end with the rows' keys."""
        if len(inputs) == self._vectorizer.input_count:
            (output,) = super()._outputs(inputs, row_by_row)
            return [self._dispatcher.shared_output(self._current or ALL_ROWS, output)]
        places, outputs = [], []
        for number, rows, own_inputs in self._dispatcher.split(inputs):
            self._use(number)
            self._has_new_groups |= number == ALL_ROWS
            places.append(rows)
            outputs += self._outputs(own_inputs, row_by_row)
        return [in_row_order(places, outputs)]

    def _scored(self, for_ranking: bool) -> ScoredNetwork:
        return GroupedNetwork(self._dispatcher, functools.partial(self._scored_of, for_ranking))

    def _scored_of(self, for_ranking: bool, number: int) -> ScoredNetwork:
        self._use(number)
        return super()._scored(for_ranking)

    def _use_group_of(self, row: Payload) -> int:
        number = self._dispatcher.number_of(self._keys.read(row))
        self._use(number)
        return number

    def _use(self, number: int) -> None:
        if number != self._current:
            self._current = number
            if self._dense:
                self._dense = self._graph_of(number)
            else:
                self._network.weights.write(0, self.weights.view(np.uint8).data)

    def _loaded_graph(self, number: int) -> NumpyGraph:
        assert self._dense is not None and number == self._current
        graph = copy.copy(self._dense)
        graph.load(self.weights)
        return graph
