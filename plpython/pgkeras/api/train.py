"""madlib_train. SQL cannot commit inside a function, so its procedure, or `pgkeras fit`, calls `step` until the end."""

from __future__ import annotations

from typing import Any

from pgkeras import requests
from pgkeras.db.session import Row, Session
from pgkeras.engine.fitting.long_fit import LongFit
from pgkeras.entry import entry
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.tasks.backend import task_for

_under_way: dict[str, LongFit] = {}
"""This holds the connection's one fit between its steps, under the role that began it."""


@entry
def step(session: Session, arguments: Any, seconds: Any, checkpoint_seconds: Any) -> Row:
    """Advance the fit. `arguments` are those of madlib_fit, by name."""
    if not isinstance(checkpoint_seconds, (int, float)) or checkpoint_seconds < 0:
        raise PgKerasError(INVALID_PARAMETER, "checkpoint_seconds must be a number that is not negative")
    if not isinstance(arguments, dict) or not isinstance(seconds, (int, float)):
        raise requests.malformed("A step takes the fit's arguments and a number of seconds.")
    given = {name: value for name, value in arguments.items() if value is not None}
    role = session.value("SELECT current_user")
    fit = _under_way.get(role)
    if fit is None or fit.arguments != given or fit.has_failed:
        abandon(session)
        trainer = task_for("madlib_fit", given.get("task")).trainer(session, given)
        fit = _under_way[role] = LongFit(session, trainer, given)
    reply = fit.advance(seconds, checkpoint_seconds)
    if "result" in reply:
        _under_way.clear()
    return reply


@entry
def abandon(session: Session) -> None:
    while _under_way:
        _under_way.popitem()[1].abandon()
