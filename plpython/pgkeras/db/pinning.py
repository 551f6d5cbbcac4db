"""Using a model or an encoder for each row of a query, wherever the server puts the call.

Greenplum's coordinator can read no table while a query runs, yet it runs the steps above a LIMIT or an aggregate.
So the planner has it pin what a constant names: it reads that early, and each row gets a token for the copy.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, TypeVar

from pgkeras import requests
from pgkeras.db import coordinator
from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session, unpolled
from pgkeras.errors import FEATURE_NOT_SUPPORTED, PgKerasError

Stored = TypeVar("Stored")
Result = TypeVar("Result")
Subject = Literal["model", "encoder"]

_DETAILS = {
    "model": "predicting. It has only the models of up to 64 MB that the query names with a constant, not a parameter.",
    "encoder": "encoding. It has only the encoders that the query names with a constant, up to 512 MB of them.",
}
_HINTS = {
    "model": "Predict in a subquery below that step: "
    "SELECT answer FROM (SELECT madlib_predict(model, t) AS answer FROM t OFFSET 0) predicted LIMIT 10. "
    "Or compute the name first: SELECT madlib_predict((ARRAY(SELECT max(model) FROM t))[1], '{...}').",
    "encoder": "Encode in a subquery below that step: "
    "SELECT vector FROM (SELECT madlib_embed(encoder, body) AS vector FROM t OFFSET 0) encoded LIMIT 10.",
}


def is_needed(session: Session) -> bool:
    return dialect(session).is_coordinator(session)


def may_query() -> bool:
    return not coordinator.is_busy()


def on_sites(session: Session) -> AbstractContextManager[None]:
    """Wrap a statement that the engine runs to apply a pinned model on the sites."""
    return unpolled(is_needed(session))


def token_for(pin: Callable[[], str | None]) -> str | None:
    """Pin and return a token.

    The planner calls this even for a dead branch, so an error goes into the token, for `use`.
    """
    if coordinator.is_busy():  # The query has begun, so the name was not a constant.
        return None
    try:
        return pin()
    except PgKerasError as error:
        if not error.blames_input:
            raise
        return json.dumps(error.fields())


def use(
    session: Session,
    subject: Subject,
    name: str | None,
    token: str | None,
    pinned: Stored | None,
    read: Callable[[], Stored],
    work: Callable[[Stored], Result],
) -> Result | None:
    """Do one row's work with the pinned copy, or else with a fresh reading."""
    if pinned:
        with unpolled(True):
            return work(pinned)
    if token and token.startswith("["):
        raise requests.apply(PgKerasError, *requests.parse(token))
    with session.unless_abandoned():
        return work(read_or_pinned(subject, name, read, None))
    return None


def read_or_pinned(subject: Subject, name: str | None, read: Callable[[], Stored], pinned: Stored | None) -> Stored:
    """Read afresh, which checks the caller's privileges. The pinned copy serves only while no table can be read."""
    if not coordinator.is_busy():
        return read()
    if pinned:
        return pinned
    raise PgKerasError(
        FEATURE_NOT_SUPPORTED,
        f"{subject} '{name}' cannot be read while this query is running on the segments",
        f"Above a LIMIT, an aggregate or a window, Greenplum's coordinator does the {_DETAILS[subject]}",
        _HINTS[subject],
    )
