"""Which contenders meet, and which ratios come of it."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench import inside, startup
from bench.database import Database
from bench.inside import Figures
from bench.networks import WORKS


class Ratio(NamedTuple):
    title: str
    above: str
    below: str
    target: float
    at_most: bool = False


class Result(NamedTuple):
    ratio: Ratio
    above: float
    below: float

    @property
    def value(self) -> float:
        return self.above / self.below

    @property
    def met(self) -> bool:
        return self.value <= self.ratio.target if self.ratio.at_most else self.value >= self.ratio.target

    def table_row(self) -> str:
        target = f"{'at most' if self.ratio.at_most else 'at least'} {self.ratio.target:g}"
        cells = (
            self.ratio.title,
            f"{self.value:.3g}",
            target,
            "yes" if self.met else "**no**",
            f"{self.above:.4g} / {self.below:.4g}",
        )
        return f"| {' | '.join(cells)} |"


class Experiment(NamedTuple):
    contenders: dict[str, Callable[[], Figures]]
    ratios: list[Ratio]


def outside(database: Database, job: str, work: str) -> Figures:
    command = [sys.executable, "-m", "bench.outside", job, work, database.dsn, str(time.time())]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


def training(name: str, title: str, targets: tuple[float, float], database: Database) -> Experiment:
    database.require("fashion", "fashion_test")
    # A small dense network trains on one core by default, so the limit is also shown on one.
    jobs = ["export", "tuned", "limit", *(["one_core_limit"] if name == "dense" else [])]
    return Experiment(
        {
            "pgkeras": partial(inside.fit, database, name),
            **{job: partial(outside, database, job, name) for job in jobs},
            "madlib": partial(inside.madlib_fit, database, name),
        },
        [
            Ratio(f"{title}, whole job: export / pgkeras", "export seconds", "pgkeras seconds", targets[0]),
            Ratio(f"{title}, whole job: tuned export / pgkeras", "tuned seconds", "pgkeras seconds", targets[1]),
            Ratio(f"{title}, steady epoch: madlib_fit / the limit", "pgkeras epoch", "limit epoch", 1.25, True),
            Ratio(f"{title}, steady epoch: madlib_keras_fit / the limit", "madlib epoch", "limit epoch", 1.25, True),
        ],
    )


def mixed(database: Database) -> Experiment:
    database.require("mixed", "mixed_test", "mixed_tenth")
    return Experiment(
        {
            "tenth": partial(inside.fit, database, "mixed", "mixed_tenth"),
            "pgkeras": partial(inside.fit, database, "mixed"),
            "export": partial(outside, database, "export", "mixed"),
        },
        [
            Ratio("1,000,000 mixed rows, whole job: export / pgkeras", "export seconds", "pgkeras seconds", 2.5),
            Ratio("Ten times the rows: time", "pgkeras seconds", "tenth seconds", 11, True),
            Ratio("Ten times the rows: peak memory", "pgkeras megabytes", "tenth megabytes", 1.2, True),
        ],
    )


def prediction(database: Database) -> Experiment:
    database.require("fashion", "fashion_test", "mixed", "mixed_test")
    contenders = {"pgkeras": partial(inside.one_row, database), "keras": partial(outside, database, "one_row", "dense")}
    ratios = [
        Ratio("One row: model.predict / madlib_predict", "keras row", "pgkeras row", 300),
        Ratio("New connection: Keras's import / first prediction", "keras import", "pgkeras first", 5),
    ]
    for name in "dense", "mixed":
        inside.fit(database, name, f"{WORKS[name].table}_test")
        contenders[f"{name} table"] = partial(inside.predict, database, name)
        contenders[f"{name} export"] = partial(outside, database, "predict", name)
        title = f"Scoring the {WORKS[name].table} table: export / madlib_predict_table"
        ratios.append(Ratio(title, f"{name} export seconds", f"{name} table seconds", 1.5))
    return Experiment(dict(contenders), ratios)


def shards(database: Database) -> Experiment:
    database.require("fashion", "fashion_test")
    return Experiment(
        {str(n): partial(inside.fit, database, "dense", more=f", shards := {n}, threads := 1") for n in (1, 2, 8)},
        [Ratio("Dense, steady epoch: one shard / two shards", "1 epoch", "2 epoch", 1.7)],
    )


def threads(database: Database) -> Experiment:
    """The limit has two cores, which a small dense network takes only when told to."""
    database.require("fashion", "fashion_test")
    return Experiment(
        {
            "pgkeras": partial(inside.fit, database, "dense", more=", shards := 1, threads := 2"),
            "limit": partial(outside, database, "limit", "dense"),
        },
        [Ratio("Dense, steady epoch: threads := 2 / the limit", "pgkeras epoch", "limit epoch", 1.25, True)],
    )


def search(database: Database) -> Experiment:
    database.require("fashion")
    return Experiment(
        {"pgkeras": partial(inside.search, database), "export": partial(outside, database, "search", "dense")},
        [Ratio("Eight configurations: export / pgkeras", "export seconds", "pgkeras seconds", 3)],
    )


def first_fit(database: Database) -> Experiment:
    startup.prepare(database)
    return Experiment(
        {"penguins": partial(startup.fit_twice, database)},
        [Ratio("A small fit: in a new connection / repeated", "penguins first", "penguins repeat", 1.3, True)],
    )


EXPERIMENTS: dict[str, Callable[[Database], Experiment]] = {
    "first_fit": first_fit,
    "dense": partial(training, "dense", "Dense", (2.5, 2.5)),
    "conv": partial(training, "conv", "Convolutional", (1.4, 1.0)),
    "mixed": mixed,
    "predict": prediction,
    "shards": shards,
    "threads": threads,
    "search": search,
}
