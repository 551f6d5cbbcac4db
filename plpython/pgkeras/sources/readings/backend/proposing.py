"""The formats that a text column may have, judged from the shapes of its values."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pgkeras.sources.readings.backend.patterns import DAYS, MINUTES, MONTHS, OFFSET, WEEKDAY
from pgkeras.sources.readings.spec import ASCII_SIGNS, DateLayout, Duration, Format, Moment, Numeral

_CURRENCIES = "usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|rub|krw|sgd|hkd|kr|rs|rp"
_MONTH = f"(?:{'|'.join(MONTHS)})"
START_OF_A_VALUE = rf"^[^a-z0-9]*{WEEKDAY}?(?:(?:{_CURRENCIES}|{_MONTH}|[a-z]{{1,2}}[$])[^a-z0-9]*)?[0-9]"
"""Every number, date and time of day matches this, whatever its case, and few other texts do."""

_NUMERAL = re.compile(
    r"(?P<before>\D*?)[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?(?P<after>(?:\D*\D)?(?:(?<=[a-z])[23])?\)?)",
    re.ASCII,
)
_CURRENCY_CODE = re.compile(rf"(?:{_CURRENCIES})\.?", re.IGNORECASE)
_UNIT = re.compile(r"[%‰°/]?(?:[^\W\d_][\w./ ]{0,15})?")
_TIME = r"(?:[, T]+\d\d?:.*)?"
_DAY_OR_MONTH = rf"(?:\d\d?(?:st|nd|rd|th)?|{_MONTH})"
_DATES: list[tuple[str, list[DateLayout], bool]] = [
    (rf"\d\d([-/.])\d\d\1\d\d{_TIME}", ["day_first", "month_first", "year_first"], True),
    (rf"(?:\d\d?/\d\d?/|\d\d?[-/ ]{_MONTH}[-/ ]|{_MONTH} \d\d?,? )\d\d{_TIME}", ["day_first", "month_first"], True),
    (rf"{WEEKDAY}?{_DAY_OR_MONTH}[-/. ]+{_DAY_OR_MONTH}[-/., ]+\d{{4}}{_TIME}", ["day_first", "month_first"], False),
    (r"(?:19|20)\d\d[-/]\d\d", ["year_and_month"], False),
    (r"(?:19|20)\d{6}", ["eight_digits"], False),
    (rf"\d{{4}}[-/. ](?:\d\d?|{_MONTH})[-/. ]\d\d?{_TIME}", ["year_first"], False),
]
"""Each has a pattern, the layouts that it may stand for, and whether its years have two digits.

A layout also reads years of four digits and ISO 8601, so the first that is not rare in a column serves it best.
"""
MOST_STRAYS = 0.02
"""This share of a column's values may have digits and still be unreadable."""
_CLOCK = rf"(?:{DAYS} )?[-+]?\d+{MINUTES}(?: ?[ap]m)?"
_ENDS_IN_OFFSET = re.compile(rf":[\d.]+ ?(?:[ap]m ?)?{OFFSET}$", re.IGNORECASE)
_IP_ADDRESS = re.compile(r"[12]?\d?\d(?:\.[12]?\d?\d){3}")
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_CONVERSIONS: list[dict[str, float]] = [
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "ft": 304.8, "mi": 1609344, "mile": 1609344},
    {"ml": 1, "cl": 10, "dl": 100, "l": 1e3},
    {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600},
    {"day": 1, "week": 7, "month": 30.4375, "year": 365.25},
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
    {"wh": 1, "kwh": 1e3, "mwh": 1e6},
]
_MOST_SPELLINGS = 12
_LEAST_DIGITS_OF_A_CODE, _MOST_DIGITS = 9, 15


class Shape(NamedTuple):
    """The values that differ only in their digits."""

    least: str
    greatest: str
    rows: int


