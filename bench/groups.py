"""A fit with group_by, against a separate fit for each group and one fit that ignores the groups."""

from __future__ import annotations

import time

from bench.database import Database

_GROUPS, _ROWS, _TEST_ROWS = 200, 500, 200
_MOST_RATIO = 0.2
_FEATURES = ["a", "b", "c", "d", "e", "kind"]

# The stores share a curve, and each has its own slopes, level and scale. In `unlike` they share next to nothing.
_SALES = f"""
SELECT store, n > {_ROWS} AS is_test, a, b, c, d, e, kind, scale, level + scale * (alike + noise) AS amount,
       level + scale * (unlike + noise) AS unlike, alike + noise > 1.5 + sin(5 * store) AS sold
FROM (
    SELECT *, 2 * sin(4 * a) + 2 * b * c + (kind = 'k0')::int
              + 2 * sin(store) * (d - 0.5) + cos(3 * store) * a AS alike,
           2 * sin(7 * a + store) + 4 * cos(2 * store) * (b - 0.5) * sin(5 * c + 3 * store) AS unlike,
           exp(2 * sin(7 * store)) AS scale, 100 * sin(11 * store) AS level
    FROM (
        SELECT store, n, random() AS a, random() AS b, random() AS c, random() AS d, random() AS e,
               'k' || floor(4 * random()) AS kind, 1.5 * (random() - random()) AS noise
        FROM generate_series(1, {_GROUPS}) store, generate_series(1, {_ROWS + _TEST_ROWS}) n
    ) drawn
) signals"""
_RMSE = "sqrt(avg(((prediction::float8 - {target}) / scale) ^ 2))"
_ERRORS = {"amount": _RMSE, "unlike": _RMSE, "sold": "avg((prediction::boolean <> {target})::int)::float8"}
"""A regression's error is in units of each store's scale, in which the noise alone is 0.61."""


def parse(setting: str) -> tuple[int, list[str]]:
    """Return how many groups to fit separately, and the targets."""
    count, *targets = setting.split(",")
    if not 1 <= int(count or _GROUPS) <= _GROUPS or {*targets} - {*_ERRORS}:
        raise ValueError(f"groups takes a number from 1 to {_GROUPS}, and any of {', '.join(_ERRORS)}")
    return int(count or _GROUPS), targets or [*_ERRORS]


def run(database: Database, setting: tuple[int, list[str]]) -> None:
    sample, targets = setting
    database.run(f"DROP TABLE IF EXISTS stores; SELECT setseed(0); CREATE TABLE stores AS {_SALES}")
    database.run("CREATE INDEX ON stores (store); ANALYZE stores")
    _fit(database, "store = 1", targets[0])  # Nobody's time includes the import of Keras.
    print(f"\n{_GROUPS} groups of {_ROWS} rows. Separate fits are timed, and errors measured, on {sample} of them.\n")
    print("| Target | group_by, s | Separate, s | Ratio | Met | Error: group_by | Separate | One model |")
    print("|---" * 8 + "|")
    for target in targets:
        grouped = _fit(database, "true", target, group_by=["store"])
        grouped_error = _error(database, target, range(1, sample + 1))
        costs, errors = [], []
        for store in range(1, sample + 1):
            costs.append(_fit(database, f"store = {store}", target))
            errors.append(_error(database, target, range(store, store + 1)))
        separate = sum(costs) * _GROUPS / sample
        _fit(database, "true", target)
        pooled_error = _error(database, target, range(1, sample + 1))
        ratio = grouped / separate
        print(
            f"| {target} | {grouped:.1f} | {separate:.1f} | {ratio:.3f} "
            f"| {'yes' if ratio <= _MOST_RATIO else 'no'} "
            f"| {grouped_error:.3f} | {sum(errors) / sample:.3f} | {pooled_error:.3f} |",
            flush=True,
        )


def _fit(database: Database, condition: str, target: str, group_by: list[str] | None = None) -> float:
    """Fit the model by_store, and return the seconds that it took."""
    started = time.perf_counter()
    database.run(
        "SELECT madlib_fit(%s, 'by_store', %s, %s, group_by := %s, replace := true)",
        f"SELECT * FROM stores WHERE NOT is_test AND {condition}",
        target,
        _FEATURES,
        group_by,
    )
    return time.perf_counter() - started


def _error(database: Database, target: str, stores: range) -> float:
    """Return the mean of these stores' errors on their test rows."""
    return float(
        database.value(
            f"""SELECT avg(error) FROM (
                    SELECT {_ERRORS[target].format(target=target)} AS error FROM (
                        SELECT *, madlib_predict('by_store', s) AS prediction FROM stores s
                        WHERE is_test AND store BETWEEN {stores[0]} AND {stores[-1]} OFFSET 0
                    ) predicted GROUP BY store
                ) errors"""
        )
    )
