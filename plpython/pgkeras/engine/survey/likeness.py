"""Whether a column's values are a model's predictions: as they were given, rounded, banded, or of an earlier fit."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Union

Value = Union[float, str]

_LEAST_ROWS = 10
_MOST_BANDS = 12
_FUNCTION_NOISE = 0.03
"""Rows with neighbouring predictions may differ by this share of what random pairs of rows differ by."""
_LEAST_CORRELATION = 0.7
_NEAR = 0.25
"""Two fits differ by at most this share of their error, and of their predictions' variance."""
_PERCENT = 100
_SPELLINGS = {"t": "true", "f": "false"}


def value_of(text: str, label: str | None) -> Value:
    """Read a stored value as a number if it is one. Of the JSON of probabilities, that of `label` is taken."""
    try:
        found: Any = json.loads(text)[label] if text.startswith("{") else text
        return float(found) if abs(float(found)) < 1e150 else text
    except (ValueError, LookupError, TypeError, RecursionError):
        return _SPELLINGS.get(text, text)


def are_identifiers(texts: Sequence[str | None]) -> bool:
    """Test whether the values are all different, and are words or consecutive numbers, as predictions never are."""
    if len(texts) < 5 * _LEAST_ROWS or None in texts or len(set(texts)) < len(texts):
        return False
    values = [value_of(str(text), None) for text in texts if not str(text).startswith("{")]
    numbers = sorted(value for value in values if isinstance(value, float))
    steps = sum(after - before == 1 for before, after in zip(numbers, numbers[1:]))
    return bool(values) and (not numbers or steps >= 0.9 * len(values))


def is_function_of(values: Sequence[Value], outputs: Sequence[float]) -> bool:
    """Test whether rows with neighbouring outputs have neighbouring values, as in Chatterjee's correlation.

    That holds for a rounded or rescaled output, and for a flag or a band that thresholds make of it. The rows come in
    no order, so those with equal outputs are neighbours at random.
    """
    distinct = len(set(values))
    numbers = [value for value in values if isinstance(value, float)]
    in_order = [value for _, value in sorted(zip(outputs, values), key=lambda pair: pair[0])]
    if len(numbers) == len(values) and distinct > 2:
        if abs(_correlation(numbers, outputs)) < _LEAST_CORRELATION and distinct > _MOST_BANDS:
            return False
        least = max(numbers) - min(numbers)  # The values must cross their range once.
        steps = [_distance(*pair) ** 0.5 for rows in (in_order, values) for pair in zip(rows, rows[1:])]
        changes, at_random = sum(steps[: len(values) - 1]), sum(steps[len(values) - 1 :])
    elif 2 <= distinct <= _MOST_BANDS:
        least = distinct - 1  # Each band must begin somewhere.
        changes, at_random = sum(a != b for a, b in zip(in_order, in_order[1:])), len(values) * _impurity(values)
    else:
        return False
    return at_random >= _LEAST_ROWS * least and changes - least <= _FUNCTION_NOISE * at_random


def is_like(values: Sequence[Value], predictions: Sequence[Value], truths: Sequence[Value]) -> bool:
    """Test whether the values could be the predictions of another fit, or the same as percentages.

    They must be near the predictions, and no better. A column that knows more of the target than the model is data.
    """
    if len(values) < _LEAST_ROWS:
        return False
    numbers = [each for each in predictions if isinstance(each, float)]
    spread = _deviation(numbers) ** 2 if len(numbers) == len(predictions) else _impurity(predictions) / 2
    errors = list(map(_distance, predictions, truths))
    as_shares = [value / _PERCENT if isinstance(value, float) else value for value in values]
    for scaled in values, as_shares:
        if any(type(value) is not type(prediction) for value, prediction in zip(scaled, predictions)):
            return False
        if spread and fmean(map(_distance, scaled, predictions)) <= _NEAR * min(fmean(errors), spread):
            gains = [error - _distance(value, truth) for error, value, truth in zip(errors, scaled, truths)]
            return fmean(gains) <= 2 * _deviation(gains) / math.sqrt(len(gains))
    return False


def _distance(first: Value, second: Value) -> float:
    """Return the squared difference of two numbers, or else whether the values differ."""
    return (first - second) ** 2 if isinstance(first, float) and isinstance(second, float) else float(first != second)


def _impurity(values: Sequence[Value]) -> float:
    """Return the chance that two rows have different values."""
    return 1 - sum((rows / len(values)) ** 2 for rows in Counter(values).values())


def _deviation(numbers: Sequence[float]) -> float:
    """Return the standard deviation.

    The standard library's pstdev computes with exact fractions, which is far slower.
    """
    mean = fmean(numbers)
    return math.hypot(*(each - mean for each in numbers)) / math.sqrt(len(numbers))


def _correlation(first: Sequence[float], second: Sequence[float]) -> float:
    means, spread = (fmean(first), fmean(second)), _deviation(first) * _deviation(second)
    return fmean((a - means[0]) * (b - means[1]) for a, b in zip(first, second)) / spread if spread else 0.0
