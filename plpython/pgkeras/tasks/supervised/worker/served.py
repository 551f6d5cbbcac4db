"""A stored model that predicts from one row, loaded to predict, explain or evaluate."""

from __future__ import annotations

import functools
import math
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import orjson

from pgkeras import requests
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.networks.ensemble import settings_of
from pgkeras.protocol import Payload
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import (
    Applied,
    Form,
    LabelProbability,
    Question,
    RowForm,
    RowLayout,
    Shuffles,
    TableForm,
)
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.profile import Noise
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import runtime
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.data.json_rows import RowReader
from pgkeras.worker.data.vectorizer import FlatRows, Vectorizer
from pgkeras.worker.model import answers
from pgkeras.worker.model.numpy_graph import for_rows
from pgkeras.worker.model.numpy_layers import NeedsKerasError
from pgkeras.worker.model.served import ServedModel
from pgkeras.worker.model.shapley import shapley_values
from pgkeras.worker.profile.noise import noise_of
from pgkeras.worker.profile.references import read_references, read_weights

if TYPE_CHECKING:
    from pgkeras.worker.metrics.importance import ImportancePass
    from pgkeras.worker.metrics.scoring import ScoringPass
    from pgkeras.worker.metrics.tally import ScoredNetwork
    from pgkeras.worker.model.network import Network

# A loaded model takes this much memory besides its weights.
_NUMPY_BYTES = 256 * 1024
_KERAS_BYTES = 8 * 1024**2
_BYTES_PER_CHARACTER = 20
"""A loaded encoding takes about this much memory for each character of its JSON."""


