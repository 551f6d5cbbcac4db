"""Telling the caller, and other connections, how a fit is going."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pgkeras.db.session import Session

_ALWAYS_SHOWN = 10
_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, session: Session, epochs: int, may_stop_early: bool) -> None:
        self._session = session
        self._epochs = epochs
        self._of = f"at most {epochs}" if may_stop_early else str(epochs)
        self._bound = "<" if may_stop_early else ""
        self._last_notice = time.monotonic()

    def publish(self, epoch: int, loss: float, seconds: float) -> None:
        """pg_stat_activity shows application_name at once, with no commit."""
        left = round(seconds * (self._epochs - epoch))
        status = f"pgkeras epoch {epoch}/{self._epochs}, loss {loss:.4g}, {self._bound}{left}s left"
        self._session.set_local("application_name", status)

    def notify(self, epoch: int, metrics: Mapping[str, Mapping[str, float]], seconds: float, last: bool) -> None:
        """A NOTICE for each of the first epochs and for the last, and between them at most one a second."""
        if epoch > _ALWAYS_SHOWN and not last and time.monotonic() - self._last_notice < _QUIET_SECONDS:
            return
        self._last_notice = time.monotonic()
        splits = [
            ("" if split == "training" else f"{split} ")
            + ", ".join(f"{name} {value:.4g}" for name, value in each.items())
            for split, each in metrics.items()
        ]
        self._session.notice(f"epoch {epoch} of {self._of}: {'; '.join(splits)} ({seconds:.2f} s)")


@contextmanager
def watched(session: Session) -> Iterator[None]:
    """Lend application_name to a fit, and give it back."""
    with session.settings(application_name="pgkeras preparing"):
        yield
