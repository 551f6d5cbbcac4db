"""What a column's name adds to the evidence of its values."""

from __future__ import annotations

import re

from pgkeras.sources.readings.spec import PER_SECOND, EpochUnit

_CODE = re.compile(
    r"(id|key|code|sku|tag)s?|zip|zipcode|postcode|plz|ean|upc|isbn|ssn|phone|telephone|tel|mobile|fax|version"
    r"|icd|diagnosis"
)
_TIME = re.compile(r"at|on|t|ts|dt|when|epoch|unix|utc|start|end|since|until|expires|.*(time|stamp|date)|.{3,}ed")
_AMOUNT = re.compile(
    r"(amount|price|cost|cent|revenue|sale|income|budget|balance|value|total|count|size|byte|volume|view)s?"
    r"|population|gdp|cap|usd|eur|account|number|no|hash|seed"
)
_MEASURE = re.compile(r"(rating|score|rate|ratio|weight|height|length|dose|fee|hour|discount|percent|quantity)s?")
_BIRTH = re.compile(r"birth.*|born|dob")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_YEAR = 365.2425 * 86400
_LIKELY_YEARS, _POSSIBLE_YEARS = (2000, 2040), (1974, 2110)
_LEAST_SECONDS = 2 * 86400


def is_like_a_code(name: str) -> bool:
    return any(_CODE.fullmatch(word) for word in _words(name)[-1:]) or _words(name)[-2:] == ["phone", "number"]


def is_like_an_amount(name: str) -> bool:
    words = [word for word in _words(name) if word not in ("account", "number", "no")]
    return any(_AMOUNT.fullmatch(word) or _MEASURE.fullmatch(word) for word in words)


def is_like_a_birth(name: str) -> bool:
    return any(map(_BIRTH.fullmatch, _words(name)))


def possible_epoch_unit(low: float, high: float, years: tuple[int, int] = _POSSIBLE_YEARS) -> EpochUnit | None:
    """Return the unit in which both numbers are times within these years."""
    first, last = ((year - 1970) * _YEAR for year in years)
    return next((unit for unit, size in PER_SECOND.items() if first <= low / size <= high / size <= last), None)


def epoch_unit(name: str, low: float, high: float, rows: int) -> EpochUnit | None:
    """Return the unit of a column whose numbers are times since 1970. Other large numbers seldom stay in that range."""
    words = _words(name)
    if is_like_a_code(name) or any(map(_AMOUNT.fullmatch, words[-1:])):
        return None
    if any(map(_TIME.fullmatch, words)):
        return possible_epoch_unit(low, high)
    unit = None if any(map(_AMOUNT.fullmatch, words)) else possible_epoch_unit(low, high, _LIKELY_YEARS)
    is_serial = high - low < 2 * rows
    return unit if unit and not is_serial and high - low >= _LEAST_SECONDS * PER_SECOND[unit] else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
