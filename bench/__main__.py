"""make bench [ARGS='dense conv:5 --chart ratios.png']"""

from __future__ import annotations

import argparse
import statistics
import sys
from pathlib import Path

from bench import chart, large
from bench.database import Database, bench_database
from bench.experiments import EXPERIMENTS, Experiment, Result

_NAMES = ", ".join([*EXPERIMENTS, "large"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME[:ROUNDS]",
        help=f"any of {_NAMES}; by default all but large, 3 rounds each. large takes :SHARDS",
    )
    parser.add_argument("--chart", type=Path, help="draw the ratios in this file")
    parser.add_argument("--keep", action="store_true", help="keep the database pgkeras_bench, to reuse its tables")
    arguments = parser.parse_args()
    rounds = {
        name: int(count or 3) for name, _, count in (each.partition(":") for each in arguments.names or EXPERIMENTS)
    }
    if unknown := set(rounds) - {*EXPERIMENTS, "large"}:
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))} (choose from {_NAMES})")

    results = []
    with bench_database(arguments.keep) as database:
        for name, repeats in rounds.items():
            if name == "large":
                large.run(database, shards=repeats)
            else:
                results += run(name, EXPERIMENTS[name](database), database, repeats)
    if results:
        print("\n| Work | Measured | Target | Met | From |\n|---|---|---|---|---|")
    for result in results:
        print(result.table_row())
    if arguments.chart:
        chart.draw(results, arguments.chart)


def run(name: str, experiment: Experiment, database: Database, repeats: int) -> list[Result]:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[str, list[float]] = {}
    database.run("CHECKPOINT")
    for _ in range(repeats):
        for contender, measure in experiment.contenders.items():
            figures = measure()
            print(
                name, contender, {key: round(value, 5) for key, value in figures.items()}, file=sys.stderr, flush=True
            )
            for key, value in figures.items():
                samples.setdefault(f"{contender} {key}", []).append(value)
    medians = {key: statistics.median(values) for key, values in samples.items()}
    print(f"\n{name}, medians of {repeats}:")
    for key, value in medians.items():
        print(f"  {key:<34}{value:.4g}", flush=True)
    return [Result(ratio, medians[ratio.above], medians[ratio.below]) for ratio in experiment.ratios]


main()
