"""The formats that a text column may have, as proposed from the shapes of its values."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pgkeras.engine.survey.scans import FEW_VALUES, REPEATS
from pgkeras.sources.readings.backend.patterns import DAYS, ISO_SPAN, MINUTES, MONTHS, OFFSET, ONE_COLON, SPANS, WEEKDAY
from pgkeras.sources.readings.spec import (
    ASCII_SIGNS,
    DATE_SIGNS,
    FIRST_YEARS,
    Coordinate,
    DateLayout,
    Duration,
    Format,
    Moment,
    Numeral,
)

_CURRENCIES = "usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|rub|krw|sgd|hkd|kr|rs|rp"
_SPELLINGS_OF_CURRENCIES = (
    ("$", "USD", "US$"), ("£", "GBP"), ("¥", "JPY", "円"), ("₹", "INR", "Rs", "Rs."), ("€", "EUR"), ("R$", "BRL"),
)  # fmt: skip
_WRITTEN_WITH_A_POINT = ("$", "£", "¥", "₹")
_MONTH = f"(?:{'|'.join(MONTHS)})"
START_OF_A_VALUE = rf"^[^a-z0-9]*{WEEKDAY}?(?:(?:{_CURRENCIES}|{_MONTH}|pt|[a-z]{{1,2}}[$])[^a-z0-9]*)?[0-9]"
"""Every number, date and time of day matches this, whatever its case, and few other texts do."""

_NUMERAL = re.compile(
    r"(?P<before>\D*?)[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?(?P<after>(?:\D*\D)?(?:(?<=[a-z])[23])?\)?)",
    re.ASCII,
)
_CURRENCY_CODE = re.compile(rf"(?:{_CURRENCIES})\.?", re.IGNORECASE)
_UNIT = re.compile(r"[%‰°/]?(?:[^\W\d_][\w./ ]{0,15})?")
_TIME = r"(?:[, T]+\d\d?[:.].*)?"
_DAY_OR_MONTH = rf"(?:\d\d?(?:st|nd|rd|th)?|{_MONTH})"
_DATES: list[tuple[str, list[DateLayout], bool]] = [
    (rf"\d\d([-/.])\d\d\1\d\d{_TIME}", ["day_first", "month_first", "year_first"], True),
    (rf"(?:\d\d?/\d\d?/|\d\d?[-/ ]{_MONTH}[-/ ]|{_MONTH} \d\d?,? )\d\d{_TIME}", ["day_first", "month_first"], True),
    (rf"{WEEKDAY}?{_DAY_OR_MONTH}[-/. ]+{_DAY_OR_MONTH}[-/., ]+\d{{4}}{_TIME}", ["day_first", "month_first"], False),
    (r"(?:19|20)\d\d[-/]\d\d", ["year_and_month"], False),
    (r"(?:19|20)\d{6}", ["eight_digits"], False),
    (rf"\d{{4}}[-/. ] ?(?:\d\d?|{_MONTH})[-/. ] ?\d\d?[. ]?{_TIME}", ["year_first"], False),
]
"""Each has a pattern, the layouts that it may stand for, and whether its years have two digits.

A layout also reads years of four digits and ISO 8601, so the first that is not rare in a column serves it best.
"""
MOST_UNREADABLE = 0.02
"""This share of a column's values may have digits and still be unreadable."""
_WITH_UNITS = rf"(?:\d+ ?(?:{'|'.join(SPANS)}) ?){{2,4}}"
_CLOCK = rf"(?:{DAYS} )?[-+]?\d+{MINUTES}(?: ?[ap]m)?|{ONE_COLON}|(?=.*T){ISO_SPAN}|{_WITH_UNITS}"
_DOTTED_TIME = re.compile(r" \d\d?\.\d\d\.\d\d")
_LAST_YEAR_OF_THE_PAST = 2035
"""Dates are taken to begin by this year, and births to end by it. A fit cannot depend on today's date."""
_ENDS_IN_OFFSET = re.compile(rf":[\d.]+ ?(?:[ap]m ?)?{OFFSET}$", re.IGNORECASE)
_POINT = re.compile(r"\(?-?\d+\.\d+ *, *-?\d+\.\d+\)?")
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
_MOST_DECIMAL_CODES, _MOST_PLACES_IN_A_CODE = 200, 4
_LEAST_DIGITS_OF_A_CODE, _MOST_DIGITS = 9, 15


class Shape(NamedTuple):
    """The values that differ only in their digits."""

    least: str
    greatest: str
    rows: int
    values: int
    has_final_zero: bool


def date_formats(shapes: Sequence[Shape]) -> list[Format]:
    """Return the formats of dates, or of times of day, that could read a column whose texts have these shapes."""

    signs = [sign for sign in DATE_SIGNS if any(sign in shape.least for shape in shapes)]
    in_ascii = str.maketrans(DATE_SIGNS)

    def is_common(pattern: str) -> bool:
        matching = (
            each.rows for each in shapes if re.fullmatch(pattern, each.least.translate(in_ascii), re.IGNORECASE)
        )
        return sum(matching) > MOST_UNREADABLE * sum(shape.rows for shape in shapes)

    for pattern, layouts, has_short_years in _DATES:
        if is_common(pattern):
            has_zone = any(_ENDS_IN_OFFSET.search(shape.least) for shape in shapes)
            is_dotted = any(_DOTTED_TIME.search(shape.least) for shape in shapes)
            return [Moment(has_zone, each, has_short_years, has_dotted_time=is_dotted, signs=signs) for each in layouts]
    return [Duration("text", _has_minutes_first(shapes))] if is_common(_CLOCK) else []


