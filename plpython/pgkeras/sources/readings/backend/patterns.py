"""For each format, a pattern that admits only the texts that the server's own cast then reads rightly.

No locale or DateStyle changes the result: a number reaches its cast with a decimal point, and a date year first.
"""

from __future__ import annotations

from typing import NamedTuple

from pgkeras.db.names import literal
from pgkeras.sources.readings.spec import ASCII_SIGNS, Moment, Numeral

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", r"\n", "none", "nil", "missing", "unknown"),
    *("?", "-", "--", ".", "0000-00-00", "0000-00-00 00:00:00"),
)
MOST_CHARACTERS = 48
MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?"),
    *("sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[, ]+)"
DAYS = "-?[0-9]{1,6} days?"
MINUTES = r":[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,9})?)?"
OFFSET = r"(?:z|utc|gmt|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?)"

_BLANKS = literal(" \t\r\n")
_UNIT = "_"
"""This stands in for a currency or a unit while a text is matched."""
_EXPONENT = r"(?:[eE][-+]?(?:2[0-5]|[01]?[0-9])?[0-9])?"
"""No number of MOST_CHARACTERS with such an exponent is beyond a float8."""
_TWELVE_HOURS = rf"(?:0?[1-9]|1[0-2]){MINUTES} ?[ap]m"
_STRING = r'"(?:[^"\\]|\\.)*"'
_FLAT_ARRAY = rf"^\[(?:(?:{_STRING}|[-.0-9a-z]+)(?:, (?:{_STRING}|[-.0-9a-z]+))*)?\]$"
_FIELDS = {"y": "(?:[0-9]{2}){1,2}", "m": "(?:[0-9]{1,2}|[a-z]{3,9})", "d": "[0-9]{1,2}(?:st|nd|rd|th)?"}
_ORDERS = {"year_first": "ymd", "day_first": "dmy", "month_first": "mdy"}


class Parsed(NamedTuple):
    fits: str
    """This SQL condition holds if the text has the format."""
    value: str
    """This SQL may be evaluated only if it does."""


def trimmed_sql(text: str) -> str:
    return f'btrim(({text}) COLLATE "C", {_BLANKS})'


def is_missing_sql(text: str) -> str:
    return f"lower({trimmed_sql(text)}) IN ({', '.join(map(literal, MISSING))})"


def numeral(written: Numeral, text: str) -> Parsed:
    point, group = (".", ",") if written.decimal == "decimal_point" else (",", ".")
    for sign in written.signs:
        text = f"replace({text}, {literal(sign)}, {literal(ASCII_SIGNS[sign])})"
    text = trimmed_sql(text)
    for currency in _longest_first(written.currency):
        text = f"replace({text}, {literal(currency)}, '{_UNIT}')"
    units = _longest_first([*written.units])
    factors = " ".join(f"WHEN strpos({text}, {literal(unit)}) > 0 THEN {written.units[unit]!r}" for unit in units)
    for unit in units:
        text = f"replace({text}, {literal(unit)}, '{_UNIT}')"

    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|{indian}"
    number = rf"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}"
    before, after = f"(?:{_UNIT} ?)?", f"(?: ?{_UNIT})?" * (bool(written.currency) + bool(units))
    pattern = rf"^(?:(?:[-+]?{before}|{before}[-+]){number}|{before}[(]{before}{number}{after}[)]){after}$"
    dropped = f"){_UNIT} '{group}"
    value = f"translate({text}, '({point}' || {literal(dropped)}, '-.')"
    if any(factor != 1 for factor in written.units.values()):
        value = f"({value}::numeric * CASE {factors} ELSE 1 END)"
    return Parsed(f"(length({text}) <= {MOST_CHARACTERS} AND {text} ~ {literal(pattern)})", f"{value}::float8")


def moment(written: Moment, text: str) -> Parsed:
    """Every layout also admits ISO 8601, which is how JSON gives a column that has since become a date."""
    date = _year_first(written, trimmed_sql(text))
    value = f"{date}::timestamptz"
    if not written.has_zone:
        has_offset = f"{trimmed_sql(text)} ~* {literal(f':[0-9.]+ ?(?:[ap]m ?)?{OFFSET}$')}"
        value = f"CASE WHEN {has_offset} THEN {value}::timestamp ELSE {date}::timestamp END"
    time = rf"(?:[ t]+(?:(?:[01]?[0-9]|2[0-3]){MINUTES}|{_TWELVE_HOURS}) ?{OFFSET}?)?"
    return Parsed(f"{date} ~* {literal(f'^{_real_dates()}{time} ?$')}", value)


def clock(text: str) -> Parsed:
    """Read a time of day or a duration as a number of seconds."""
    text = trimmed_sql(text)
    span = f"CASE WHEN {text} ~* 'm$' THEN {text}::time::interval ELSE {text}::interval END"
    pattern = f"^(?:(?:{DAYS} )?[-+]?[0-9]{{1,5}}{MINUTES}|{DAYS}|{_TWELVE_HOURS})$"
    return Parsed(f"{text} ~* {literal(pattern)}", seconds_sql(span))


def strings(text: str) -> Parsed:
    """Between its brackets, a flat JSON array is written as SQL writes one."""
    text = f'{text} COLLATE "C"'
    is_flat = f"""{text} ~ {literal(_FLAT_ARRAY)}"""
    listed = f"('{{' || substr(left({text}, -1), 2) || '}}')::text[]"
    return Parsed(f"({is_flat} OR {text} ~ '^[^[{{]')", f"CASE WHEN {is_flat} THEN {listed} ELSE ARRAY[{text}] END")


def seconds_sql(span: str) -> str:
    return f"date_part('epoch', {span})"


def _year_first(written: Moment, text: str) -> str:
    """Put a date's fields in the order of ISO 8601. The server is many times slower at a pattern that captures."""
    if written.layout is None:
        return text
    if written.layout == "year_and_month":
        date = f"translate({text}, '/', '-') || '-01'"
        return f"CASE WHEN {text} ~ '^[0-9]{{4}}[-/][0-9]{{2}}$' THEN {date} ELSE {text} END"
    if written.layout == "eight_digits":
        date = f"left({text}, 4) || '-' || substr({text}, 5, 2) || '-' || right({text}, 2)"
        return f"CASE WHEN {text} ~ '^[0-9]{{8}}$' THEN {date} ELSE {text} END"
    order, text = _ORDERS[written.layout], f"ltrim(regexp_replace({text}, '^{WEEKDAY}|  +', ' ', 'gi'))"
    start = literal("^" + "[-/., ]{1,2}".join(_FIELDS[each] for each in order) + "(?:[, ]+|$)")
    dashed = f"replace(translate({text}, '/., ', '----'), '--', '-')"
    year, month, day = (f"split_part({dashed}, '-', {order.index(each) + 1})" for each in "ymd")
    if written.has_short_years:  # The server also takes such a year to be the one nearest to 2020.
        year = f"lpad({year}, 4, CASE WHEN {year} < '70' THEN '20' ELSE '19' END)"
    time = f"regexp_replace({text}, {start}, '', 'i')"
    date = f"{year} || '-' || {month} || '-' || rtrim({day}, 'stndrhSTNDRH') || ' ' || {time}"
    return f"CASE WHEN {text} ~* {start} THEN {date} ELSE {text} END"


def _real_dates() -> str:
    """Return a pattern for the days that exist, since the cast would fail on the 30th of February."""

    def months(*numbers: int) -> str:
        return "(?:" + "|".join(f"{'0?' * (each < 10)}{each}|{MONTHS[each - 1]}" for each in numbers) + ")"

    days = (
        f"{months(*range(1, 13))}-(?:0?[1-9]|1[0-9]|2[0-8])"
        f"|{months(1, *range(3, 13))}-(?:29|30)|{months(1, 3, 5, 7, 8, 10, 12)}-31"
    )
    fourth = "(?:0[48]|[2468][048]|[13579][26])"
    return f"(?:(?:[1-9][0-9]{{3}}|0001)-(?:{days})|(?:[1-9][0-9]{fourth}|{fourth}00)-{months(2)}-29)"


def _longest_first(texts: list[str]) -> list[str]:
    return sorted(texts, key=lambda text: (-len(text), text))
