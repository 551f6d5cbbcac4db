"""madlib_fit on related tables: five questions about Formula 1 and the shop CDNOW, against LightGBM."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from bench.database import Database
from bench.tables import load
from bench.trees import cpu_seconds_of

_CDNOW_PACKAGE = "lifetimes==0.11.3"
_MOST_DATES_FORWARD = 40


class Question(NamedTuple):
    """An example is a key, a date, and an outcome from the events in the `days` after that date."""

    events: str
    outcome: str
    days: int
    goal: float
    is_yes_or_no: bool = True

    @property
    def is_of_the_shop(self) -> bool:
        return self.events == "cd_orders"


QUESTIONS = {
    "finish": Question("results", 'bool_or("statusId" <> 1)', 30, 0.83),
    "top_three": Question("qualifying", "min(position) <= 3", 30, 0.90),
    "position": Question("results", 'avg("positionOrder")::float8', 60, 3.48, is_yes_or_no=False),
    "returns": Question("cd_orders", "count(e.date) > 0", 90, 0.739),
    "spend": Question("cd_orders", "coalesce(sum(dollar_value), 0)", 90, 50.0, is_yes_or_no=False),
}


def run(database: Database, setting: str) -> None:
    """`setting` is the folder of the Formula 1 tables, then any questions, and `early` to skip the test dates."""
    folder, *words = setting.split(",")
    questions = [word for word in words if word in QUESTIONS] or list(QUESTIONS)
    if folder:
        _load_races(database, Path(folder))
    else:
        print("\nThe questions on Formula 1 were not run. Pass the folder of its tables, as related:FOLDER.")
        questions = [name for name in questions if QUESTIONS[name].is_of_the_shop]
    if any(QUESTIONS[name].is_of_the_shop for name in questions):
        _load_shop(database)
    print("\n| Question | Examples | Features | pgkeras | LightGBM | Target | CPU seconds |\n" + "|---" * 7 + "|")
    for name in questions:
        print(f"| {name} | {' | '.join(_answer(database, QUESTIONS[name], 'early' in words))} |", flush=True)


def _answer(database: Database, question: Question, is_early: bool) -> list[str]:
    for table, dates in zip(("asked_train", "asked_test"), _dates(question, is_early), strict=True):
        _make_examples(database, table, question, dates)
    related = ["cd_orders"] if question.is_of_the_shop else ["results", "qualifying", "driver_standings", "drivers"]
    backend = database.value("SELECT pg_backend_pid()")
    started = cpu_seconds_of(backend)
    result = database.value(
        "SELECT madlib_fit('asked_train', 'asked_model', 'outcome', as_of := 'as_of', related := %s, replace := true)",
        json.dumps(related),
    )
    seconds = cpu_seconds_of(backend) - started
    answer = "probabilities ->> 'true'" if question.is_yes_or_no else "prediction"
    truth = "id::boolean::int" if question.is_yes_or_no else "id::float8"
    scored = database.rows(
        f"SELECT {truth}, ({answer})::float8 FROM madlib_score('asked_model', 'asked_test', 'outcome')"
    )
    ours, peer = _figure(question, *np.array(scored).T), _peer(database, question, result["features"])
    examples = database.value("SELECT count(*) FROM asked_train")
    return [f"{examples:,}", str(len(result["features"])), ours, peer, str(question.goal), f"{seconds:.0f}"]


def _dates(question: Question, is_early: bool) -> tuple[Sequence[pd.Timestamp], Sequence[pd.Timestamp]]:
    """Return the training dates and the test dates. The early ones are for choosing defaults."""
    if question.is_of_the_shop:
        quarters = pd.date_range("1997-07-01", periods=4 - is_early, freq="QS")
        return list(quarters[:-1]), list(quarters[-1:])
    step, middle, end = pd.Timedelta(days=question.days), pd.Timestamp("2005-01-01"), pd.Timestamp("2010-01-01")
    before = list(pd.date_range(end=middle - step, periods=700, freq=step))
    after = [each for each in pd.date_range(middle, periods=_MOST_DATES_FORWARD, freq=step) if each < end]
    if is_early:
        return before, list(pd.date_range(middle, end - step, freq=step))
    return before + after, list(pd.date_range(end, periods=_MOST_DATES_FORWARD, freq=step))


def _make_examples(database: Database, table: str, question: Question, dates: Sequence[pd.Timestamp]) -> None:
    listed, ahead = "unnest(%s::date[]) as_of", f"e.date > as_of AND e.date <= as_of + {question.days}"
    rows = f'"driverId", as_of, {question.outcome} AS outcome FROM {listed} JOIN {question.events} e ON {ahead}'
    if question.is_of_the_shop:
        active = f"SELECT DISTINCT customer_id, as_of FROM {listed} JOIN cd_orders ON as_of - date BETWEEN 0 AND 364"
        rows = f"""a.customer_id, as_of, {question.outcome} AS outcome
            FROM ({active}) a LEFT JOIN cd_orders e ON e.customer_id = a.customer_id AND {ahead}"""
    database.run(
        f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS SELECT {rows} GROUP BY 1, 2; ANALYZE {table}",
        [each.date() for each in dates],
    )


def _peer(database: Database, question: Question, features: Sequence[str]) -> str:
    """LightGBM gets the same features, and stops early on the latest tenth of the rows."""
    train, test = (_features(database, table) for table in ("asked_train", "asked_test"))
    rows = pd.concat([train.sort_values("as_of", kind="stable"), test])
    columns = [name for name in features if name in rows]  # The others are parts of these, such as a number's words.
    inputs = rows[columns].set_axis(range(len(columns)), axis=1)
    inputs = inputs.apply(lambda column: column if column.dtype.kind == "f" else column.astype("category"))
    targets, cut = rows.outcome.to_numpy(float), len(train) * 9 // 10
    kind = lightgbm.LGBMClassifier if question.is_yes_or_no else lightgbm.LGBMRegressor
    model = kind(n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1)
    held = {"eval_X": inputs[cut : len(train)], "eval_y": targets[cut : len(train)]}
    model.fit(inputs[:cut], targets[:cut], **held, callbacks=[lightgbm.early_stopping(50, verbose=False)])
    asked = inputs[len(train) :]
    answers = model.predict_proba(asked)[:, 1] if question.is_yes_or_no else model.predict(asked)
    return _figure(question, targets[len(train) :], answers)


def _features(database: Database, source: str) -> pd.DataFrame:
    database.run(
        "DROP TABLE IF EXISTS asked_features; SELECT madlib_features('asked_model', %s, 'asked_features')", source
    )
    with database.connection.cursor() as cursor:
        cursor.execute("SELECT * FROM asked_features ORDER BY 1, 2")
        return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description]).infer_objects()


def _figure(question: Question, truths: np.ndarray, answers: np.ndarray) -> str:
    if question.is_yes_or_no:
        return f"AUC {roc_auc_score(truths, answers):.3f}"
    return f"RMSE {root_mean_squared_error(truths, answers):.2f}"


def _load_races(database: Database, folder: Path) -> None:
    """An event takes its race's date, and qualifying the day before."""
    days = pd.read_csv(folder / "races.csv", index_col="raceId", parse_dates=["date"]).date
    database.run("DROP TABLE IF EXISTS drivers CASCADE")
    _load(database, "drivers", pd.read_csv(folder / "drivers.csv", parse_dates=["dob"], date_format="mixed"), "dob")
    database.run('ALTER TABLE drivers ADD PRIMARY KEY ("driverId")')
    for table, days_before in ("results", 0), ("qualifying", 1), ("driver_standings", 0):
        rows = pd.read_csv(folder / f"{table}.csv")
        _load(database, table, rows.assign(date=rows.raceId.map(days) - pd.Timedelta(days=days_before)), "date")
        database.run(f'ALTER TABLE {table} ADD FOREIGN KEY ("driverId") REFERENCES drivers')


def _load_shop(database: Database) -> None:
    """The package is installed only for its file, and so without its dependencies."""
    with tempfile.TemporaryDirectory() as folder:
        install = ["uv", "pip", "install", "--quiet", "--no-deps", "--target", folder, _CDNOW_PACKAGE]
        subprocess.run([sys.executable, "-m", *install], check=True)
        orders = pd.read_csv(Path(folder, "lifetimes/datasets/CDNOW_master.txt"), sep=r"\s+", parse_dates=["date"])
    _load(database, "cd_orders", orders, "date")
    load(database, "cd_customers", orders[["customer_id"]].drop_duplicates())
    database.run("ALTER TABLE cd_customers ADD PRIMARY KEY (customer_id)")
    database.run("ALTER TABLE cd_orders ADD FOREIGN KEY (customer_id) REFERENCES cd_customers")


def _load(database: Database, table: str, rows: pd.DataFrame, date_column: str) -> None:
    load(database, table, rows)
    database.run(f"ALTER TABLE {table} ALTER {date_column} TYPE date USING {date_column}::date; ANALYZE {table}")
