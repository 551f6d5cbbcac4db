"""The state of the aggregate madlib_metrics: totals of bounded size, which merge in any order."""

from __future__ import annotations

import json
import math
import operator
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, repeat
from typing import Any

from pgkeras import errors
from pgkeras.columns.spec import MAX_CODES
from pgkeras.engine.serving.labels import as_number, by_value, is_doubtful, is_marker, reader
from pgkeras.errors import PgKerasError
from pgkeras.spec import metrics

_MOST_SCORES = 2048
"""Beyond this many different probabilities, the nearest ones merge, and `auc` counts them as ties."""
_MOST_NUMBERED_LABELS = 1000
_BOOLEANS = ("false", "true")
_TRUTH_VALUES = {False, True, *_BOOLEANS}
_NAN = "NaN"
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
    doubts: dict[str, dict[str, int]] = field(default_factory=dict)
    """These rows, by truth and prediction, are in no other total until all the predicted labels are known."""
    scored: int = 0
    """This counts the rows that have a probability of their true label."""
    loss: float = 0.0
    pair: list[str] | None = None
    """These are the labels of the probabilities while there are two. The list becomes empty once there are others."""
    dropped_bits: int = 0
    scores: list[Counter[int]] = field(default_factory=lambda: [Counter(), Counter()])
    """These count the negative and the positive rows, by the key of their probability of the pair's second label."""

    @classmethod
    def from_text(cls, text: str) -> Totals:
        state = json.loads(text)
        steps, *sides = state.pop("scores")
        keys = [*accumulate(steps)]
        return cls(**state, scores=[Counter(dict(zip(keys, counts))) for counts in sides])

    def to_text(self) -> str:
        keys = sorted(self._score_keys())
        scores = [[*map(operator.sub, keys, [0, *keys])], *self._counts_of(keys)]
        return json.dumps({**vars(self), "scores": scores}, separators=(",", ":"))

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        """Count rows, each of which is a truth and a prediction.

        A value is a boolean, a SQL value cast to text, or None. A prediction may also be an object of probabilities.
        Rows that are alike are counted together, which is several times faster.
        """
        pairs: Counter[tuple[Any, Any]] = Counter()
        chances: defaultdict[tuple[Any, ...], list[Sequence[Any]]] = defaultdict(list)
        for truth, prediction in rows:
            if isinstance(prediction, dict):
                chances[(truth, *prediction)].append([*prediction.values()])
            elif not isinstance(prediction, (str, bool, type(None))):
                message = "madlib_metrics takes JSON only as an object from labels to probabilities"
                raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Cast one number to float8.")
            elif truth in _TRUTH_VALUES and isinstance(prediction, str) and (chance := _number(prediction)) is not None:
                chances[(truth, *_BOOLEANS)].append([1 - chance, chance])
            else:
                pairs[truth, prediction] += 1
        for (truth, *labels), alike in chances.items():
            _check_boolean(truth, labels)
            if truth is not None and (truth != _NAN or _NAN in labels):
                self._add_probabilities(_spelt(truth), labels, alike)
        for (truth, prediction), count in pairs.items():
            if not _is_missing(truth, prediction):
                _check_boolean(truth, [_spelt(prediction)])
                self._add_pair(_spelt(truth), _spelt(prediction), count)

    def merge(self, other: Totals) -> None:
        self._merge_numbers(other.numbers)
        self.rows, self.hits = self.rows + other.rows, self.hits + other.hits
        self.scored, self.loss = self.scored + other.scored, self.loss + other.loss
        self.are_labels &= other.are_labels
        if self.labels is None or other.labels is None:
            self.labels = None
        else:
            _add_counts(self.labels, other.labels.items())
        for truth, answers in other.doubts.items():
            for answer, rows in answers.items():
                self._add_doubt(truth, answer, rows)
        self._note_pair(other.pair)
        self._drop_bits(other.dropped_bits - self.dropped_bits)
        shift = self.dropped_bits - other.dropped_bits
        for ours, theirs in zip(self.scores, other.scores):
            ours.update(_coarser(theirs, shift))

    def shrink(self) -> None:
        """Bring the totals within their limits."""
        if not self.pair:
            self.scores = [Counter(), Counter()]
        while len(self._score_keys()) > _MOST_SCORES:
            self._drop_bits(1)
        is_numeric = self.numbers[0] == self.rows and all(map(is_marker, self.doubts))
        if not self.are_labels or (is_numeric and len(self.labels or ()) > _MOST_NUMBERED_LABELS):
            self.labels, self.doubts = None, {}
        if len(self.labels or ()) > MAX_CODES:
            raise PgKerasError(errors.LIMIT_EXCEEDED, f"madlib_metrics met more than its limit of {MAX_CODES} labels")

    def result(self) -> dict[str, float]:
        self._settle_doubts()
        found: dict[str, float] = {"rows": self.rows}
        count, _, spread, absolute, squared = self.numbers
        if count < self.rows and not self.are_labels:
            hint = (
                "For a regression, cast both arguments to float8, or let madlib_evaluate read texts such as $12.30. "
                "For the probability of one label, pass a boolean truth, such as churned = 'yes'. "
                "For labels such as 1.5, pass the result of madlib_predict_proba."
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
            found["auc"] = metrics.area_under_curve(*self._counts_of(sorted(self._score_keys())))
        return found

    def _add_pair(self, truth: str, prediction: str, rows: int) -> None:
        if (actual := _number(truth)) is not None and (predicted := _number(prediction)) is not None:
            error = actual - predicted
            self._merge_numbers([rows, actual, 0.0, rows * abs(error), rows * error * error])
            self.are_labels &= actual.is_integer() and predicted.is_integer()
            if self.are_labels:
                self._add_labels(by_value(truth), by_value(prediction), rows)
        else:
            is_label = (as_number(prediction) or 0.0).is_integer()
            if not is_label and is_marker(truth):
                return
            self.are_labels &= is_label
            truth, prediction = by_value(truth), by_value(prediction)
            if is_doubtful(truth, prediction):
                self._add_doubt(truth, prediction, rows)
                return
            self._add_labels(truth, prediction, rows)
        self.rows += rows

    def _add_doubt(self, truth: str, answer: str, rows: int) -> None:
        if self.labels is not None:
            answers = self.doubts.setdefault(truth, {})
            answers[answer] = answers.get(answer, 0) + rows
            self.labels.setdefault(answer, [0, 0, 0])  # The limits on labels then bound the doubts too.

    def _settle_doubts(self) -> None:
        """Count the doubtful rows, and merge the spellings of each true label."""
        if not self.labels:
            return
        predicted = {label for label, (_, _, rows) in self.labels.items() if rows}.union(*self.doubts.values())
        label_of = reader(sorted(predicted), [*self.labels, *self.doubts])
        self.labels = {label: counts for label, counts in self.labels.items() if any(counts)}
        if self.pair is None:  # Probabilities name every class, so their rows already have their labels.
            spelt, self.labels = self.labels, {}
            _add_counts(self.labels, ((label_of(label) or label, counts) for label, counts in spelt.items()))
        for truth, answers in self.doubts.items():
            if (label := label_of(truth)) is not None:
                for answer, rows in answers.items():
                    self._add_labels(label, answer, rows)
                    self.rows += rows
        self.doubts = {}

    def _add_probabilities(self, truth: str, labels: list[str], rows: list[Sequence[Any]]) -> None:
        """Count rows of one truth, each of which has a probability for each of the labels."""
        columns = dict(zip(labels, zip(*rows)))
        if not columns or not all(map(_are_probabilities, columns.values())):
            message = "madlib_metrics got a probability that is not a number from 0 to 1"
            raise PgKerasError(errors.DATA_EXCEPTION, message, hint="Pass the result of madlib_predict_proba.")
        label = truth if truth in columns else reader(labels)(truth)
        if label is None:
            return
        label = label if label in columns else _UNSEEN
        for place, count in Counter(map(operator.indexOf, rows, map(max, rows))).items():
            self._add_labels(label, labels[place], count)
        self._note_pair(sorted(labels) if len(labels) == 2 else [])
        self.rows += len(rows)
        if label != _UNSEEN:
            self.scored += len(rows)
            self.loss -= sum(map(math.log, map(max, columns[label], repeat(metrics.LEAST_PROBABILITY))))
            if self.pair:
                self.scores[label == self.pair[1]].update(_sort_keys(columns[self.pair[1]], self.dropped_bits))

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
            self.scores = [_coarser(side, bits) for side in self.scores]
            self.dropped_bits += bits

    def _score_keys(self) -> set[int]:
        return {*self.scores[0], *self.scores[1]}

    def _counts_of(self, keys: Sequence[int]) -> list[list[int]]:
        return [[*map(side.get, keys, repeat(0))] for side in self.scores]


def _is_missing(truth: str | bool | None, prediction: str | bool | None) -> bool:
    """Tell whether either value is missing. The text NaN is, unless the other value is a label that is no number."""
    if truth is None or prediction is None:
        return True
    other = prediction if truth == _NAN else truth
    return _NAN in (truth, prediction) and (other in _TRUTH_VALUES or as_number(str(other)) is not None)


def _spelt(value: str | bool) -> str:
    return _BOOLEANS[value] if isinstance(value, bool) else value


def _check_boolean(truth: object, labels: Iterable[str]) -> None:
    """Refuse labels such as Yes and No for a boolean truth, since nothing says which of them is true."""
    if isinstance(truth, bool) and not any(label in _BOOLEANS for label in labels):
        message = "madlib_metrics got a boolean truth, and predicted labels other than true and false"
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Pass the target itself as the truth.")


def _are_probabilities(values: Sequence[Any]) -> bool:
    return {*map(type, values)} <= {int, float} and min(values) >= 0 and max(values) <= 1


def _coarser(scores: Counter[int], bits: int) -> Counter[int]:
    merged: Counter[int] = Counter()
    for key, rows in scores.items():
        merged[key >> bits] += rows
    return merged


def _add_counts(totals: dict[Any, list[int]], more: Iterable[tuple[Any, Iterable[int]]]) -> None:
    for key, counts in more:
        totals[key] = [*map(sum, zip(totals[key], counts))] if key in totals else [*map(int, counts)]


def _number(text: str) -> float | None:
    if text.lstrip("-") == "Infinity":
        raise PgKerasError(errors.DATA_EXCEPTION, "madlib_metrics got an infinite number")
    return as_number(text)


def _sort_keys(probabilities: Sequence[float], dropped_bits: int) -> list[int]:
    """Return keys from the floats' bits. Above a half they use the distance from 1, to keep the same precision."""
    distances = array("f", [1 - each if each > 0.5 else abs(each) for each in probabilities])
    all_bits = array("i", distances.tobytes())
    return [(2**31 - bits if each > 0.5 else bits) >> dropped_bits for each, bits in zip(probabilities, all_bits)]
