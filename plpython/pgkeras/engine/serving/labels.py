"""Reading an untidy truth as a fit would, from the predicted labels alone, since madlib_metrics has no model."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

from pgkeras.sources.readings.backend.patterns import MISSING, MISSING_ANSWERS, YES_AND_NO, has_each_side, pairs_among
from pgkeras.spec.spellings import Spellings, normal_form

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?", re.ASCII)
_SIDES = {word: side for pair in YES_AND_NO for side, words in enumerate(pair) for word in words}


def as_number(text: str) -> float | None:
    """Return None for any other text, such as the code 1e999, which no float holds."""
    return number if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


def by_value(text: str) -> str:
    """Spell 1.0 as 1. A long integer, such as an id, stays as it is."""
    return text if text.isdigit() or (number := as_number(text)) is None else f"{number:.15g}"


def is_marker(truth: str) -> bool:
    return normal_form(truth) in MISSING


def is_doubtful(truth: str, answer: str) -> bool:
    """Tell whether the other labels decide if a row is wrong, or else is right or missing."""
    if truth == answer:
        return False
    word, other = normal_form(truth), normal_form(answer)
    return word in MISSING or _SIDES.get(word, word) == _SIDES.get(other, other)


def reader(predicted: list[str], truths: Iterable[str] = ()) -> Callable[[str], str | None]:
    """Return a function from a truth to its label, or to None if it is a missing value.

    Two spellings that are both predicted are two classes. A marker such as NA is missing beside numbers and beside
    yes and no, and is a label among other labels.
    """
    spellings = Spellings([*map(by_value, predicted)])
    words = [normal_form(by_value(label)) for label in predicted]
    is_yes_or_no = {*words} <= {*_SIDES}
    markers = MISSING if None not in map(as_number, words) else MISSING_ANSWERS if is_yes_or_no else ()
    answers = {*_SIDES}
    if not has_each_side({*words, *map(normal_form, truths)}):  # A letter of another pair may be a third class.
        answers -= {*"tfyn"} - {word for pair in pairs_among({*words}) for side in pair for word in side}
    others: dict[object, str] = {}

    def label_of(truth: str) -> str | None:
        if (position := spellings.position(by_value(truth))) is not None:
            return predicted[position]
        word = normal_form(truth)
        if word in markers:
            return None
        if not is_yes_or_no or word not in answers:
            return others.setdefault(word, truth)
        alike = [label for label in predicted if _SIDES[normal_form(by_value(label))] == _SIDES[word]]
        return alike[0] if len(alike) == 1 else others.setdefault(_SIDES[word], truth)

    return label_of
