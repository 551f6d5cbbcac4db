"""For each format, a pattern that admits only the texts that the server's own cast then reads rightly.

No locale or DateStyle changes the result: a number reaches its cast with a decimal point, and a date year first.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pgkeras.db.names import literal
from pgkeras.sources.readings.spec import ASCII_SIGNS, DATE_SIGNS, Duration, Moment, Numeral, Truth

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", r"\n", "none", "nil", "missing", "unknown"),
    *("?", "-", "--", ".", "0000-00-00", "0000-00-00 00:00:00"),
)
MISSING_OR_ZERO = ("-", "--", "none", "nil")
MISSING_ANSWERS = tuple(each for each in MISSING if each != "unknown")
"""Beside yes and no, 'unknown' is a third answer."""
YES_AND_NO = ((("true", "t"), ("false", "f")), (("yes", "y"), ("no", "n")), (("on",), ("off",)), (("1",), ("0",)))
MOST_CHARACTERS = 48
MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?"),
    *("sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[, ]+)"
DAYS = "-?[0-9]{1,6} days?"
MINUTES = r":[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,9})?)?"
OFFSET = r"(?:z|utc|gmt|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?)"
SPANS = ("(?:d|days?)", "(?:h|hrs?|hours?)", "(?:m|mins?|minutes?)", "(?:s|secs?|seconds?)")
ISO_SPAN = "P(?:[0-9]{1,6}D)?(?:T(?=[0-9])(?:[0-9]{1,6}H)?(?:[0-9]{1,6}M)?(?:[0-9]{1,6}(?:[.][0-9]{1,9})?S)?)?"
ONE_COLON = "[-+]?[0-9]{1,5}:[0-5][0-9](?:[.][0-9]{1,9})?"

_BLANKS = literal(" \t\r\n")
_UNIT = "_"
"""This stands in for a currency or a unit while a text is matched."""
_EXPONENT = r"(?:[eE][-+]?(?:2[0-5]|[01]?[0-9])?[0-9])?"
"""No number of MOST_CHARACTERS with such an exponent is beyond a float8."""
_REFUSED_ESCAPES, _FIRST_GROUP = r"(\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..|\\u0000", r"\1"
_TWELVE_HOURS = rf"(?:0?[1-9]|1[0-2]){MINUTES} ?[ap]m"
_STRING = r'"(?:[^"\\]|\\.)*"'
_FLAT_ARRAY = rf"^\[(?:(?:{_STRING}|[-.0-9a-z]+)(?:, (?:{_STRING}|[-.0-9a-z]+))*)?\]$"
_FIELDS = {"y": "(?:[0-9]{2}){1,2}", "m": "(?:[0-9]{1,2}|[a-z]{3,9})", "d": "[0-9]{1,2}(?:st|nd|rd|th)?"}
_WITH_COLONS, _WITH_SPACE = r"\1:\2:", r"\1 \2"
_ORDERS = {"year_first": "ymd", "day_first": "dmy", "month_first": "mdy"}


class Parsed(NamedTuple):
    fits: str
    """This SQL condition holds if the text has the format."""
    value: str
    """This SQL may be evaluated only if it does."""


def trimmed_sql(text: str) -> str:
    return f'btrim(({text}) COLLATE "C", {_BLANKS})'


def word_sql(text: str) -> str:
    return f"lower({trimmed_sql(text)})"


def as_word(text: str) -> str:
    """Return what `word_sql` makes of a text."""
    return "".join(each.lower() if each.isascii() else each for each in text.strip(" \t\r\n"))


def pairs_among(words: set[str]) -> list[tuple[tuple[str, ...], ...]]:
    return [pair for pair in YES_AND_NO if words & {*pair[0], *pair[1]}]


def has_each_side(words: set[str]) -> bool:
    """Tell whether each yes has its no. In T, F and N, the N has no Y, and so is a third class."""
    return all(words.intersection(side) for pair in pairs_among(words) for side in pair)


def is_among_sql(text: str, words: Iterable[str]) -> str:
    return f"{word_sql(text)} IN ({', '.join(map(literal, words))})"


def is_missing_sql(text: str) -> str:
    return is_among_sql(text, MISSING)


def truth(written: Truth, text: str) -> Parsed:
    yes, no = (is_among_sql(text, [word for pair in YES_AND_NO for word in pair[side]]) for side in (0, 1))
    value = f"CASE WHEN {yes} THEN {literal(written.yes)} WHEN {no} THEN {literal(written.no)} ELSE {text} END"
    return Parsed(f"NOT {is_among_sql(text, MISSING_ANSWERS)}", value)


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
    digits = rf"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)"
    number = digits + _EXPONENT
    before, after = f"(?:{_UNIT} *)?", f"(?: ?{_UNIT})?" * (bool(written.currency) + bool(units))
    signed = rf"(?:[-+]?{before}|{before}[-+]){number}|{before}(?:[(]{before}{number}{after}[)]|{digits}-)"
    zero = f"|{_UNIT} *--?|--? *{_UNIT}" * bool(written.currency)  # Accountants write $ - for nothing.
    pattern = f"^(?:(?:{signed}){after}{zero})$"
    dropped = f"){_UNIT} '{group}"
    plain = f"translate({text}, '({point}' || {literal(dropped)}, '-.')"
    # A dash at the end is a minus sign in 12.50-, and stands for no cents in 12.-.
    value = f"""(CASE WHEN right({plain}, 1) <> '-' THEN {plain} WHEN {text} !~ '[0-9]' THEN '0'
        ELSE CASE WHEN {text} ~ '[0-9]-' THEN '-' ELSE '' END || rtrim({plain}, '-') END)"""
    if any(factor != 1 for factor in written.units.values()):
        value = f"({value}::numeric * CASE {factors} ELSE 1 END)"
    return Parsed(f"(length({text}) <= {MOST_CHARACTERS} AND {text} ~ {literal(pattern)})", f"{value}::float8")


def moment(written: Moment, text: str) -> Parsed:
    """Read a date or a timestamp. Every layout also admits ISO 8601, which is how JSON gives a column of dates."""
    for sign in written.signs:
        text = f"replace({text}, {literal(sign)}, {literal(DATE_SIGNS[sign])})"
    date = _year_first(written, trimmed_sql(text))
    value = f"{date}::timestamptz"
    if not written.has_zone:
        has_offset = f"{trimmed_sql(text)} ~* {literal(f':[0-9.]+ ?(?:[ap]m ?)?{OFFSET}$')}"
        value = f"CASE WHEN {has_offset} THEN {value}::timestamp ELSE {date}::timestamp END"
    time = rf"(?:[ t]+(?:(?:[01]?[0-9]|2[0-3]){MINUTES}|{_TWELVE_HOURS}) ?{OFFSET}?)?"
    return Parsed(f"{date} ~* {literal(f'^{_real_dates()}{time} ?$')}", value)


def clock(written: Duration, text: str) -> Parsed:
    """Read a time of day or a duration as a number of seconds."""
    text = trimmed_sql(text)
    with_units = "(?=[0-9])" + "".join(f"(?:[0-9]{{1,6}} ?{unit} ?)?" for unit in SPANS)
    pattern = f"^(?:(?:{DAYS} )?[-+]?[0-9]{{1,5}}{MINUTES}|{DAYS}|{_TWELVE_HOURS}|{ONE_COLON}|{with_units})$"
    # The server takes 45:00 for hours but 45:00.5 for minutes, so neither is left to its cast.
    first, second = (f"split_part({text}, ':', {place})::float8" for place in (1, 2))
    unit = 1 if written.has_minutes_first else 60
    spaced = f"regexp_replace({text}, '([a-z])([0-9])', {literal(_WITH_SPACE)}, 'gi')"
    value = f"""CASE WHEN {text} ~ '^{ONE_COLON}$'
            THEN (60 * abs({first}) + {second}) * CASE WHEN {text} ~ '^-' THEN -{unit} ELSE {unit} END
        WHEN {text} ~* '[ap]m$' THEN {seconds_sql(f"{text}::time::interval")}
        WHEN {text} ~ '^P|:' THEN {seconds_sql(f"{text}::interval")} ELSE {seconds_sql(f"{spaced}::interval")} END"""
    return Parsed(f"({text} ~* {literal(pattern)} OR {text} ~ '^(?=..){ISO_SPAN}$')", value)


def point(text: str) -> Parsed:
    """Read a point. The server casts 1.5, 2 to one, with or without brackets."""
    text, pair = trimmed_sql(text), " *, *".join([f"[-+]?[0-9]{{1,24}}(?:[.][0-9]{{1,24}})?{_EXPONENT}"] * 2)
    return Parsed(f"{text} ~ {literal(f'^(?:{pair}|[(]{pair}[)])$')}", f"{text}::point")


def document_sql(text: str) -> str:
    return f"CASE WHEN NOT {is_missing_sql(text)} THEN {jsonb_sql(text)} END"


def jsonb_sql(text: str) -> str:
    """Return SQL for JSON text as jsonb, without the escapes that jsonb refuses: a zero, and half a surrogate pair."""
    backslash, escape = literal("\\" * 2), literal("\\u")
    unambiguous = f"""replace({text} COLLATE "C", {backslash}, {escape} || '005c')"""
    kept = f"regexp_replace({unambiguous}, {literal(_REFUSED_ESCAPES)}, {literal(_FIRST_GROUP)}, 'gi')"
    return f"""(CASE WHEN strpos({text} COLLATE "C", {escape}) > 0 THEN {kept} ELSE {text} COLLATE "C" END)::jsonb"""


def json_number_sql(text: str) -> str:
    """Return SQL for a jsonb number, which is written without an exponent, as the nearest float8."""
    size = f"abs({text}::numeric)"
    return f"""(CASE WHEN length({text}) < 300 THEN {text} WHEN {size} < 1e-307 THEN '0'
        WHEN {size} > 1.797e308 THEN 'Infinity' ELSE {text} END)::float8"""


def strings(text: str) -> Parsed:
    """Read a flat JSON array of strings, which between its brackets is written as SQL writes an array."""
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
    start = literal("^" + "[-/., ]{1,2}".join(_FIELDS[each] for each in order) + "[.]?(?:[, ]+|$)")
    dashed = f"replace(translate({text}, '/., ', '----'), '--', '-')"
    year, month, day = (f"split_part({dashed}, '-', {order.index(each) + 1})" for each in "ymd")
    if written.has_short_years or written.layout != "year_first":
        year = f"lpad({year}, 4, CASE WHEN {year} < '{written.first_year % 100:02}' THEN '20' ELSE '19' END)"
    time = f"regexp_replace({text}, {start}, '', 'i')"
    if written.has_dotted_time:
        time = f"regexp_replace({time}, '^([0-9]+)[.]([0-9]+)[.]', {literal(_WITH_COLONS)})"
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
