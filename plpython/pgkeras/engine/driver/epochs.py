"""The strategy of an ordinary fit of one learner, and its outcome as rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras.db.session import Row
from pgkeras.engine.driver.averaging import RowWeightedMean
from pgkeras.engine.driver.driver import Driver, Run, Strategy
from pgkeras.engine.driver.evaluation import EveryEpoch
from pgkeras.engine.driver.learner import Epoch, Learner
from pgkeras.engine.driver.progress import Notices, metrics_of
from pgkeras.engine.driver.schedules import Averaged, Schedule
from pgkeras.engine.driver.stopping import Stopping


@dataclass
class Outcome:
    epochs: int
    best_epoch: int
    metrics: dict[str, dict[str, float]]
    """These are the metrics of the epoch whose weights were kept, by split."""
    history: list[Row]


def ordinary_schedule() -> Schedule:
    return Averaged(RowWeightedMean(), takes_rounds=True)


def ordinary_run(driver: Driver, learner: Learner, stopping: Stopping) -> Run:
    notices = Notices(driver.cluster.session, stopping)
    return Run(driver, [learner], Strategy(ordinary_schedule(), EveryEpoch(), stopping, notices.report))


def outcome_of(learner: Learner) -> Outcome:
    assert learner.kept is not None
    return Outcome(len(learner.history), learner.kept.number, metrics_of(learner.kept), history_rows(learner.history))


def history_rows(epochs: Sequence[Epoch]) -> list[Row]:
    """Return the rows of madlib_history."""
    return [
        {"epoch": epoch.number, "split": split, "metric": name, "value": value, "seconds": epoch.seconds}
        for epoch in epochs
        for split, metrics in metrics_of(epoch).items()
        for name, value in metrics.items()
    ]
