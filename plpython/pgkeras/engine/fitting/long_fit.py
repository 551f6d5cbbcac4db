"""A fit that spans many transactions of one connection, and commits a checkpoint now and then."""

from __future__ import annotations

import math
import secrets
import time
from typing import Any

import pgkeras
from pgkeras import errors
from pgkeras.db import locks, names, ownership, tables
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.fitting import checkpoints
from pgkeras.engine.fitting.checkpoints import Checkpoint, Header
from pgkeras.engine.fitting.fit import Fit, store_fitted
from pgkeras.engine.fitting.trainer import Fitted, Trainer
from pgkeras.errors import PgKerasError


class LongFit:
    """A fit in many transactions. A commit ends its lock and settings, so `advance` takes them again."""

    def __init__(self, session: Session, trainer: Trainer, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self.has_failed = False
        self._session, self._trainer, self._fit = session, trainer, Fit(session, trainer)
        self._attempt = secrets.token_hex(16)
        self._started = time.monotonic()
        self._saved = -math.inf
        self._best: Fitted | None = None
        self._best_loss = math.inf

        self._table = trainer.claim()
        names.destination(session, self._table.sql, checkpoints.SUFFIX)  # The longer name must fit too.
        self._checkpoint = checkpoints.table_of(self._table)
        earlier = tables.claim(session, self._checkpoint, ownership.CHECKPOINT)
        header = earlier and checkpoints.read_header(session, earlier)
        if header:
            self._require_same_call(header)
        with self._fit.working():
            self._fit.start()
            self._digest = self._fit.digest()
            if earlier and header:
                self._resume(earlier, header)

    def advance(self, seconds: float, checkpoint_seconds: float) -> Row:
        """Train for about `seconds`, or for one epoch if that takes longer. Return the progress, or the `result`."""
        self.has_failed = True
        reply = self._advance(time.monotonic() + seconds, checkpoint_seconds)
        self.has_failed = False
        return reply

    def _advance(self, deadline: float, checkpoint_seconds: float) -> Row:
        session, fit = self._session, self._fit
        self._reserve()
        with fit.working():
            while fit.step():
                next_epoch_ends = time.monotonic() + fit.epoch_seconds
                is_due = next_epoch_ends > self._saved + checkpoint_seconds
                if is_due:
                    self._save()
                if is_due or next_epoch_ends > deadline:
                    run = fit.current_run
                    return {"progress": run.status, "epoch": run.epochs, "epochs": run.strategy.stopping.most_epochs}
            result = store_fitted(session, self._table, fit.finish(), time.monotonic() - self._started)
            if checkpoint := names.find(session, self._checkpoint):
                checkpoints.drop(session, checkpoint)
            return {"result": result}

    def abandon(self) -> None:
        """Free the workers and the packed rows, which no rollback frees once they are committed."""
        self._fit.abandon()

    def _reserve(self) -> None:
        """Reserve the fit again, since another connection may have resumed or discarded it since the last commit."""
        locks.lock_name(self._session, self._table)
        if self._saved > -math.inf:
            found = names.find(self._session, self._checkpoint)
            if found is None or checkpoints.read_header(self._session, found).attempt != self._attempt:
                raise PgKerasError(errors.OBJECT_IN_USE, f"another call has taken over the fit of {self._table}")

    def _save(self) -> None:
        best = self._fit.best
        if best and best.epoch.loss < self._best_loss:
            self._best, self._best_loss = self._trainer.interim(best), best.epoch.loss
        assert self._best is not None  # The first run fails if its loss is not finite.
        now = self._session.value("SELECT to_json(clock_timestamp()) #>> '{}'")
        progress, seconds = self._fit.current_run.status, round(time.monotonic() - self._started, 3)
        shown = (self._best.result["validation_metrics"] or self._best.result["metrics"])["loss"]
        header = Header(self.arguments, self._digest, self._attempt, progress, shown, self._best_loss, seconds, now)
        checkpoints.write(self._session, self._checkpoint, Checkpoint(header, self._fit.state, self._best))
        self._saved = time.monotonic()

    def _resume(self, table: Relation, header: Header) -> None:
        if header.digest != self._digest:
            raise self._cannot_resume(
                header, "its rows have changed", "The source, or the model that it trains on, differs."
            )
        self._session.notice(f"going on from the checkpoint at {header.progress}")
        self._fit.resume(checkpoints.read_state(self._session, table))
        self._best, self._best_loss = checkpoints.read_best(self._session, table), header.stopping_loss
        self._started -= header.seconds

    def _require_same_call(self, header: Header) -> None:
        if header.version != pgkeras.__version__:
            raise self._cannot_resume(header, "pgkeras has changed", f"Version {header.version} began it.")
        names_given = sorted({*header.arguments, *self.arguments} - {"model"})
        if changed := [name for name in names_given if header.arguments.get(name) != self.arguments.get(name)]:
            raise self._cannot_resume(header, "its arguments have changed", f"These differ: {', '.join(changed)}.")

    def _cannot_resume(self, header: Header, reason: str, detail: str) -> PgKerasError:
        model = names.literal(str(self._table))
        keep = f"Keep its best epoch with madlib_keep_fit({model})"
        if header.arguments.get("group_by"):  # Its groups have no models to keep yet.
            keep = "Finish it as it began"
        return PgKerasError(
            errors.PREREQUISITE_STATE,
            f"cannot go on with the unfinished fit of {self._table}, since {reason}",
            detail,
            f"{keep}, or start afresh after madlib_discard_fit({model}).",
        )