def point_formats(shapes: Sequence[Shape]) -> list[Format]:
    """Return the first axis, if the values are pairs such as a latitude and a longitude."""
    pairs = (shape.rows for shape in shapes if _POINT.fullmatch(shape.least))
    return [Coordinate("x")] if 2 * sum(pairs) > sum(shape.rows for shape in shapes) else []


def first_year(years: Collection[int], are_births: bool) -> int:
    """Choose the hundred years in which these years lie closest together, and then in the middle.

    Only the last two digits of each year count.
    """

    def misfit(first: int) -> tuple[int, bool, int, float]:
        placed = [first + (year - first) % 100 for year in years]
        low, high = min(placed), max(placed)
        is_too_late = (high if are_births else low) > _LAST_YEAR_OF_THE_PAST
        return high - low, is_too_late, -low, abs(first + 50 - (low + high) / 2)

    return min(FIRST_YEARS, key=misfit)


def number_formats(shapes: Sequence[Shape]) -> list[Format]:
    """Return the column's currency and units with each decimal mark."""
    currencies, units = affixes(shapes)
    spellings = spellings_of(next(iter(currencies))) if currencies else ()
    currency = [each for each in currencies if spellings_of(each) == spellings][:_MOST_SPELLINGS]
    if len(spellings) > 1:  # The database's encoding may lack a sign that does not occur.
        currency += [each for each in spellings if each.isascii() and each not in currency]
    factors = _factors(units, sum(shape.rows for shape in shapes))
    signs = [sign for sign in ASCII_SIGNS if any(sign in shape.least for shape in shapes)]
    return [Numeral("decimal_point", currency, factors, signs), Numeral("decimal_comma", currency, factors, signs)]


def spellings_of(currency: str) -> tuple[str, ...]:
    stem = currency.lower().rstrip(".")
    return next((each for each in _SPELLINGS_OF_CURRENCIES if stem in map(str.lower, each)), (stem,))


def affixes(shapes: Sequence[Shape]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the rows of each currency and of each unit, the commonest first."""
    currencies: Counter[str] = Counter()
    units: Counter[str] = Counter()
    for shape in shapes:
        if match := _NUMERAL.fullmatch(shape.least.translate(str.maketrans(ASCII_SIGNS)).strip()):
            before, after = match["before"].strip("-+( "), match["after"].strip(")- ")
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


def are_spelt_like_codes(shapes: Sequence[Shape], written: Numeral) -> bool:
    """Return whether the values are spelt as nobody spells amounts, though each can be read as a number."""
    if written.currency:
        return False
    rows, values = sum(shape.rows for shape in shapes), sum(shape.values for shape in shapes)

    def matching(pattern: str) -> list[Shape]:
        return [shape for shape in shapes if re.fullmatch(pattern, shape.greatest)]

    if len(written.units) > 1 and written.units.keys() <= _MAGNITUDES.keys():
        # Amounts run from 999K on to 1.2M. Seats such as 12B and 3K do not.
        sizes = {*written.units.values()}
        return len(sizes) > 1 and (1e6 not in sizes or not matching(r".*(\d{3}|[.,]\d).*"))
    if sum(shape.rows for shape in matching(r"\d+[eE]\d+")) >= 0.9 * rows:
        return True
    if values <= FEW_VALUES and matching(r"\d-"):  # These are grades.
        return True
    # An amount has a fixed number of decimals or of significant digits, or else no final zero. 3.9 and 3.10 have not.
    decimals = {shape: len(shape.least.partition(".")[2]) for shape in matching(r"\d+\.\d+")}
    significant = {len(shape.greatest.replace(".", "").lstrip("0")) for shape in decimals}
    is_padded = any(shape.has_final_zero and 1 < places <= _MOST_PLACES_IN_A_CODE for shape, places in decimals.items())
    do_repeat = values <= min(_MOST_DECIMAL_CODES, rows / REPEATS)
    return is_padded and do_repeat and len({*decimals.values()}) > 1 and len(significant) > 1 and not matching("-.*")


def marks_thousands(shapes: Sequence[Shape], written: Numeral, has_many_values: bool) -> bool:
    """Return whether a mark is for thousands, where three digits follow every mark and so 3,750 may also be 3.75.

    Whoever writes 950 without decimals does not write exactly three for all the other values. Money has three
    decimals only in small prices, such as $3.499 or 1,659 € for fuel.
    """
    numbers = [match[0] for shape in shapes if (match := re.search(r"\d[\d.,]*", shape.greatest))]
    if written.currency:
        largest = max((int(re.split("[.,]", each)[0]) for each in numbers if not each.isdigit()), default=0)
        has_point = spellings_of(written.currency[0])[0] in _WRITTEN_WITH_A_POINT
        if (largest >= 10 or any("," in number for number in numbers)) if has_point else largest >= 3:
            return True
    longest_bare = max((len(number) for number in numbers if number.isdigit() and int(number)), default=0)
    return longest_bare == 3 or (0 < longest_bare < 3 and has_many_values)


def _has_minutes_first(shapes: Sequence[Shape]) -> bool:
    """Return whether times are minutes and seconds, as they are with tenths of a second or if 1:00:00 follows 59:59."""
    short = [shape.greatest for shape in shapes if re.fullmatch(ONE_COLON, shape.greatest)]
    long = [shape.greatest for shape in shapes if re.fullmatch(r"\d+:\d\d:[\d.]+", shape.greatest)]
    minutes, hours = (max((int(text.partition(":")[0]) for text in each), default=0) for each in (short, long))
    return any("." in text for text in short) or (0 < hours < minutes and 24 < minutes < 60)


def _is_currency(text: str) -> bool:
    others = [unicodedata.category(each) for each in text if not each.isalpha() and each != "."]
    return (len(text) <= 3 and others == ["Sc"]) or text == "円" or _CURRENCY_CODE.fullmatch(text) is not None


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
