"""The state of the aggregate madlib_metrics: totals of bounded size, which merge in any order."""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from pgkeras import errors
from pgkeras.columns.spec import MAX_CODES
from pgkeras.errors import PgKerasError
from pgkeras.spec import metrics
from pgkeras.spec.spellings import normal_form

_MOST_SCORES = 2048
"""Beyond this many different probabilities, the nearest ones merge, and `auc` counts them as ties."""
_MOST_NUMBERED_LABELS = 1000
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?", re.ASCII)
_BOOLEANS = ("false", "true")
_UNSEEN = "\0"
"""All the labels that the probabilities lack count as this one, which no SQL text can be."""


@dataclass
class Totals:
    rows: int = 0
    numbers: list[float] = field(default_factory=lambda: [0, 0.0, 0.0, 0.0, 0.0])
    """These totals cover the rows with two numbers.

    They are the count, the mean truth, its squared deviations and two sums of errors.
    """
    are_labels: bool = True
    """This turns false at the first predicted fraction, or pair of numbers that are not both whole."""
    hits: int = 0
    labels: dict[str, list[int]] | None = field(default_factory=dict)
    """Each label has its hits, its true rows and its predicted rows. Too many numbers as labels make this None."""
    scored: int = 0
    """This counts the rows that have a probability of their true label."""
    loss: float = 0.0
    pair: list[str] | None = None
    """These are the labels of the probabilities while there are two. The list becomes empty once there are others."""
    dropped_bits: int = 0
    scores: dict[int, list[int]] = field(default_factory=dict)
    """The key of each probability of the pair's second label has its negative and its positive rows."""

    @classmethod
    def from_text(cls, text: str) -> Totals:
        state = json.loads(text)
        steps, *counts = state.pop("scores")
        return cls(**state, scores={key: [*each] for key, *each in zip(accumulate(steps), *counts)})

    def to_text(self) -> str:
        keys = sorted(self.scores)
        steps = [key - before for before, key in zip([0, *keys], keys)]
        counts = ([self.scores[key][side] for key in keys] for side in (0, 1))
        return json.dumps({**vars(self), "scores": [steps, *counts]}, separators=(",", ":"))

    def add(self, truth: str, prediction: str | Mapping[str, Any], rows: int = 1) -> None:
        """Count some equal rows.

        The truth, and a prediction that is not an object of probabilities, are SQL values cast to text.
        """
        if "NaN" in (truth, prediction):
            return
        if isinstance(prediction, Mapping):
            self._add_probabilities(truth, prediction, rows)
        elif truth in _BOOLEANS and (chance := _number(prediction)) is not None:
            self._add_probabilities(truth, {"false": 1 - chance, "true": chance}, rows)
        elif (actual := _number(truth)) is not None and (predicted := _number(prediction)) is not None:
            error = actual - predicted
            self._merge_numbers([rows, actual, 0.0, rows * abs(error), rows * error * error])
            self.are_labels &= actual.is_integer() and predicted.is_integer()
            if self.are_labels:
                self._add_labels(_by_value(truth), _by_value(prediction), rows)
        else:
            self.are_labels &= not _NUMBER.fullmatch(prediction) or float(prediction).is_integer()
            self._add_labels(_by_value(truth), _by_value(prediction), rows)
        self.rows += rows

    def merge(self, other: Totals) -> None:
        self._merge_numbers(other.numbers)
        self.rows, self.hits = self.rows + other.rows, self.hits + other.hits
        self.scored, self.loss = self.scored + other.scored, self.loss + other.loss
        self.are_labels &= other.are_labels
        if self.labels is None or other.labels is None:
            self.labels = None
        else:
            _add_counts(self.labels, other.labels.items())
        self._note_pair(other.pair)
        self._drop_bits(other.dropped_bits - self.dropped_bits)
        shift = self.dropped_bits - other.dropped_bits
        _add_counts(self.scores, ((key >> shift, counts) for key, counts in other.scores.items()))

    def shrink(self) -> None:
        """Bring the totals within their limits."""
        if not self.pair:
            self.scores = {}
        while len(self.scores) > _MOST_SCORES:
            self._drop_bits(1)
        is_numeric = self.numbers[0] == self.rows
        if not self.are_labels or (is_numeric and len(self.labels or ()) > _MOST_NUMBERED_LABELS):
            self.labels = None
        if len(self.labels or ()) > MAX_CODES:
            raise PgKerasError(errors.LIMIT_EXCEEDED, f"madlib_metrics met more than its limit of {MAX_CODES} labels")

    def result(self) -> dict[str, float]:
        found: dict[str, float] = {"rows": self.rows}
        count, _, spread, absolute, squared = self.numbers
        if count < self.rows and not self.are_labels:
            hint = (
                "Cast both arguments to float8 for a regression. "
                "For the probability of one label, pass a boolean truth, such as churned = 'yes'."
            )
            raise PgKerasError(errors.DATATYPE_MISMATCH, "madlib_metrics got both fractions and labels", hint=hint)
        if count and count == self.rows:
            found["loss"] = squared / count
            found.update(metrics.regression_errors(count, [absolute], [squared], [spread], [1]))
            found["baseline_rmse"] = metrics.root_mean_square(count, [spread], [1])
        if self.rows and self.are_labels:
            found["accuracy"] = self.hits / self.rows
        if self.labels and self.are_labels:
            found.update(metrics.macro_averages(self.labels.values()))
            known = [actual for label, (_, actual, _) in self.labels.items() if label != _UNSEEN and actual]
            if known:
                found["baseline_accuracy"] = max(known) / self.rows
            if self.scored:
                found["baseline_loss"] = metrics.entropy(each / sum(known) for each in known)
        if self.pair is not None:
            found["loss"] = self.loss / self.scored if self.scored else math.nan
        if self.pair:
            found["auc"] = metrics.area_under_curve(self.scores[key] for key in sorted(self.scores))
        return found

    def _add_probabilities(self, truth: str, chances: Mapping[str, Any], rows: int) -> None:
        if not chances or not all(type(each) in (int, float) and 0 <= each <= 1 for each in chances.values()):
            message = "madlib_metrics got a probability that is not a number from 0 to 1"
            raise PgKerasError(errors.DATA_EXCEPTION, message, hint="Pass the result of madlib_predict_proba.")
        label = truth if truth in chances else _respelt(truth, chances)
        self._add_labels(label, max(chances, key=chances.__getitem__), rows)
        self._note_pair(sorted(chances) if len(chances) == 2 else [])
        if label != _UNSEEN:
            self.scored += rows
            self.loss -= rows * math.log(max(chances[label], metrics.LEAST_PROBABILITY))
            if self.pair:
                key = _score_key(chances[self.pair[1]]) >> self.dropped_bits
                self.scores.setdefault(key, [0, 0])[label == self.pair[1]] += rows

    def _add_labels(self, truth: str, answer: str, rows: int) -> None:
        hits = rows * (truth == answer)
        self.hits += hits
        if self.labels is not None:
            of_truth = self.labels.setdefault(truth, [0, 0, 0])
            of_truth[0] += hits
            of_truth[1] += rows
            self.labels.setdefault(answer, [0, 0, 0])[2] += rows

    def _merge_numbers(self, other: list[float]) -> None:
        """Merge the moments by Chan's update, which keeps a small spread around a large mean exact."""
        if other[0]:
            count, mean, spread, absolute, squared = self.numbers
            total, gap = count + other[0], other[1] - mean
            spread += other[2] + (count * other[0] / total * gap) * gap
            self.numbers = [total, mean + gap * (other[0] / total), spread, absolute + other[3], squared + other[4]]

    def _note_pair(self, pair: list[str] | None) -> None:
        if pair is not None:
            self.pair = pair if self.pair in (None, pair) else []

    def _drop_bits(self, bits: int) -> None:
        if bits > 0:
            finer, self.scores = self.scores, {}
            _add_counts(self.scores, ((key >> bits, counts) for key, counts in finer.items()))
            self.dropped_bits += bits