def date_formats(shapes: Sequence[Shape]) -> list[Format]:
    """Return the ways to read the column as dates, or as times of day."""

    def is_common(pattern: str) -> bool:
        matching = (shape.rows for shape in shapes if re.fullmatch(pattern, shape.least, re.IGNORECASE))
        return sum(matching) > MOST_STRAYS * sum(shape.rows for shape in shapes)

    for pattern, layouts, has_short_years in _DATES:
        if is_common(pattern):
            has_zone = any(_ENDS_IN_OFFSET.search(shape.least) for shape in shapes)
            return [Moment(has_zone, layout, has_short_years) for layout in layouts]
    return [Duration("text")] if is_common(_CLOCK) else []


def number_formats(shapes: Sequence[Shape]) -> list[Format]:
    """Return the column's currency and units with each decimal mark."""
    currencies, units = affixes(shapes)
    currency = [each for each in currencies if _stem(each) == _stem(next(iter(currencies)))][:_MOST_SPELLINGS]
    factors = _factors(units, sum(shape.rows for shape in shapes))
    signs = [sign for sign in ASCII_SIGNS if any(sign in shape.least for shape in shapes)]
    return [Numeral("decimal_point", currency, factors, signs), Numeral("decimal_comma", currency, factors, signs)]


def affixes(shapes: Sequence[Shape]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the rows of each currency and of each unit, the commonest first."""
    currencies: Counter[str] = Counter()
    units: Counter[str] = Counter()
    for shape in shapes:
        if match := _NUMERAL.fullmatch(shape.least.translate(str.maketrans(ASCII_SIGNS)).strip()):
            before, after = match["before"].strip("-+( "), match["after"].strip(") ")
            for affix in filter(_is_currency, (before, after)):
                currencies[affix] += shape.rows
            if after and not _is_currency(after) and _UNIT.fullmatch(after):
                units[after] += shape.rows
    return dict(currencies.most_common()), dict(units.most_common())


def are_codes(shapes: Sequence[Shape]) -> bool:
    """Return whether the values are digits that name something, as postal codes and telephone numbers do."""
    if all(_IP_ADDRESS.fullmatch(shape.greatest) for shape in shapes):
        return True
    rows = sum(shape.rows for shape in shapes)
    shapes = [shape for shape in shapes if re.fullmatch(r"\+?[\d ]+", shape.least)]
    if sum(shape.rows for shape in shapes) < 0.9 * rows:
        return False
    lengths = {sum(map(str.isdigit, shape.least)) for shape in shapes}
    if any(re.match(r"0\d", shape.least) for shape in shapes) or max(lengths) > _MOST_DIGITS:
        return True
    return min(lengths) >= _LEAST_DIGITS_OF_A_CODE and (len(lengths) == 1 or shapes[0].least.startswith("+"))


def marks_thousands(shapes: Sequence[Shape], has_many_values: bool) -> bool:
    """Decide for a column in which three digits follow every mark, so that 3,750 may also be 3.75.

    Whoever writes 950 without decimals does not write exactly three for all the other values.
    """
    numbers = [match[0] for shape in shapes if (match := re.search(r"\d[\d.,]*", shape.greatest))]
    longest_bare = max((len(number) for number in numbers if number.isdigit() and int(number)), default=0)
    return longest_bare == 3 or (0 < longest_bare < 3 and has_many_values)


def _is_currency(text: str) -> bool:
    has_sign = len(text) <= 3 and any(unicodedata.category(each) == "Sc" for each in text)
    return has_sign or _CURRENCY_CODE.fullmatch(text) is not None


def _stem(unit: str) -> str:
    unit = unit.lower().rstrip(".")
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _factors(units: dict[str, int], rows: int) -> dict[str, float]:
    """Return the factor from each unit to the commonest one. A letter after a few numbers, as in 12b, is no unit."""
    if not units:
        return {}
    if units.keys() <= _MAGNITUDES.keys() and (len(units) > 1 or sum(units.values()) < rows) and {*units} != {"B"}:
        return {unit: _MAGNITUDES[unit] for unit in units}
    commonest = _stem(next(iter(units)))
    sizes = next((each for each in _CONVERSIONS if commonest in each), {commonest: 1})
    known = [unit for unit in units if _stem(unit) in sizes][:_MOST_SPELLINGS]
    if 2 * sum(units[unit] for unit in known) < rows:
        return {}
    return {unit: float(sizes[_stem(unit)] / sizes[commonest]) for unit in known}
