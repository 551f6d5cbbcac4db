"""Short ways to fit a forecaster and to read its forecasts."""

import json
from collections import defaultdict

import numpy as np
import pytest

from tests.support import fits

WEEK = [10, 12, 14, 13, 20, 30, 5]
WEEKLY = f"(ARRAY{WEEK})[1 + i % 7]"


def fit_call(source, model="m", target="y", **arguments):
    named = "".join(f', "{name}" := %s' for name in arguments)
    return f"SELECT madlib_fit_series(%s, %s, %s{named})", [source, model, target, *arguments.values()]


def fit(db, source, model="m", target="y", **arguments):
    return db.value(*fit_call(source, model, target, replace=True, **arguments))


def refusal(db, source, target="y", **arguments):
    """The diagnostics of a fit that must fail and leave no table behind."""
    before = fits.relations(db)
    error = db.error(*fit_call(source, "refused", target, **arguments))
    assert fits.relations(db) == before
    return error


def table(db, query, name="s"):
    db.run(f"DROP TABLE IF EXISTS {name} CASCADE; CREATE TABLE {name} AS {query}")
    return name


def column(db, expression, source="s", model="m"):
    """Of a single series' forecast, by step."""
    return db.column(f"SELECT {expression} FROM madlib_forecast('{model}', '{source}') ORDER BY step")


def by_series(db, source="s", model="m", coverage=0.8, statistic=None):
    """Each series' rows of (forecast, lower, upper), under the value of its one key or else its JSON."""
    found = defaultdict(list)
    query = "SELECT series, forecast, lower, upper FROM madlib_forecast(%s, %s, %s, %s) ORDER BY step"
    for key, *values in db.rows(query, [model, source, coverage, statistic]):
        found[next(iter(key.values())) if len(key) == 1 else json.dumps(key, sort_keys=True)].append(values)
    return dict(found)


_UNTIDY = [
    ("constant", "5", 0, 59),
    ("zeros", "0", 0, 59),
    ("sparse", "3 * (i % 17 = 0)::int", 0, 59),
    ("falling", "600 - 10 * i", 0, 59),
    ("vast", "1e300 * (2 + sin(i))", 10, 49),
    ("tiny", "1e-300 * (2 + sin(i))", 20, 59),
    ("offset", "1e9 + sin(i * i)", 0, 59),
    ("three", "i", 30, 32),
    ("one", "7", 5, 5),
    ("empty", "NULL::int", 60, 59),
    (None, "1", 0, 0),
]


def untidy_rows():
    """The columns k, t and y. Each series has 14 more rows with no value, and one has an outlying row from long ago."""
    parts = [
        f"""SELECT {repr(name) if name else "NULL"}::text AS k, date '2024-01-01' + i AS t,
                   CASE WHEN i <= {last} THEN {value} END::float8 AS y FROM generate_series({first}, {last + 14}) i"""
        for name, value, first, last in _UNTIDY
    ]
    return " UNION ALL ".join([*parts, "SELECT 'one', '1800-01-01', 1e6"])


def assert_sound(found):
    """`found` has the forecasts, the lower bounds and the upper bounds of each untidy series."""
    assert found.keys() == {name for name, *_ in _UNTIDY}
    for forecast, lower, upper in found.values():
        assert len(forecast) == 14 and np.isfinite(upper).all()
        assert (lower >= 0).all() and (lower <= forecast).all() and (forecast <= upper).all()
    assert (found["constant"] == 5).all() and (found["zeros"] == 0).all()
    assert found["vast"][0] == pytest.approx(2e300, rel=0.9) and found["tiny"][0] == pytest.approx(2e-300, 0.9, 0)
    assert found["offset"][0] == pytest.approx(1e9, abs=2) and found["one"][0] == pytest.approx(7, rel=0.5)
    assert (found["one"][2] > found["one"][1]).all()
