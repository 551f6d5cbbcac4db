"""make bench [ARGS='dense conv:5 trees:ames,cells --chart ratios.png']"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench import (
    applying,
    averaging,
    chart,
    checkpoints,
    functions,
    groups,
    images,
    large,
    operating,
    related,
    related_scale,
    search,
    series,
    serving,
    tables,
    text,
    traffic,
    trees,
)
from bench.database import Database, bench_database
from bench.experiments import EXPERIMENTS, Experiment, Result


class Suite(NamedTuple):
    """A benchmark that runs once and prints its own tables."""

    run: Callable[[Database, Any], None]
    parse: Callable[[str], Any]
    """From what follows the colon to the argument of `run`. It raises LookupError or ValueError."""
    setting: str


def _with_parts(run: Callable[[Database, Any], None], parts: Sequence[str], usual: Sequence[str] = ()) -> Suite:
    def parse(names: str) -> Sequence[str]:
        if unknown := set(filter(None, names.split(","))) - set(parts):
            raise LookupError(f"unknown part: {', '.join(sorted(unknown))} (choose from {', '.join(parts)})")
        return names.split(",") if names else usual or parts

    return Suite(run, parse, f"PART,PART of {', '.join(parts)}")


_SUITES = {
    "trees": Suite(trees.run, tables.named, "TABLE,TABLE or :twelve, :ten, :tuning or :unseen"),
    "groups": Suite(groups.run, groups.parse, "COUNT,TARGET,TARGET, which fits only so many groups separately"),
    "text": Suite(text.run, str, "FOLDER"),
    "related": Suite(related.run, str, f"FOLDER,WORD,WORD of early, {', '.join(related.QUESTIONS)}"),
    "related_scale": Suite(related_scale.run, related_scale.parse, "EVENTS,EVENTS"),
    "images": Suite(images.run, images.parse, f"ZIP,PART,PART of {', '.join(images.PARTS)}"),
    "embedding": Suite(search.run, lambda rows: int(rows or 1000), "ROWS"),
    "serving": _with_parts(serving.run, serving.PARTS),
    "applying": _with_parts(applying.run, applying.PARTS),
    "functions": Suite(functions.run, lambda rows: int(rows or functions.USUAL_ROWS), "ROWS"),
    "operating": _with_parts(operating.run, operating.PARTS),
    "series": _with_parts(series.run, series.PARTS, series.USUAL_PARTS),
    "averaging": _with_parts(averaging.run, averaging.PARTS),
    "traffic": _with_parts(traffic.run, traffic.PARTS),
    "checkpoints": Suite(checkpoints.run, lambda seconds: int(seconds or checkpoints.USUAL_SECONDS), "SECONDS"),
    "large": Suite(large.run, lambda shards: int(shards or 3), "SHARDS"),
}
_NAMES = [*EXPERIMENTS, *_SUITES]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME[:SETTING]",
        help=f"by default all but large. {', '.join(EXPERIMENTS)} take :ROUNDS, by default 3. "
        + " ".join(f"{name} takes :{suite.setting}." for name, suite in _SUITES.items()),
    )
    parser.add_argument("--chart", type=Path, help="draw the ratios in this file")
    parser.add_argument("--keep", action="store_true", help="keep the database pgkeras_bench, to reuse its tables")
    arguments = parser.parse_args()
    asked = dict(each.partition(":")[::2] for each in arguments.names or [name for name in _NAMES if name != "large"])
    if unknown := set(asked) - set(_NAMES):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))} (choose from {', '.join(_NAMES)})")
    try:
        settings = {
            name: _SUITES[name].parse(each) if name in _SUITES else int(each or 3) for name, each in asked.items()
        }
    except (LookupError, ValueError) as error:
        parser.error(str(error))

    results = []
    with bench_database(arguments.keep) as database:
        for name, setting in settings.items():
            if name in _SUITES:
                _SUITES[name].run(database, setting)
            else:
                results += run(name, EXPERIMENTS[name](database), database, setting)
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