def require_boolean_answer(prediction: object) -> None:
    """Refuse labels such as Yes and No for a boolean truth, since nothing says which of them is true."""
    if isinstance(prediction, dict):
        is_boolean = any(label in prediction for label in _BOOLEANS)
    else:
        is_boolean = (
            not isinstance(prediction, str)
            or prediction in (*_BOOLEANS, "NaN")
            or _NUMBER.fullmatch(prediction) is not None
        )
    if not is_boolean:
        message = "madlib_metrics got a boolean truth, and predicted labels other than true and false"
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Pass the target itself as the truth.")


def _add_counts(totals: dict[Any, list[int]], more: Iterable[tuple[Any, Iterable[int]]]) -> None:
    for key, counts in more:
        totals[key] = [*map(sum, zip(totals[key], counts))] if key in totals else [*map(int, counts)]


def _number(text: str) -> float | None:
    number = float(text) if _NUMBER.fullmatch(text) or text.lstrip("-") == "Infinity" else None
    if number is not None and math.isinf(number):
        raise PgKerasError(errors.DATA_EXCEPTION, "madlib_metrics got an infinite number")
    return number


def _by_value(text: str) -> str:
    """Spell 1.0 as 1. A long integer, such as an id, stays as it is."""
    return f"{float(text):.15g}" if _NUMBER.fullmatch(text) and not text.isdigit() else text


def _respelt(truth: str, labels: Iterable[str]) -> str:
    """Return the label of which the truth is another spelling."""
    wanted = normal_form(_by_value(truth))
    return next((label for label in labels if normal_form(_by_value(label)) == wanted), _UNSEEN)


def _score_key(probability: float) -> int:
    """Return a sort key from the float's bits. Above a half it uses the distance from 1, to keep the same precision."""
    (bits,) = struct.unpack("<i", struct.pack("<f", abs(min(probability, 1 - probability))))
    return int(2**31 - bits if probability > 0.5 else bits)
