"""Each function and command that applies a model, beside what an analyst would do without it.

That is to export the table to pandas, and to use LightGBM and scikit-learn on it, all of which are loaded already.
"""

from __future__ import annotations

import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import lightgbm
import pandas as pd
from scipy import stats
from sklearn import inspection, metrics

from bench.database import Database
from bench.serving import cost_of, in_turn
from bench.tables import Table, load

_SINGLE_ROWS = 100
_TRAINING_ROWS = 5000
# Each table has a label to predict, and then a number, for the intervals and the effects.
_TABLES = {
    "small": (Table("openintro", "births14", "lowbirthweight", ("weight",)), "mage"),
    "large": (Table("nycflights13", "flights", "origin", ("tailnum",), ("time_hour",), 100_000), "distance"),
}
PARTS = [*_TABLES]

Work = tuple[str, Callable[[], object] | str, str, Callable[[], object] | str]
"""This is a title and pgkeras's statement, and then a title and the analyst's code."""


def run(database: Database, parts: Sequence[str]) -> None:
    print("\n| Work | Rows | Seconds (CPU) | Instead | Seconds (CPU) | Ratio |\n|---|---|---|---|---|---|")
    for part in parts:
        table, number = _TABLES[part]
        rows = pd.concat(table.split()).reset_index(drop=True)
        load(database, "applied", rows.reset_index(names="id"))
        sample = f"SELECT * FROM applied WHERE id < {_TRAINING_ROWS} AND {number} IS NOT NULL"
        for model, target in ("labeller", table.target), ("measurer", number):
            fit = "SELECT madlib_fit(%s, %s, %s, NULL, '{id}', epochs := 2, validation_split := 0.2, replace := true)"
            database.run(fit, sample, model, target)
        with database.another() as new, tempfile.TemporaryDirectory() as folder:
            for title, ours, other, theirs in (*_functions(new, table, number), *_commands(new, folder)):
                rounds = 3 if len(rows) < _TRAINING_ROWS else 1
                costs = in_turn(partial(cost_of, new, ours), partial(cost_of, new, theirs), rounds=rounds)
                # The commands run in other processes, whose CPU time is not counted.
                first, second = (f"{each.wall:.3f}" + f" ({each.cpu:.3f})" * ("madlib" in title) for each in costs)
                ratio = costs[0].wall / costs[1].wall
                print(f"| {title} | {len(rows):,} | {first} | {other} | {second} | {ratio:.2f} |", flush=True)


