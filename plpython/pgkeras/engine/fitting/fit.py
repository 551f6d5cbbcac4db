"""A fit of any task, as start, step and finish."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pgkeras.db import history, store
from pgkeras.db.dialect import engine_settings
from pgkeras.db.names import Destination
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.fitting.state import FitState, Restorer, saved
from pgkeras.engine.fitting.trainer import Fitted, Snapshot, Trainer
from pgkeras.engine.packing.pack import packed_table
from pgkeras.spec.serialiser import to_json


class Fit:
    """One fit. Every step runs inside `working`, which a fit enters once in each of its transactions."""

    def __init__(self, session: Session, trainer: Trainer) -> None:
        self._session, self._trainer = session, trainer
        self._cluster: Cluster | None = None
        self._until_trained = ExitStack()
        self._begun: list[Run] = []
        self._restorer = Restorer(None)
        self._is_finished = False
        self.best: Snapshot | None = None
        """This is the best epoch that `step` has trained."""

    @contextmanager
    def working(self) -> Iterator[None]:
        """Apply the fit's settings. The workers are released if the block fails, or finishes the fit."""
        has_trained = self._begun and self.current_run.epochs
        status = self.current_run.status if has_trained else "preparing"
        with watched(self._session, status), engine_settings(self._session):
            self._cluster = self._cluster or Cluster(self._session, self._trainer.use_gpus)
            with self._cluster.in_use():
                yield
            if self._is_finished:
                self._cluster.close("done")

    def start(self) -> None:
        """Survey, pack and measure the rows."""
        assert self._cluster is not None
        with ExitStack() as until_packed:
            shards = self._trainer.survey(self._cluster, until_packed)
            self._packed = self._until_trained.enter_context(packed_table(self._session, shards))
            self._trainer.pack(self._packed)
        self._trainer.measure()
        self._waiting = self._trainer.runs()
        self._begin_next_run()

    def digest(self) -> str:
        """Hash the packed rows and the network that training starts from. Call this before the first step."""
        digest = hashlib.sha256(self._packed.digest())
        for run in self._begun:
            for learner in run.learners:
                digest.update(to_json([run.driver.encoding, learner.architecture, learner.recipe]).encode())
                for part in learner.state.weights:
                    digest.update(part)
        return digest.hexdigest()

    def resume(self, state: FitState) -> None:
        """Go on from the state of a fit with the same digest. Call this before the first step."""
        self._restorer = Restorer(state)
        self._restorer.restore(self.current_run)

    def step(self) -> bool:
        """Train for one epoch. Return False instead if training is over."""
        while not self._begun or self.current_run.is_over:
            if not self._begin_next_run():
                return False
        self.current_run.step()
        if self._trainer.gives_model(self.current_run):
            self._note_best()
        return True

    @property
    def current_run(self) -> Run:
        return self._begun[-1]

    @property
    def epoch_seconds(self) -> float:
        return self.current_run.learners[0].history[-1].seconds

    @property
    def state(self) -> FitState:
        return saved(self._begun)

    def finish(self) -> Fitted:
        """Train for the epochs that remain, and drop the packed rows."""
        while self.step():
            pass
        fitted = self._trainer.finish()
        self._until_trained.close()
        self._is_finished = True
        return fitted

    def abandon(self) -> None:
        if self._cluster:
            self._cluster.close("failed")
        self._until_trained.close()

    def _begin_next_run(self) -> bool:
        run = next(self._waiting, None)
        if run:
            run.begin()
            self._restorer.restore(run)
            self._begun.append(run)
        return run is not None

    def _note_best(self) -> None:
        """Remember the best epoch. A loss on the training rows is never compared with one on the validation rows."""
        run, splits = self.current_run, self._begun[0].learners[0].history[0].evaluated.keys()
        for learner in run.learners:
            epoch = learner.history[-1]
            is_better = epoch.loss < (self.best.epoch.loss if self.best else math.inf)
            if is_better and epoch is learner.kept and epoch.evaluated.keys() == splits:
                self.best = Snapshot(learner, epoch, learner.state, run.driver.encoding)


def fit_and_store(session: Session, trainer: Trainer) -> Row:
    """Fit a model, store it, and return the result of the SQL function."""
    started, table, fit = time.monotonic(), trainer.claim(), Fit(session, trainer)
    with fit.working():
        fit.start()
        return store_fitted(session, table, fit.finish(), time.monotonic() - started)


def store_fitted(session: Session, table: Destination, fitted: Fitted, seconds: float) -> Row:
    target, state = fitted.model.encoding.targets[0], fitted.state
    result = {"model": str(table), "task": target.TASK, **fitted.result, "seconds": round(seconds, 3)}
    if fitted.groups:
        store.write_groups(session, table, fitted.model, state.weights, fitted.groups)
    else:
        store.clear(session, table)
        optimizer = state.optimizer if fitted.can_train_on else None
        sections = {"previous_mean": state.previous_mean, "best_weights": fitted.best_weights}
        store.add(session, table, fitted.model, state.weights, optimizer, other_sections=sections)
    history.write_summary(session, table, fitted.source, target.name, result, fitted.arguments, fitted.history)
    return result
