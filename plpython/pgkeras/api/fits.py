"""madlib_fits, madlib_keep_fit and madlib_discard_fit."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import discovery, locks, store
from pgkeras.db.names import Relation, Table
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver import progress
from pgkeras.engine.fitting import checkpoints
from pgkeras.engine.fitting.fit import store_fitted
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError


@entry
def fits(session: Session) -> list[Row]:
    running = progress.of_running_fits(session)
    with discovery.without_policies(session):
        rows = [_unfinished(session, table, running) for table in checkpoints.readable(session)]
    listed = {row["pid"] for row in rows}
    others = [{"status": "running", "pid": pid, "progress": text} for pid, text in running.items() if pid not in listed]
    return [*rows, *others]


@entry
def keep_fit(session: Session, model: str | None, replace: bool | None) -> Row:
    unfinished, checkpoint = checkpoints.of_name(session, model)
    best = checkpoints.read_best(session, checkpoint)
    if best.model.encoding.group_keys:
        raise PgKerasError(
            errors.PREREQUISITE_STATE,
            f"cannot keep the unfinished fit of {unfinished}, since it has group_by",
            "The groups have no models until the fit ends.",
            "Finish it with the same call of madlib_train, or end it with madlib_discard_fit.",
        )
    hint = "Pass replace := true to overwrite the model."
    table = store.claim(session, unfinished.sql, bool(replace), ["_summary", "_state"], hint)
    seconds = checkpoints.read_header(session, checkpoint).seconds
    result = store_fitted(session, table, best, seconds)
    checkpoints.drop(session, checkpoint)
    return result


@entry
def discard_fit(session: Session, model: str | None) -> str:
    _, checkpoint = checkpoints.of_name(session, model)
    checkpoints.drop(session, checkpoint)
    return str(checkpoint)


def _unfinished(session: Session, table: Relation, running: dict[int, str]) -> Row:
    model = Table(table.schema, table.name.removesuffix(checkpoints.SUFFIX))
    pid = locks.writer_of(session, model)
    pid = pid if pid in running else None
    row: Row = {"model": str(model), "status": "running" if pid else "unfinished", "pid": pid}
    try:
        header = checkpoints.read_header(session, table)
    except PgKerasError as error:
        if not error.blames_input:
            raise
        return {**row, "progress": error.message}
    saved = {"best_loss": header.best_loss, "seconds": header.seconds, "saved_at": header.saved_at}
    return {**row, **saved, "progress": running[pid] if pid else header.progress}
