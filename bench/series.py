"""madlib_fit_series with its defaults against the methods of statsforecast, and its cost on large tables."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench import series_scale
from bench.database import Database
from bench.series_peers import PEERS, forecasts_of
from bench.series_sets import GROUPS, SETS, TARGETS, SeriesSet
from bench.tables import load
from bench.trees import cpu_seconds_of

_COSTS = {"scale": series_scale.run, "horizon": series_scale.run_horizons}
PARTS = [*GROUPS, *_COSTS, *SETS]
USUAL_PARTS = ["targets", "intermittent", *_COSTS]


class Outcome(NamedTuple):
    mase: float
    total: float
    """This is the sum of all the forecasts over the sum of all the true values."""
    total_error: float
    """This is the mean squared error of each series' total."""
    cpu_seconds: float


class Comparison(NamedTuple):
    ours: Outcome
    coverage: float
    peers: dict[str, Outcome]

    @property
    def ratio(self) -> float:
        return self.ours.mase / min(self.peers["AutoETS"].mase, self.peers["Theta"].mase)

    @property
    def total_error_ratio(self) -> float:
        return self.ours.total_error / min(peer.total_error for peer in self.peers.values())


class Split(NamedTuple):
    problem: SeriesSet
    pasts: list[np.ndarray]
    truths: np.ndarray

    def outcome(self, medians: np.ndarray, means: np.ndarray, cpu_seconds: float) -> Outcome:
        season = self.problem.season
        units = np.array([np.abs(past[season:] - past[:-season]).mean() for past in self.pasts])
        mase = (np.abs(medians - self.truths).mean(axis=1) / units).mean()
        total_error = ((means - self.truths).sum(axis=1) ** 2).mean()
        return Outcome(float(mase), float(means.sum() / self.truths.sum()), float(total_error), cpu_seconds)


def split(problem: SeriesSet) -> Split:
    values, horizon = problem.values(), problem.horizon
    return Split(problem, [each[:-horizon] for each in values], np.array([each[-horizon:] for each in values]))


def run(database: Database, parts: Sequence[str]) -> None:
    """Each part is a set, a group of sets, or a measurement of cost."""
    for part in parts:
        if part in _COSTS:
            _COSTS[part](database)
        else:
            _run_sets(database, GROUPS.get(part) or {part: SETS[part]})


def _run_sets(database: Database, sets: dict[str, SeriesSet]) -> None:
    _print_head("Set", "Series", "MASE", *PEERS, "Ratio", "Inside 80%", "Total", "CPU seconds", "AutoETS's")
    with database.another() as new:
        comparisons = {name: _compare(new, name, split(problem)) for name, problem in sets.items()}
    if intermittent := [name for name, problem in sets.items() if problem.intermittent]:
        _print_head("Squared error of totals (forecast over actual)", "pgkeras", *PEERS)
        for name in intermittent:
            outcomes = [comparisons[name].ours, *comparisons[name].peers.values()]
            _print_row(name, *(f"{each.total_error:.2f} ({each.total:.2f})" for each in outcomes))
    print()
    for figure, target, is_met in _verdicts(sets, comparisons):
        print(f"{figure}; target {target}, {'met' if is_met else 'MISSED'}")


def _verdicts(sets: dict[str, SeriesSet], comparisons: dict[str, Comparison]) -> Iterator[tuple[str, str, bool]]:
    if sets is TARGETS:
        mean = statistics.geometric_mean(each.ratio for each in comparisons.values())
        yield f"MASE over the better of AutoETS's and Theta's, geometric mean: {mean:.3f}", "0.926", mean <= 0.926
    worst = max(each.ours.mase / each.peers["Seasonal naive"].mase for each in comparisons.values())
    yield f"MASE over seasonal naive's, on the worst set: {worst:.3f}", "at most 1", worst <= 1
    low, high = (pick(each.coverage for each in comparisons.values()) for pick in (min, max))
    yield f"Inside the 80% interval: {low:.3f} to {high:.3f}", "0.72 to 0.88", low >= 0.72 and high <= 0.88
    for name, each in comparisons.items():
        if sets[name].intermittent:
            total, error = each.ours.total, each.total_error_ratio
            yield f"Forecast over actual total, {name}: {total:.3f}", "0.9 to 1.1", 0.9 <= total <= 1.1
            yield f"Squared error of totals over the best peer's, {name}: {error:.3f}", "at most 1", error <= 1


def _compare(database: Database, name: str, data: Split) -> Comparison:
    peers = {}
    for peer in PEERS:
        forecasts, cpu_seconds = forecasts_of(peer, data.pasts, data.problem.season, data.problem.horizon)
        peers[peer] = data.outcome(forecasts, forecasts, cpu_seconds)
    found = Comparison(*_with_pgkeras(database, data), peers)
    figures = [found.ours.mase, *(each.mase for each in peers.values()), found.ratio, found.coverage, found.ours.total]
    costs = [f"{each.cpu_seconds:.1f}" for each in (found.ours, peers["AutoETS"])]
    _print_row(name, f"{len(data.pasts):,}", *(f"{figure:.3f}" for figure in figures), *costs)
    return found


def _with_pgkeras(database: Database, data: Split) -> tuple[Outcome, float]:
    """Return the outcome and the coverage. The time covers Keras's import, a fit and two forecasts."""
    problem, backend = data.problem, database.value("SELECT pg_backend_pid()")
    forecasts = """SELECT forecast, lower, upper FROM madlib_forecast('forecaster', 'past', statistic := %s)
                   ORDER BY (series ->> 'id')::int, step"""
    medians, means, cpu_seconds = [], [], 0.0
    for pasts in [[past] for past in data.pasts] if problem.alone else [data.pasts]:
        _load(database, pasts, problem)
        started = cpu_seconds_of(backend)
        database.run(
            "SELECT madlib_fit_series('past', 'forecaster', 'y', 't', '{id}', %s, fill := %s, replace := true)",
            problem.horizon,
            "zero" if problem.intermittent else None,
        )
        medians += database.rows(forecasts, "median")
        means += database.rows(forecasts, "mean")
        cpu_seconds += cpu_seconds_of(backend) - started
    (median, _, _), (mean, lower, upper) = (
        np.array(rows).T.reshape(3, *data.truths.shape) for rows in (medians, means)
    )
    return data.outcome(median, mean, cpu_seconds), float(((lower <= data.truths) & (data.truths <= upper)).mean())


def _load(database: Database, pasts: list[np.ndarray], problem: SeriesSet) -> None:
    """Most of the packages give no dates, so all the series begin on one day."""
    frames = [pd.DataFrame({"id": number, "n": range(len(past)), "y": past}) for number, past in enumerate(pasts)]
    rows = pd.concat(frames)
    load(database, "numbered", rows[rows["y"] != 0] if problem.intermittent else rows)
    database.run(
        """DROP TABLE IF EXISTS past;
           CREATE TABLE past AS SELECT id, timestamp '1970-01-01' + n * %s::interval AS t, y FROM numbered""",
        problem.step,
    )


def _print_head(*names: str) -> None:
    print()
    _print_row(*names)
    print("|---" * len(names) + "|")


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
