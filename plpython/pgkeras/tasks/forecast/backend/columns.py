"""Turning the columns that madlib_fit_series names into a forecaster that has not been measured yet."""

from __future__ import annotations

import re
from collections import Counter

from pgkeras import errors
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.tasks.forecast.backend import readings, zones
from pgkeras.tasks.forecast.backend.features import category_feature, number_feature
from pgkeras.tasks.forecast.backend.options import Options
from pgkeras.tasks.forecast.backend.packing import time_type_of
from pgkeras.tasks.forecast.spec.events import Holidays
from pgkeras.tasks.forecast.spec.forecast import MAX_SIGNALS, Forecast, Known

_CODED_DATES = {
    "YYYYMMDD": ("(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])", "to_date({0}, 'YYYYMMDD')"),
    "YYYYMM": ("(0[1-9]|1[0-2])", "to_date({0}, 'YYYYMM')"),
    "YYYYWW": ("([0-4][0-9]|5[0-3])", "to_date({0}, 'IYYYIW')"),
    "YYYYQ": ("[1-4]", "make_date({0}::int / 10, {0}::int % 10 * 3 - 2, 1)"),
}


def first_forecast(session: Session, options: Options, source: Relation) -> tuple[Forecast, int, str | None]:
    """Return the unmeasured forecaster, the number of rows that have a time, and the zone of a timestamptz."""
    columns = catalog.columns(session, source)
    target = catalog.pick(columns, options.target, source, "target")
    keys = [catalog.pick(columns, name, source, "series") for name in options.series or []]
    features = [catalog.pick(columns, name, source, "features") for name in options.features or []]
    others = [column for column in columns if column not in [target, *keys, *features]]
    time_name = options.time_column or _only_time(session, source, columns, others, options.words)
    time = catalog.pick(columns, time_name, source, "time_column")
    for name, count in Counter(column.name for column in [target, time, *keys, *features]).items():
        if count > 1:
            message = f'column "{name}" is named more than once among target, time_column, series and features'
            raise PgKerasError(errors.INVALID_PARAMETER, message)
    for name in sorted(options.words.keys() - {column.name for column in [target, time, *features]}):
        message = f'encoding names "{errors.excerpt(name)}", which is not the target, the time column or a feature'
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    found = readings.found_readings(session, source, time, [target, *features], options.words)
    if found:
        source = readings.read_source(session, source, [time, target, *features], found)
        time, target, *features = catalog.columns(session, source)
    time_type = time_type_of(time)
    if time_type is None:
        cast = f"{time.sql}::bigint" if time.type_class == "number" else casts.to_time(time)
        raise _wrong_type(time, source, "a date, a timestamp or an integer", cast)
    if target.type_class != "number":
        raise _wrong_type(target, source, "a number", casts.to_number(target))

    rows, hours = _count_rows(session, source, time, target)
    zone = zones.found_zone(session, source, time.sql, hours) if time_type == "timestamptz" else None
    if time_type == "integer" and options.step is None:
        _refuse_coded_dates(session, source, time)
    known = [_known(session, column, source, target) for column in features]
    assert options.horizon is not None
    names, zero_fill = [key.name for key in keys], options.zero_fill
    forecast = Forecast(target.name, time.name, time_type, names, options.horizon, known, zero_fill, zero_fill)
    forecast.readings = found
    if options.holidays is not None:
        if time_type == "integer":
            message = f'holidays need dates, and column "{time.name}" of {source} holds integers'
            raise PgKerasError(errors.INVALID_PARAMETER, message)
        forecast.holidays = Holidays(options.holidays.strip().upper())
    if forecast.signals > MAX_SIGNALS:
        message = f"the features have {forecast.signals} numbers and categories, and the limit is {MAX_SIGNALS}"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    return forecast, rows, zone


def _only_time(
    session: Session, source: Relation, columns: list[Column], unused: list[Column], words: dict[str, str]
) -> str:
    times = [column.name for column in columns if column.type_class == "time"]
    times = times or readings.written_dates(session, source, unused, words)
    if len(times) != 1:
        message = f"time_column is missing, and {source} has {'several columns' if times else 'no column'} of dates"
        example = times[0] if times else "period"
        hint = f"Name it, as in time_column := '{example}'."
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint=hint)
    return times[0]


def _count_rows(session: Session, source: Relation, time: Column, target: Column) -> tuple[int, int]:
    """Return the number of rows that have a time, and the hours of the day that a timestamptz uses."""
    hours = zones.hours_sql(time.sql) if time.base == "timestamptz" else "0"
    (row,) = session.rows(
        f"""SELECT count(*) AS total, count({time.sql}) AS timed, {hours} AS hours,
                   count(CASE WHEN {time.sql} IS NOT NULL THEN {target.value_sql} END) AS whole FROM {source.sql}"""
    )
    if not row["total"]:
        raise errors.empty_table(source)
    if not row["whole"]:
        raise PgKerasError(errors.DATA_EXCEPTION, f'no row of {source} has both "{time.name}" and "{target.name}"')
    if skipped := row["total"] - row["timed"]:
        session.notice(f'skipped {skipped} row{"s" * (skipped > 1)} of {source} where "{time.name}" is NULL')
    return int(row["timed"]), int(row["hours"] or 0)


def _refuse_coded_dates(session: Session, source: Relation, time: Column) -> None:
    """Refuse integers that spell dates. As a count, 202412 would be followed by 88 missing steps."""
    digits = f"{time.sql}::text"
    (row,) = session.rows(f"SELECT min({time.sql})::text AS low, max({time.sql})::text AS high FROM {source.sql}")
    for form, (pattern, cast) in _CODED_DATES.items():
        whole = f"^(18|19|20|21)[0-9][0-9]{pattern}$"
        period = 6 if form == "YYYYMMDD" else 4  # These digits change at a jump.
        if not all(re.match(whole, end) for end in row.values()) or row["low"][:period] == row["high"][:period]:
            continue
        (found,) = session.rows(
            f"""SELECT bool_and({digits} ~ $1) AS all_match, min({time.sql} % 10) < max({time.sql} % 10) AS varies
                FROM {source.sql}""",
            whole,
        )
        if found["all_match"] and found["varies"]:
            raise PgKerasError(
                errors.DATA_EXCEPTION,
                f'column "{time.name}" of {source} seems to hold dates written as {form}, such as {row["high"]}',
                "As plain numbers they jump at the end of each month or year.",
                f"If they are counts, pass step. Or else make them dates in a view: {cast.format(digits)}",
            )


def _known(session: Session, column: Column, source: Relation, target: Column) -> Known:
    if column.type_class == "number":
        return number_feature(session, column, source)
    if column.type_class != "category":
        raise _wrong_type(column, source, "a number, a boolean or text", casts.to_number(column))
    return category_feature(session, column, source, target)


def _wrong_type(column: Column, source: Relation, expected: str, cast: str | None) -> PgKerasError:
    message = f'column "{column.name}" of {source} has type {column.type_sql}, and should be {expected}'
    hint = f"Cast it in a view: {cast}" if cast else "Make such a column in a view."
    return PgKerasError(errors.DATATYPE_MISMATCH, message, hint=hint)