class ServedPredictor(ServedModel):
    """A loaded model.

    A plain dense network runs on numpy, so a connection that only applies it never loads TensorFlow.
    """

    def __init__(self, architecture: Architecture, encoding: Encoding, recipe: Recipe, with_keras: bool) -> None:
        self._architecture = architecture
        self._encoding = encoding
        self._recipe = recipe
        self._vectorizer = Vectorizer(encoding)
        self._rows = RowReader(self._vectorizer.features)
        self._buffers = BufferReader(self._encoding, "records", with_targets=False)
        self._dense = None if with_keras else for_rows(architecture)
        self._ensemble = settings_of(architecture)
        self._keras_bytes = 0
        super().__init__(4 * self._dense.weight_count if self._dense else self._network.weights.size)

    @property
    def memory_bytes(self) -> int:
        """Estimate the memory that the loaded model takes."""
        numpy_bytes = self.weight_bytes + _NUMPY_BYTES if self._dense else 0
        return self._encoding_bytes + numpy_bytes + self._keras_bytes

    def keep_weights(self, start: int, part: Payload) -> None:
        if self._dense:
            super().keep_weights(start, part)
        else:
            self._network.weights.write(start, part)

    def prepare(self) -> None:
        if self._dense:
            self._dense.load(self.weights)
            widths = [[*map(math.prod, each.input_shapes)] for each in (self._dense, self._encoding)]
            sizes = self._ensemble
            if widths[0] != widths[1] or (sizes and sizes != sizes.for_encoding(self._encoding)):
                raise serialiser.damaged("Its features do not fit its architecture.")
            answers.check_outputs(self._encoding.targets, [self._dense.output_shape])

    def predict_row(self, row: Payload, form: RowForm) -> bytes:
        """Return one row's prediction as float64 bytes."""
        numbers = self._predict(self._vectorizer.inputs_of_row(self._rows.read(row)), form)
        return (answers.without_padding(numbers) if self._encoding.targets[0].follows else numbers).tobytes()

    def predict_buffer(self, buffer: Payload, form: Form) -> Applied:
        """Return a buffer's predictions as the text of a SQL array, with NULL for NaN."""
        if isinstance(form, Question):
            raise requests.malformed("The model is not a forecaster.")
        numbers = self._predict(self._vectorizer.inputs(self._buffers.read(buffer)), form).ravel()
        return Applied(found=True, payload=b"{%b}" % orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1])

    def explain_row(self, row: Payload, references: str, weights: list[float], label: int | None) -> bytes:
        inputs = self._vectorizer.inputs_of_row(self._rows.read(row))
        (values,) = self._predict(inputs, "probabilities")
        if label is None:
            label = int(self._vectorizer.targets[0].chosen(values[None])[0]) if self._encoding.targets[0].texts else 0
        flat = self._flat_rows
        if sum(each.size for each in inputs) > flat.width:
            raise PgKerasError(LIMIT_EXCEEDED, "a sequence that is longer than any in training cannot be explained")

        def answer(rows: np.ndarray) -> np.ndarray:
            return self._predict(flat.split(rows), "probabilities")[:, label]

        starts = read_references(references, flat.width)
        baseline, shares = shapley_values(
            answer, flat.join(inputs)[0], starts, read_weights(weights, len(starts)), flat.owners, values[label]
        )
        return bytes(np.r_[label, baseline, values[label], shares])

    def predict_noise(self, row: Payload, noise: Noise, features: list[int]) -> bytes:
        entries = self._rows.read(row)
        if not all(0 <= place < len(entries) and isinstance(entries[place], (int, float)) for place in features):
            raise serialiser.damaged("Its trends do not fit its features.")
        inputs = self._vectorizer.inputs_of_row(entries)
        outputs = self._outputs(inputs)
        prediction = answers.in_form("probabilities", self._vectorizer.targets, outputs)
        size = noise_of(noise, self._flat_rows.join([*self._flat_rows.cropped(inputs), *outputs]))
        return bytes(np.r_[prediction[0], size, [entries[place] for place in features]])

    def scoring_pass(self, layout: RowLayout) -> ScoringPass:
        from pgkeras.worker.metrics.scoring import ScoringPass

        target = self._encoding.targets[0]
        network = self._scored(for_ranking=target.IS_CLASS and target.width == 2)  # Two classes have an AUC.
        return ScoringPass(network, self._recipe, Decoder(self._encoding, layout), detailed=True)

    def importance_pass(self, shuffles: Shuffles) -> ImportancePass:
        from pgkeras.worker.metrics.importance import ImportancePass

        return ImportancePass(self._scored(for_ranking=False), self._recipe, self._encoding, shuffles)

    def _predict(self, inputs: list[np.ndarray], form: TableForm) -> np.ndarray:
        # madlib_roc ranks rows. The joins with related tables give rows in any order, which must not change a score.
        row_by_row = isinstance(form, LabelProbability) or self._encoding.related is not None
        outputs = self._outputs(inputs, row_by_row)
        return answers.in_form(form, self._vectorizer.targets, outputs)

    def _outputs(self, inputs: list[np.ndarray], row_by_row: bool = False) -> list[np.ndarray]:
        if not self._dense:
            return self._network.predict(inputs)
        return [(self._dense.row_by_row() if row_by_row else self._dense)(*inputs)]

    @functools.cached_property
    def _network(self) -> Network:
        runtime.require_keras()
        from pgkeras.worker.model.network import Network

        network = Network(self._architecture, self._encoding, seed=0)
        self._keras_bytes = network.weights.size + _KERAS_BYTES
        return network

    def _scored(self, for_ranking: bool) -> ScoredNetwork:
        """Return the network with its loss. That is chosen anew each time, since a custom function may have come."""
        from pgkeras.worker.model.numpy_network import NumpyNetwork

        if self._dense:
            graph = self._dense.row_by_row() if for_ranking else self._dense
            with suppress(NeedsKerasError):
                return NumpyNetwork(graph, self._architecture, self._encoding, self._recipe)
            self._network.weights.write(0, self.weights.view(np.uint8).data)
        return self._network

    @functools.cached_property
    def _encoding_bytes(self) -> int:
        return _BYTES_PER_CHARACTER * len(serialiser.to_json(self._encoding))

    @functools.cached_property
    def _flat_rows(self) -> FlatRows:
        return FlatRows(self._encoding)
