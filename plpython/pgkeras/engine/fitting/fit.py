"""A fit of any task, as start, step and finish."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack

from pgkeras.db import history, store
from pgkeras.db.names import Destination
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.fitting.state import FitState, Restorer, saved
from pgkeras.engine.fitting.trainer import Fitted, Trainer
from pgkeras.engine.packing.pack import packed_table


class Fit:
    """`held` keeps the workers and the settings, and releases whatever a failed fit leaves."""

    def __init__(self, session: Session, trainer: Trainer, held: ExitStack) -> None:
        self._session, self._trainer, self._held = session, trainer, held
        self._until_trained = ExitStack()
        self._waiting: Iterator[Run] = iter(())
        self._begun: list[Run] = []
        self._restorer = Restorer(None)

    def start(self, resumed: FitState | None = None) -> None:
        """Survey, pack and measure the rows. With the state of the same fit, the steps then go on from there."""
        session, trainer = self._session, self._trainer
        self._held.enter_context(watched(session))
        cluster = self._held.enter_context(cluster_job(session, trainer.use_gpus))
        self._held.enter_context(self._until_trained)
        with ExitStack() as until_packed:
            shards = trainer.survey(cluster, until_packed)
            trainer.pack(self._until_trained.enter_context(packed_table(session, shards)))
        trainer.measure()
        self._waiting, self._restorer = trainer.runs(), Restorer(resumed)

    def step(self) -> bool:
        """Train for one epoch. Return False instead if training is over."""
        while not self._begun or self._begun[-1].is_over:
            run = next(self._waiting, None)
            if run is None:
                return False
            run.begin()
            self._restorer.restore(run)
            self._begun.append(run)
        self._begun[-1].step()
        return True

    @property
    def state(self) -> FitState:
        return saved(self._begun)

    def finish(self) -> Fitted:
        """Train for the epochs that remain, and drop the packed rows."""
        while self.step():
            pass
        fitted = self._trainer.finish()
        self._until_trained.close()
        return fitted


def fit_and_store(session: Session, trainer: Trainer) -> Row:
    """Return the result of the SQL function."""
    started, table = time.monotonic(), trainer.claim()
    with ExitStack() as held:
        fit = Fit(session, trainer, held)
        fit.start()
        return store_fitted(session, table, fit.finish(), time.monotonic() - started)


def store_fitted(session: Session, table: Destination, fitted: Fitted, seconds: float) -> Row:
    target, state = fitted.model.encoding.targets[0], fitted.state
    result = {"model": str(table), "task": target.TASK, **fitted.result, "seconds": round(seconds, 3)}
    store.clear(session, table)
    store.add(session, table, fitted.model, state.weights, state.optimizer, previous_mean=state.previous_mean)
    history.write_summary(session, table, fitted.source, target.name, result, fitted.arguments, fitted.history)
    return result
