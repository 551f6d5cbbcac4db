"""Telling the caller, and other connections, how a fit is going."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pgkeras.db.session import Session
from pgkeras.engine.driver.learner import Epoch, Learner
from pgkeras.engine.driver.stopping import Stopping

_ALWAYS_SHOWN = 10
_QUIET_SECONDS = 1.0
_LONGEST_STATUS = 63


@contextmanager
def watched(session: Session, text: str = "preparing") -> Iterator[None]:
    """Let a fit use application_name for its progress, and restore it afterwards."""
    with session.settings(application_name=_shown(text)):
        yield


@contextmanager
def stage(session: Session, name: str) -> Iterator[None]:
    """Name the one of several fits that is running, as in `fold 2/5`."""
    session.stages.append(name)
    try:
        yield
    finally:  # A call that starts again keeps its session.
        session.stages.pop()


def status(session: Session, learners: Sequence[Learner], epoch: int, stopping: Stopping, run: str | None) -> str:
    loss = min(learner.history[-1].loss for learner in learners)
    seconds_left = round(learners[0].history[-1].seconds * (stopping.most_epochs - epoch))
    bound = "<" if stopping.may_stop_early else ""
    stages = [*session.stages, *filter(None, [run])]
    left = [] if stages else [f"{bound}{seconds_left}s left"]
    return ", ".join([*stages, f"epoch {epoch}/{stopping.most_epochs}", f"loss {loss:.4g}", *left])


def group_status(session: Session, trained: int, groups: int) -> str:
    return ", ".join([*session.stages, f"group {trained}/{groups}"])


def publish(session: Session, text: str) -> None:
    """Show the progress in application_name, which pg_stat_activity reports at once, with no commit."""
    session.set_local("application_name", _shown(text))


def _shown(text: str) -> str:
    return f"pgkeras {text}"[:_LONGEST_STATUS]


def of_running_fits(session: Session) -> dict[int, str]:
    """Return what each fit in this database has published, by its backend's process id."""
    session.run("SELECT pg_stat_clear_snapshot()")
    rows = session.rows(
        """SELECT pid, application_name FROM pg_stat_activity
           WHERE datname = current_database()
                 AND application_name ~ '^pgkeras (preparing|.*(epoch|group) )' ORDER BY pid"""
    )
    return {row["pid"]: row["application_name"].removeprefix("pgkeras ") for row in rows}


def metrics_of(epoch: Epoch) -> dict[str, dict[str, float]]:
    """Return the loss and the first output's metrics, by split."""
    return {split: {"loss": scores.loss, **scores.outputs[0]} for split, scores in epoch.evaluated.items()}


class Notices:
    """A NOTICE for each of one learner's first epochs and for its last, and between them at most one a second."""

    def __init__(self, session: Session, stopping: Stopping) -> None:
        self._session = session
        self._total = f"at most {stopping.most_epochs}" if stopping.may_stop_early else str(stopping.most_epochs)
        self._last_notice = time.monotonic()

    def report(self, learners: Sequence[Learner], last: bool) -> None:
        history = learners[0].history
        if len(history) > _ALWAYS_SHOWN and not last and time.monotonic() - self._last_notice < _QUIET_SECONDS:
            return
        self._last_notice = time.monotonic()
        splits = []
        for split, metrics in metrics_of(history[-1]).items():
            listed = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            splits.append(listed if split == "training" else f"{split} {listed}")
        summary = "; ".join(splits)
        self._session.notice(f"epoch {len(history)} of {self._total}: {summary} ({history[-1].seconds:.2f} s)")
