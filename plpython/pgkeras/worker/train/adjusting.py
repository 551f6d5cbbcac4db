"""Adjusting a network's output layer to the rows of a group that is too small to train a network, or to rely on one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgkeras.columns.spec import REGRESSION
from pgkeras.columns.worker.codecs import target_codec
from pgkeras.protocol import Payload
from pgkeras.spec.messages.training import Definition
from pgkeras.worker.data.examples import Examples
from pgkeras.worker.train.job import Job

_MOST_STEPS = 30
_TOLERANCE = 1e-3
_LEAST_MEAN = 1e-6
_SLOPE_VARIANCE = 0.25
"""This is the prior variance of the slope of a group's targets on the start's predictions."""

_Link = Callable[[np.ndarray], np.ndarray]


class Adjuster:
    """This gives the shared start the mean that a group's rows suggest, and in a linear regression their slope too."""

    def __init__(self, job: Job, definition: Definition, of_all_rows: Payload, start: Payload) -> None:
        self._job, self._definition, self._of_all_rows, self._start = job, definition, of_all_rows, start
        self._shared: Any = target_codec(definition.encoding.targets[0])
        compiled = job.select(definition)
        self._network = compiled.scorer
        self._link = self._link_for(self._network.activations[0], self._network.units[0])
        last = compiled.loop.network.model.weights[-2:]
        if [each.name for each in last] == ["kernel", "bias"] and last[1].shape[-1] == self._network.units[0]:
            self._kernel_size, self._bias_size = (int(np.prod(each.shape)) for each in last)
        else:
            self._link = None

    def weights(self, examples: Examples, codec: Any, trust: float | None) -> bytes:
        """Return the weights for these rows, whose target has the codec `codec`.

        Their mean prediction lies the share `trust` of the way from that of the model of all the rows to the truth.
        """
        link = self._link
        if link is None or trust is None:
            return bytes(self._start)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.asarray(np.average(values, axis=0, weights=examples.row_weights))

        truths, prior = examples.truths[0], self._predictions(self._of_all_rows, examples)
        if codec.HOLDS_CLASS_NUMBERS:
            truths = (truths.reshape(-1, 1) == np.arange(codec.part.width))[:, -prior.shape[1] :]
        elif codec.part.TASK == REGRESSION:
            prior = (self._shared.values(prior) - codec.means) / codec.scales
        wanted = link(trust * mean(truths) + (1 - trust) * mean(prior))

        weights = np.frombuffer(self._start, np.float32).copy()
        layer = weights[-self._kernel_size - self._bias_size :].reshape(-1, len(wanted))
        bias = weights[-self._bias_size :].reshape(-1, len(wanted))
        if link is np.asarray:
            predictions = self._predictions(self._start, examples)
            layer *= _slope(predictions - mean(predictions), truths - mean(truths), 1 - trust / len(truths))
        gaps = []
        for _ in range(_MOST_STEPS):
            step = wanted - link(mean(self._predictions(weights.tobytes(), examples)))
            gaps.append(np.abs(step).max())
            if gaps[-1] < _TOLERANCE:
                return weights.tobytes()
            bias += step
        # The steps may lead away if a user's network has further layers after its last weights.
        return weights.tobytes() if gaps[-1] < gaps[0] else bytes(self._start)

    def errors(self, weights: Payload, examples: Examples, scale: float | None) -> list[float]:
        if scale is None:
            return []
        return [*map(float, scale * np.abs(examples.truths[0] - self._predictions(weights, examples))[:, 0])]

    def _predictions(self, weights: Payload, examples: Examples) -> np.ndarray:
        """Return a regression's outputs, or else the probability that each unit stands for."""
        self._job.select(self._definition)
        self._job.section("weights").write(0, weights)
        _, output = self._network.score(self._definition.recipe, examples.inputs, examples.truths)
        if self._shared.part.TASK == REGRESSION:
            return output.astype(np.float64)
        return np.asarray(self._shared.values(output)[:, -output.shape[1] :], np.float64)

    def _link_for(self, activation: str, units: int) -> _Link | None:
        """Return the function of a mean prediction that moves about as the bias does, if one is known."""
        target = self._shared.part
        if target.follows or self._network.example_units[0] != units:
            return None
        if target.TASK == REGRESSION:
            links: dict[str, _Link] = {"linear": np.asarray, "softplus": _log}
            return links.get(activation)
        return _log if self._shared.HOLDS_CLASS_NUMBERS and units > 1 else _logit


def _slope(predictions: np.ndarray, truths: np.ndarray, prior: float) -> np.ndarray:
    """Return each column's slope by a ridge regression towards `prior`. The columns are centred and standardised."""
    squares, products = (predictions**2).sum(axis=0), (predictions * truths).sum(axis=0)
    unexplained = (truths**2).sum(axis=0) - products**2 / np.maximum(squares, _LEAST_MEAN)
    penalty = (unexplained + 1) / max(1, len(truths) - 1) / _SLOPE_VARIANCE  # One made-up row has all the variance.
    return np.asarray((products + penalty * prior) / (squares + penalty))


def _log(mean: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(mean, _LEAST_MEAN)))


def _logit(mean: np.ndarray) -> np.ndarray:
    return np.asarray(_log(mean) - _log(1 - mean))
