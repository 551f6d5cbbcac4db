"""The parts of a forecaster's report: the total of all the forecasts, and a few series with their intervals."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from psycopg2.errors import DataException, InsufficientPrivilege, InvalidName, InvalidSchemaName, UndefinedTable
from psycopg2.sql import SQL, Identifier, Literal

from pgkeras.cli.extension import Extension, Row
from pgkeras.cli.report.charts import _BLUE, _INK, _chart
from pgkeras.db.names import Table

MOST_SERIES = 6
_HORIZONS_SHOWN = 4
_LEAST_ROWS = 24


@dataclass
class Drawn:
    title: str
    past: list[Row]
    """Each row has the keys `at` and `value`."""
    ahead: list[Row]
    """These are rows of madlib_forecast."""

    @property
    def note(self) -> str:
        return f"The forecast adds up to {_rounded(sum(row['forecast'] for row in self.ahead))}."


@dataclass
class Outlook:
    series: int
    totals: list[float]
    """Each is the sum of all the series' forecasts for one step."""
    drawn: list[Drawn]

    @property
    def note(self) -> str:
        return f"The forecasts of {self.series:,} series add up to {_rounded(sum(self.totals))}."


def trained_on(extension: Extension, model: Table) -> str | None:
    """Return the source of the fit, if it is still there and the caller may read it."""
    try:
        rows = extension.rows(
            SQL("SELECT source_table FROM {} WHERE has_table_privilege(source_table, 'SELECT')").format(
                Identifier(model.schema, f"{model.name}_summary")
            )
        )
    except (InsufficientPrivilege, InvalidName, InvalidSchemaName, UndefinedTable):
        return None
    return str(rows[0]["source_table"]) if rows else None


def sample(extension: Extension, model: str, source: Table, parts: Sequence[Row]) -> Outlook | str:
    """Return the forecasts, or why there are none. A hash chooses the series, so the picture does not vary."""
    statement = SQL("""SELECT * FROM (
        SELECT series, at::timestamp, step, forecast, lower, upper, series::text AS key,
               sum(forecast) OVER (PARTITION BY step) AS total, count(*) OVER (PARTITION BY step) AS series_count,
               dense_rank() OVER (ORDER BY hashtext(series::text), series::text) AS place FROM {}
    ) ranked WHERE place <= {} ORDER BY place, step""")
    try:
        rows = extension.rows(
            statement.format(extension.call("madlib_forecast", model, str(source)), Literal(MOST_SERIES))
        )
    except DataException as error:  # This happens when the features have no future rows.
        return str(error.diag.message_primary)
    drawn = []
    for key in dict.fromkeys(row["key"] for row in rows):
        ahead = [row for row in rows if row["key"] == key]
        title = ", ".join(f"{name} {_shown(value)}" for name, value in ahead[0]["series"].items())
        drawn.append(Drawn(title or "The series", _past(extension, source, parts, key, len(ahead)), ahead))
    if not drawn:
        return f"{source} has no series"
    return Outlook(rows[0]["series_count"], [row["total"] for row in drawn[0].ahead], drawn)


@_chart
def totals_chart(axes: Axes, outlook: Outlook) -> None:
    axes.bar(range(1, 1 + len(outlook.totals)), outlook.totals, color=_BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("step")
    axes.grid(False, axis="x")


@_chart
def forecast_chart(axes: Axes, drawn: Drawn) -> None:
    past, ahead = drawn.past, drawn.ahead
    has_dates = ahead[0]["at"] is not None
    before = [row["at"] for row in past] if has_dates else range(1 - len(past), 1)
    after = [row["at" if has_dates else "step"] for row in ahead]
    axes.plot(before, [row["value"] for row in past], color=_INK, linewidth=1.2, label="so far")
    marker = "o" if len(ahead) < 4 else None
    axes.plot(after, [row["forecast"] for row in ahead], color=_BLUE, marker=marker, label="forecast")
    lower, upper = ([row[end] for row in ahead] for end in ("lower", "upper"))
    axes.fill_between(
        after, lower, upper, color=_BLUE, alpha=0.18, linewidth=0 if len(ahead) > 1 else 6, label="80% interval"
    )
    if has_dates:
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.set_xlabel("step")
    axes.grid(False, axis="x")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)


def _past(extension: Extension, source: Table, parts: Sequence[Row], key: str, horizon: int) -> list[Row]:
    time, target = (next(part for part in parts if part["part"] == role) for role in ("time", "target"))
    if any(part["details"].startswith("read as") for part in (time, target)):
        return []  # Only the extension can read such a column.
    pairs = [
        SQL("{}::text, {}").format(Literal(p["name"]), Identifier(p["name"])) for p in parts if p["part"] == "series"
    ]
    statement = SQL("""SELECT {time}::{type} AS at, {target}::float8 AS value FROM {source}
        WHERE json_build_object({pairs})::jsonb = {key}::jsonb AND {time} IS NOT NULL AND {target} IS NOT NULL
        ORDER BY {time} DESC LIMIT {rows}""")
    rows = extension.rows(
        statement.format(
            time=Identifier("s", time["name"]),
            type=SQL("bigint" if time["type"] == "integer" else "timestamp"),
            target=Identifier(target["name"]),
            source=SQL("{} s").format(Identifier(source.schema, source.name)),
            pairs=SQL(", ").join(pairs),
            key=Literal(key),
            rows=Literal(max(_HORIZONS_SHOWN * horizon, _LEAST_ROWS)),
        )
    )
    return rows[::-1]


def _rounded(total: float) -> str:
    return f"{total:,.0f}" if 100 <= abs(total) < 1e15 else f"{total:.3g}"


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
