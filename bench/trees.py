"""madlib_fit with no arguments against LightGBM, XGBoost and CatBoost, on public tables."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, root_mean_squared_error

from bench.database import Database
from bench.processes import daemons
from bench.tables import Table, load

_MAX_TREES = 2000
_PATIENCE = 50


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0


class Outcome(NamedTuple):
    error: float
    cost: Cost


class Problem(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    target: str

    @property
    def classes(self) -> list[str]:
        """Empty for a regression."""
        labels = self.train[self.target]
        return [] if pd.api.types.is_numeric_dtype(labels) else sorted(labels.unique())

    def error(self, predictions: np.ndarray) -> float:
        """The log loss of a probability for each class, or the RMSE of numbers."""
        truths, predictions = self.test[self.target], predictions.astype(float)
        if not self.classes:
            return float(root_mean_squared_error(truths, predictions))
        return float(log_loss(truths, predictions / predictions.sum(axis=1, keepdims=True), labels=self.classes))


class Comparison(NamedTuple):
    ours: Outcome
    lightgbm: Outcome
    xgboost: Outcome
    catboost: Outcome

    @property
    def ratio(self) -> float:
        return self.ours.error / min(self.lightgbm.error, self.xgboost.error, self.catboost.error)


def run(database: Database, tables: list[Table]) -> None:
    peers = "LightGBM | XGBoost | CatBoost"
    print(f"\n| Table | Rows | Error | {peers} | Ratio | Seconds (CPU) | {peers} |")
    print("|---" * 11 + "|")
    with database.another() as new:
        _start_worker(new)
        comparisons = {table.name: _compare(new, table) for table in tables}
    ratios = {name: comparison.ratio for name, comparison in comparisons.items()}
    worst = max(ratios, key=ratios.__getitem__)
    print(f"\nError over the best tree's, geometric mean: {statistics.geometric_mean(ratios.values()):.3f}")
    print(f"Worst table: {worst}, {ratios[worst]:.3f}")
    print(f"Tables won: {sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}")
    for title, measure in ("Seconds", "seconds"), ("CPU seconds", "cpu_seconds"):
        ours = sum(getattr(each.ours.cost, measure) for each in comparisons.values())
        theirs = sum(getattr(each.lightgbm.cost, measure) for each in comparisons.values())
        print(f"{title} for all fits: {ours:.1f}, {ours / theirs:.1f} times LightGBM's {theirs:.1f}")


def _compare(database: Database, table: Table) -> Comparison:
    problem = Problem(*table.split(), table.target)
    peers = [fit_trees(fit, problem) for fit in (fit_lightgbm, fit_xgboost, fit_catboost)]
    comparison = Comparison(fit_pgkeras(database, problem), *peers)
    errors = [f"{outcome.error:.5g}" for outcome in comparison]
    costs = [f"{outcome.cost.seconds:.2f} ({outcome.cost.cpu_seconds:.2f})" for outcome in comparison]
    cells = [table.name, f"{len(problem.train):,}", *errors, f"{comparison.ratio:.3f}", *costs]
    print(f"| {' | '.join(cells)} |", flush=True)
    return comparison


def _start_worker(database: Database) -> None:
    """No contender is timed while it imports its library."""
    database.run("CREATE TEMP TABLE line AS SELECT x, x / 2.0 AS y FROM generate_series(1, 20) x")
    database.run("SELECT madlib_fit('line', 'line_model', 'y', epochs := 1, replace := true)")


def fit_pgkeras(database: Database, problem: Problem) -> Outcome:
    load(database, "analyst_train", problem.train)
    load(database, "analyst_test", problem.test.drop(columns=problem.target).reset_index(names="test_row"))
    with _timed(partial(cpu_seconds_of, database.value("SELECT pg_backend_pid()"))) as cost:
        database.run("SELECT madlib_fit('analyst_train', 'analyst_model', %s, replace := true)", problem.target)
    answer = "probabilities" if problem.classes else "prediction"
    scores = "madlib_score('analyst_model', 'analyst_test', 'test_row')"
    rows = database.rows(f"SELECT {answer} FROM {scores} ORDER BY id::int")
    predictions = [prediction for (prediction,) in rows]
    table = pd.DataFrame(predictions, columns=problem.classes) if problem.classes else pd.Series(predictions)
    return Outcome(problem.error(table.to_numpy()), cost)


def fit_trees(fit: Callable[..., Any], problem: Problem) -> Outcome:
    predictions, cost = predict_with_trees(fit, problem)
    return Outcome(problem.error(predictions), cost)


def predict_with_trees(fit: Callable[..., Any], problem: Problem) -> tuple[np.ndarray, Cost]:
    """They stop early on a tenth of the training rows, read categories natively, and are otherwise as they come."""
    features, test_features = (_tree_features(fit, problem, rows) for rows in (problem.train, problem.test))
    targets = problem.train[problem.target].to_numpy()
    if problem.classes:
        targets = pd.Index(problem.classes).get_indexer(targets)
    held = len(targets) // 10
    with _timed(time.process_time) as cost:
        model = fit(bool(problem.classes), (features[held:], targets[held:]), (features[:held], targets[:held]))
    predict = model.predict_proba if problem.classes else model.predict
    return predict(test_features), cost


def fit_lightgbm(classify: bool, training: tuple[Any, Any], validation: tuple[Any, Any]) -> Any:
    model = (lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor)(n_estimators=_MAX_TREES, verbose=-1)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    return model.fit(*training, eval_X=validation[0], eval_y=validation[1], callbacks=[stopping])


def fit_xgboost(classify: bool, training: tuple[Any, Any], validation: tuple[Any, Any]) -> Any:
    kind = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
    model = kind(n_estimators=_MAX_TREES, early_stopping_rounds=_PATIENCE, enable_categorical=True)
    return model.fit(*training, eval_set=[validation], verbose=False)


def fit_catboost(classify: bool, training: tuple[Any, Any], validation: tuple[Any, Any]) -> Any:
    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    categories = list(training[0].select_dtypes("category"))
    model = kind(iterations=_MAX_TREES, cat_features=categories, verbose=False, allow_writing_files=False)
    return model.fit(*training, eval_set=validation, early_stopping_rounds=_PATIENCE)


def _tree_features(fit: Callable[..., Any], problem: Problem, rows: pd.DataFrame) -> pd.DataFrame:
    features = rows.drop(columns=problem.target)
    for name, column in features.items():
        if column.dtype.kind == "M":
            features[name] = (column - pd.Timestamp(0)).dt.total_seconds()
        elif column.dtype.kind == "O":
            known = pd.Index(problem.train[name].dropna().unique()).sort_values()
            features[name] = pd.Categorical.from_codes(known.get_indexer(column), known)
            if fit is fit_catboost:  # It takes no missing category.
                features[name] = pd.Categorical(features[name].cat.codes)
    return features


@contextmanager
def _timed(cpu_seconds: Callable[[], float]) -> Iterator[Cost]:
    """Filled in by the end of the block."""
    cost, started, cpu_started = Cost(), time.perf_counter(), cpu_seconds()
    yield cost
    cost.seconds, cost.cpu_seconds = time.perf_counter() - started, cpu_seconds() - cpu_started


def cpu_seconds_of(backend: int) -> float:
    """Count a backend and all its server's dedicated workers. The result is NaN unless they are on this machine."""
    try:
        return sum(map(cpu_seconds_with_children, [backend, *daemons(backend, "forks")]))
    except OSError:
        return float("nan")


def cpu_seconds_with_children(pid: int) -> float:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return float("nan")
    ticks = sum(map(int, fields[11:15]))  # User and system time: its own, and that of children that have ended.
    return ticks / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds_with_children(int(child)) for child in children)