def _functions(database: Database, table: Table, number: str) -> Iterator[Work]:
    def exported(rows: int | str = "ALL") -> tuple[pd.DataFrame, pd.Series]:
        text = io.StringIO()
        with database.connection.cursor() as cursor:
            cursor.copy_expert(f"COPY (SELECT * FROM applied LIMIT {rows}) TO STDOUT CSV HEADER", text)
        frame = pd.read_csv(io.StringIO(text.getvalue()), index_col="id", parse_dates=[*table.dates])
        labels = frame.pop(table.target)
        frame[[*table.dates]] = frame[[*table.dates]].astype("int64")
        texts = frame.select_dtypes(exclude="number").columns
        return frame.astype({name: "category" if name in texts else float for name in frame}), labels

    training, labels = exported(_TRAINING_ROWS)
    trees: Any = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(training, labels)
    label = trees.classes_[0]

    def on_export(work: Callable[[pd.DataFrame, pd.Series], object]) -> Callable[[], object]:
        return lambda: work(*exported())

    def write_back(rows: pd.DataFrame, _: pd.Series) -> None:
        load(database, "written", pd.DataFrame({"id": rows.index, "prediction": trees.predict(rows)}))

    def evaluate(rows: pd.DataFrame, truths: pd.Series) -> object:
        chances = trees.predict_proba(rows)
        answers = trees.classes_[chances.argmax(axis=1)]
        return metrics.log_loss(truths, chances), metrics.classification_report(truths, answers)

    def drift(rows: pd.DataFrame, _: pd.Series) -> object:
        numbers = rows.select_dtypes("number").columns
        shifts = [stats.ks_2samp(rows[name], training[name], method="asymp") for name in numbers]
        return shifts, [rows[name].value_counts() for name in rows.columns.difference(numbers)]

    def each_row(**options: bool) -> object:
        return [trees.predict_proba(training[place : place + 1], **options) for place in range(_SINGLE_ROWS)]

    def of_table(function: str, more: str = "") -> tuple[str, str]:
        return f"`madlib_{function}`", f"SELECT count(*) FROM madlib_{function}('labeller', 'applied'{more}) result"

    def of_rows(function: str, model: str = "labeller") -> tuple[str, str]:
        sql = f"SELECT madlib_{function}('{model}', t) FROM (SELECT * FROM applied LIMIT {_SINGLE_ROWS}) t"
        return f"`madlib_{function}`, {_SINGLE_ROWS} rows", sql

    database.run(f"{of_rows('predict')[1]}; {of_rows('explain')[1]} LIMIT 1")  # This starts the workers.
    yield *of_rows("predict"), "`predict_proba`", each_row
    yield *of_rows("predict_interval", "measurer"), "`predict_proba`", each_row
    yield *of_rows("explain"), "`pred_contrib`", partial(each_row, pred_contrib=True)
    yield *of_table("score", ", 'id'"), "`predict_proba`", on_export(lambda rows, _: trees.predict_proba(rows))
    yield *of_table("predict_table", ", 'scored', 'id', replace := true"), "`predict` and COPY", on_export(write_back)
    yield *of_table("evaluate"), "`classification_report`", on_export(evaluate)
    twice = "SELECT * FROM madlib_compare('labeller', 'labeller', 'applied')"
    yield "`madlib_compare`", twice, "The same twice", on_export(lambda *both: (evaluate(*both), evaluate(*both)))
    confusion = on_export(lambda rows, truths: metrics.confusion_matrix(truths, trees.predict(rows)))
    yield *of_table("confusion"), "`confusion_matrix`", confusion
    roc = on_export(lambda rows, truths: metrics.roc_curve(truths == label, trees.predict_proba(rows)[:, 0]))
    yield *of_table("roc", f", '{label}'"), "`roc_curve`", roc
    importance = on_export(partial(inspection.permutation_importance, trees, n_repeats=1))
    yield *of_table("importance", ", 1"), "`permutation_importance`", importance
    effects = on_export(lambda rows, _: inspection.partial_dependence(trees, rows[:1000], [number], grid_resolution=20))
    yield *of_table("effects", f", '{number}'"), "`partial_dependence`", effects
    yield *of_table("drift"), "`ks_2samp`", on_export(drift)
    pairs = f"{table.target}, prediction) FROM applied JOIN scored USING (id)"
    counts = f"SELECT count(*) FROM applied JOIN scored USING (id) GROUP BY {table.target}, prediction"
    yield "`madlib_metrics`", f"SELECT madlib_metrics({pairs}", "GROUP BY", counts


def _commands(database: Database, folder: str) -> Iterator[Work]:
    def python(*arguments: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)

    def command(*arguments: str) -> Callable[[], object]:
        return python("-m", "pgkeras.cli", *arguments, "--replace", "-d", database.dsn)

    starting = python("-c", "import psycopg2")
    yield "`pgkeras --version`", python("-m", "pgkeras.cli", "--version"), "Importing psycopg2", starting
    report = command("report", "labeller", "--on", "applied", "-o", f"{folder}/report.html")
    yield "`pgkeras report`", report, "Importing the libraries", python("-c", "import lightgbm, matplotlib.pyplot")
    export = command("export", "labeller", f"{folder}/model.keras")
    yield "`pgkeras export`", export, "Importing Keras", python("-c", "import keras")
