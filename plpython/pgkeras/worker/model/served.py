"""A stored model, loaded to predict or to evaluate."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import orjson

from pgkeras.errors import unusable_output
from pgkeras.protocol import Header, Payload
from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import runtime
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.encoder import Encoder
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.data.json_rows import RowReader
from pgkeras.worker.model import answers
from pgkeras.worker.model.dense import DenseNetwork

if TYPE_CHECKING:
    from pgkeras.worker.service import Pass


class ServedModel:
    """A plain dense network runs on numpy, so that a connection which only predicts never loads TensorFlow."""

    def __init__(self, architecture: Architecture, encoding: Header, recipe: Header, with_keras: bool) -> None:
        self._encoding = records.load(Encoding, encoding)
        self._recipe = records.load(Recipe, recipe)
        self._encoder = Encoder(self._encoding)
        self._rows = RowReader(self._encoder.features)
        self._buffers = BufferReader(self._encoding, "records", with_targets=False)
        self._received = 0
        self._dense = None if with_keras else DenseNetwork.of(architecture)
        if self._dense:
            self.weight_bytes = 4 * self._dense.weight_count
            self._flat = bytearray()
        else:
            runtime.require_keras()
            from pgkeras.worker.model.network import Network

            self._network = Network(architecture, self._encoding, seed=0)
            self.weight_bytes = self._network.weights.size

    def add_weights(self, part: Payload) -> None:
        if self._received + len(part) > self.weight_bytes or len(part) % 4:
            raise records.wrong_weight_size(self.weight_bytes, "more")
        if self._dense:
            self._flat += part
        else:
            self._network.weights.write(self._received, part)
        self._received += len(part)

    def complete(self) -> None:
        if self._received != self.weight_bytes:
            raise records.wrong_weight_size(self.weight_bytes, str(self._received))
        if self._dense:
            self._dense.load(np.frombuffer(self._flat, np.float32))
            if len(self._encoding.input_shapes) > 1 or np.prod(self._dense.input_shape) != self._encoding.width:
                raise records.damaged("Its features do not fit its architecture.")
            output = self._dense(np.zeros((1, *self._dense.input_shape), np.float32))
            answers.check_outputs(self._encoding.targets, [output.shape[1:]])

    def predict_row(self, row: Payload, form: str) -> np.ndarray:
        return self._predict(self._encoder.inputs_of_row(self._rows.read(row)), form)

    def predict_buffer(self, buffer: Payload, form: str) -> bytes:
        """As SQL spells an array, with NULL for NaN."""
        numbers = self._predict(self._encoder.inputs(self._buffers.read(buffer)), form).ravel()
        return b"{%b}" % orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]

    def evaluation(self, layout: str, shuffles: Header | None) -> Pass:
        from pgkeras.worker.metrics.importance import ImportancePass
        from pgkeras.worker.train.passes import ScoringPass

        if shuffles:
            return ImportancePass(self._network, self._recipe, self._encoding, **shuffles)
        return ScoringPass(self._network, self._recipe, Decoder(self._encoding, layout), detailed=True)

    def _predict(self, inputs: list[np.ndarray], form: str) -> np.ndarray:
        if self._dense:
            outputs = [self._dense(inputs[0].reshape(-1, *self._dense.input_shape))]
        else:
            outputs = self._network.predict(inputs)
        if not all(np.isfinite(output).all() for output in outputs):
            raise unusable_output("output")
        if form == "outputs":
            return np.hstack(outputs, dtype=np.float64)
        if form.startswith("best "):
            return answers.ranked(self._encoding.targets, outputs, int(form.removeprefix("best ")))
        if form == "probabilities":
            return answers.probabilities(self._encoding.targets[0], outputs[0]).astype(np.float64)
        return np.concatenate(answers.answers(self._encoding.targets[0], outputs[0]), dtype=np.float64)
