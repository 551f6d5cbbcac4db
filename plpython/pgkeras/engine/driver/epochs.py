"""The strategy of an ordinary fit of one learner, and its outcome as rows."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras.db.session import Row
from pgkeras.engine.driver.averaging import RowWeightedMean
from pgkeras.engine.driver.driver import Driver, Strategy
from pgkeras.engine.driver.evaluation import EveryEpoch
from pgkeras.engine.driver.learner import Epoch, Learner
from pgkeras.engine.driver.progress import Notices, metrics_of
from pgkeras.engine.driver.schedules import Averaged, Schedule
from pgkeras.engine.driver.stopping import FixedEpochs, Patience, Stopping


@dataclass
class Outcome:
    epochs: int
    best_epoch: int
    metrics: dict[str, dict[str, float]]
    """The metrics of the epoch whose weights were kept, by split."""
    history: list[Row]


def ordinary_schedule() -> Schedule:
    return Averaged(RowWeightedMean(), takes_rounds=True)


def run_epochs(driver: Driver, learner: Learner, epochs: int, patience: int | None, least_gain: float = 0) -> Outcome:
    """With `patience`, stop after that many epochs without gain, and leave the learner at its best."""
    stopping: Stopping = FixedEpochs(epochs) if patience is None else Patience(epochs, patience, least_gain)
    notices = Notices(driver.cluster.session, stopping)
    driver.train([learner], Strategy(ordinary_schedule(), EveryEpoch(), stopping, notices.report))
    return outcome_of(learner)


def outcome_of(learner: Learner) -> Outcome:
    assert learner.kept is not None
    history = [row for epoch in learner.history for row in _rows(epoch)]
    return Outcome(len(learner.history), learner.kept.number, metrics_of(learner.kept), history)


def _rows(epoch: Epoch) -> list[Row]:
    rows = []
    for split, metrics in metrics_of(epoch).items():
        for name, value in metrics.items():
            rows.append(
                {"epoch": epoch.number, "split": split, "metric": name, "value": value, "seconds": epoch.seconds}
            )
    return rows
