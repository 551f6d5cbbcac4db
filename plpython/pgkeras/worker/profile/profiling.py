"""The pass at the end of a fit, which gathers a sample of the rows and makes the model's profile of it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.protocol import Payload, rows_for_outputs
from pgkeras.spec.calls import plain_name
from pgkeras.spec.messages.profiling import BeginProfiling, Profiled
from pgkeras.spec.profile import ColumnProfile, Intervals, Profile, Trend
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import BufferReader, Columns
from pgkeras.worker.data.vectorizer import FlatRows, Vectorizer
from pgkeras.worker.metrics.tally import ScoredNetwork
from pgkeras.worker.profile import fit_warnings, histograms, noise, references, trends

_LARGEST = float(np.finfo(np.float32).max)


class _Answered(NamedTuple):
    inputs: list[np.ndarray]
    truths: np.ndarray
    outputs: np.ndarray


class ProfilingPass:
    def __init__(self, network: ScoredNetwork, recipe: Recipe, request: BeginProfiling) -> None:
        self._network = network
        self._recipe = recipe
        self._request = request
        self._encoding = request.encoding
        self._vectorizer = Vectorizer(request.encoding)
        self._target = self._vectorizer.targets[0]
        self._reader = BufferReader(request.encoding, "records")
        self._buffers: list[Columns] = []

    def feed(self, buffer: Payload, name: str | None) -> None:
        self._buffers.append(
            _first_rows([self._vectorizer.cropped(self._reader.read(buffer))], self._request.most_rows)
        )

    @np.errstate(all="ignore")  # Values near the limits of a float may overflow, which only blunts a statistic.
    def finish(self) -> Profiled:
        split, most_rows = self._request.training_buffers, self._request.most_rows
        training = _first_rows(self._buffers[:split], most_rows)
        held_out = _first_rows(self._buffers[split:], most_rows) if self._buffers[split:] else None
        numbers = [
            codec.as_numbers(each) for codec, each in zip(self._vectorizer.features, training.features, strict=True)
        ]
        columns = [
            self._profile_column(codec, numbers[place], held_out and held_out.features[place])
            for place, codec in enumerate(self._vectorizer.features)
        ]
        answered = self._answered(training)
        made_up, weights = references.make_references(
            self._encoding,
            [column[: len(answered.outputs)] for column in training.features],
            answered.inputs,
            self._target.values(answered.outputs),
            lambda inputs: self._target.values(self._outputs(inputs, answered.truths)),
        )
        intervals = self._intervals(answered, training, held_out) if held_out else None
        giveaways = [place for place, each in enumerate(numbers) if fit_warnings.gives_away(each, training.targets[0])]
        output_quantiles = (
            np.quantile(answered.outputs, [0.5, 0.99]).tolist() if answered.outputs.shape[1] == 1 else None
        )
        profile = Profile(len(training), columns, made_up, intervals, weights)
        if intervals and held_out:
            later = round(self._request.later_rows * len(training))
            profile.trends = self._trends(_first_rows([training, held_out], len(training) + later))
        return Profiled(profile, self._is_like_baseline(training, held_out or training), giveaways, output_quantiles)

    def _profile_column(
        self, codec: FeatureCodec[Any], training: np.ndarray, held_out: np.ndarray | None
    ) -> ColumnProfile:
        later = round(self._request.later_rows * len(training))
        if later and held_out is not None:
            training = np.concatenate([training, codec.as_numbers(held_out[:later])])
        return histograms.profile_column(codec.part, training, held_out, len(training) >= self._request.most_rows)

    def _answered(self, columns: Columns) -> _Answered:
        columns = _first_rows([columns], rows_for_outputs(sum(self._network.units)))
        inputs, (truths,) = self._vectorizer.inputs(columns), self._vectorizer.truths(columns)
        return _Answered(inputs, truths, self._outputs(inputs, truths))

    def _outputs(self, inputs: list[np.ndarray], some_truths: np.ndarray) -> np.ndarray:
        """Return the network's outputs through the scoring function, since the fit has compiled that already."""
        truths = np.zeros((len(inputs[0]), *some_truths.shape[1:]), some_truths.dtype)
        return np.nan_to_num(self._network.score(self._recipe, inputs, [truths])[1])

    def _is_like_baseline(self, training: Columns, evaluated: Columns) -> bool:
        if plain_name(self._recipe.loss.name) == "quantile":  # A quantile is not meant to come near the values.
            return False
        training, evaluated = _resampled(training), _resampled(evaluated)
        (known,) = self._vectorizer.truths(self._vectorizer.without_outliers(training))
        _, truths, outputs = self._answered(self._vectorizer.without_outliers(evaluated))
        if self._target.of_example.HOLDS_CLASS_NUMBERS:
            truths, outputs, _ = self._target.examples(truths, outputs, np.ones(len(truths)))
            known, probabilities = known.ravel().astype(np.int32), self._target.of_example.values(outputs)
            return fit_warnings.classes_guessed_as_well(known, truths, probabilities)
        answers = self._target.values(outputs) if self._target.TAKES_CLASS_METRICS else outputs
        return fit_warnings.numbers_guessed_as_well(known, truths, answers)

    def _trends(self, columns: Columns) -> list[Trend]:
        columns = self._vectorizer.without_outliers(columns)
        numbers = {place: each for place, each in enumerate(columns.features) if each.dtype == float and each.ndim == 1}
        return trends.learn_trends(numbers, columns.targets[0])

    def _intervals(self, trained: _Answered, training: Columns, held_out: Columns) -> Intervals | None:
        if self._target.part.interval_scale is None:
            return None
        flat = FlatRows(self._encoding)

        def rows_and_errors(answered: _Answered) -> tuple[np.ndarray, np.ndarray]:
            errors = np.abs(answered.truths - answered.outputs, dtype=np.float64)[:, 0]
            return flat.join([*answered.inputs, answered.outputs]), np.minimum(errors, _LARGEST)

        rows, errors = rows_and_errors(trained)
        learnt = noise.learn_noise(rows, flat.narrowest(noise.MOST_POSITIONS), errors)
        never_negative = bool(min(training.targets[0].min(), held_out.targets[0].min()) >= 0)
        return noise.calibrated(learnt, *rows_and_errors(self._answered(held_out)), never_negative)


def _first_rows(buffers: list[Columns], most: int) -> Columns:
    features, targets = (
        [np.concatenate([piece[:most] for piece in pieces])[:most] for pieces in zip(*side, strict=True)]
        for side in ([each.features for each in buffers], [each.targets for each in buffers])
    )
    extras = {kind: np.concatenate([each.extras[kind][:most] for each in buffers])[:most] for kind in buffers[0].extras}
    return Columns(features, targets, extras=extras)


def _resampled(columns: Columns) -> Columns:
    """Return as many rows, in which each appears in proportion to its weight."""
    if columns.weights is None or not columns.weights.any():
        return columns
    so_far = np.cumsum(columns.weights)
    return columns.taken(np.searchsorted(so_far, (np.arange(len(so_far)) + 0.5) / len(so_far) * so_far[-1]))
