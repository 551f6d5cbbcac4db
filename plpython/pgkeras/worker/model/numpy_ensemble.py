"""The forward pass of the default network in numpy, so that serving it never loads TensorFlow."""

from __future__ import annotations

import math

import numpy as np

from pgkeras import limits
from pgkeras.columns.spec import RANK_BINS
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.network.ensemble import CODE_WIDTH, RANK_WIDTH, TEXT_SCALE, Ensemble, settings_of
from pgkeras.spec.network.ensemble_weights import weight_count, weights_of
from pgkeras.worker.model.numpy_activations import FUNCTIONS

_VALUES_AT_ONCE = 128 * 1024
"""So many fit in a core's cache."""
_STEPS = np.arange(RANK_BINS, dtype=np.float32) + np.float32(0.5)
_HALF, _ONE = np.float32(0.5), np.float32(1)


class NumpyEnsemble:
    """Answers as Keras does."""

    def __init__(self, sizes: Ensemble) -> None:
        self.sizes = sizes
        self.weight_count = weight_count(sizes)
        self._submodels = [_Submodel(submodel) for submodel in sizes.submodels]
        self._members = sum(submodel.members for submodel in sizes.submodels)
        self._widest = max(submodel.widest for submodel in sizes.submodels)

    @classmethod
    def of(cls, architecture: Architecture) -> NumpyEnsemble | None:
        sizes = settings_of(architecture)
        if sizes is None or sizes.activation not in FUNCTIONS:
            return None
        network = cls(sizes)
        return network if 4 * max(network.weight_count, sizes.widest) <= limits.MAX_WEIGHT_BYTES else None

    def takes(self, encoding: Encoding) -> bool:
        return self.sizes == self.sizes.for_encoding(encoding)

    def load(self, flat: np.ndarray) -> None:
        """Takes the stored float32 weights, and keeps views of them."""
        layout = weights_of(self.sizes)
        ends = np.cumsum([math.prod(weight.shape) for weight in layout])
        for (submodel, name, shape), part in zip(layout, np.split(flat, ends[:-1]), strict=True):
            self._submodels[submodel].weights[name] = part.reshape(shape)

    @np.errstate(all="ignore")  # Overflow saturates, as it does in TensorFlow.
    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        rows, at_once = len(inputs[0]), max(1, _VALUES_AT_ONCE // self._widest)
        if rows <= at_once:
            return self._answers(*inputs)
        answers = np.empty((rows, self.sizes.outputs), np.float32)
        for start in range(0, rows, at_once):
            some = slice(start, start + at_once)
            answers[some] = self._answers(*(each[some] for each in inputs))
        return answers

    def _answers(self, *inputs: np.ndarray) -> np.ndarray:
        total = self._submodels[0].summed_answers(*inputs)
        for submodel in self._submodels[1:]:
            total += submodel.summed_answers(*inputs)
        total /= self._members
        return total


class _Submodel:
    def __init__(self, sizes: Ensemble) -> None:
        self.sizes = sizes
        self.weights: dict[str, np.ndarray] = {}
        self._offsets = np.array(sizes.code_offsets, np.intp)

    def _embedded(self, *inputs: np.ndarray) -> np.ndarray:
        """Of the shape (rows, width)."""
        sizes, rows, blocks = self.sizes, len(inputs[0]), list(inputs)
        if sizes.ranks:
            place = int(sizes.values > 0)
            bins = blocks[place].T[:, :, None] - _STEPS  # (ranks, rows, RANK_BINS)
            np.minimum(np.maximum(bins, -_HALF, out=bins), _HALF, out=bins)
            embedded = bins @ self.weights["ranks"]
            blocks[place] = embedded.transpose(1, 0, 2).reshape(rows, sizes.ranks * RANK_WIDTH)
        if sizes.vocabularies:
            place = (sizes.values > 0) + (sizes.ranks > 0)
            embedded = self.weights["codes"].take(blocks[place].astype(np.intp) + self._offsets, axis=0)
            blocks[place] = embedded.reshape(rows, len(sizes.vocabularies) * CODE_WIDTH)
        if sizes.bags:
            place = -1 - (sizes.vectors > 0)
            blocks[place] = self._summed_terms(blocks[place])
        row = np.concatenate(blocks, axis=1)
        if sizes.text_width:
            row[:, -sizes.text_width :] *= TEXT_SCALE
        return row

    def _summed_terms(self, terms: np.ndarray) -> np.ndarray:
        """Of the shape (rows, bags * BAG_WIDTH)."""
        sums = []
        for number, (slots, _) in enumerate(self.sizes.bags):
            numbers, weights, terms = np.hsplit(terms, [slots, 2 * slots])
            embedded = self.weights[f"terms {number}"].take(numbers.astype(np.intp), axis=0)
            sums.append((weights[:, None] @ embedded)[:, 0])
        return np.hstack(sums)

    def summed_answers(self, *inputs: np.ndarray) -> np.ndarray:
        sizes, weights, embedded = self.sizes, self.weights, self._embedded(*inputs)
        hidden = (weights["views"] * embedded).reshape(-1, sizes.width)  # (members * rows, width)
        hidden = _silu_layer(hidden, weights["kernel 1"], weights["bias 1"])
        hidden = _silu_layer(hidden, weights["kernel 2"], weights["bias 2"])
        members = hidden.reshape(sizes.members, len(embedded), sizes.units) @ weights["heads"][:, : sizes.units]
        if sizes.text_width:
            members += embedded[:, -sizes.text_width :] @ weights["heads"][:, sizes.units :]
        members += weights["head biases"]  # (members, rows, outputs)
        total: np.ndarray = np.add.reduce(FUNCTIONS[sizes.activation](members), axis=0)
        return total


def _silu_layer(given: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> np.ndarray:
    sums: np.ndarray = given @ kernel
    sums += bias
    divisors = np.negative(sums)
    np.exp(divisors, out=divisors)
    divisors += _ONE
    sums /= divisors
    return sums
