"""A site's part in prediction and evaluation: reads the model's table itself, and keeps the model in its worker."""

from __future__ import annotations

import secrets
from array import array
from dataclasses import dataclass, field

from pgkeras.db import catalog, models
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, Table, denial_sql, find, find_sibling, refuse_denied
from pgkeras.db.session import Row, Session
from pgkeras.engine.site import custom, lifecycle, steps
from pgkeras.engine.site.worker import Worker
from pgkeras.entry import reply
from pgkeras.protocol import Payload
from pgkeras.spec.messages import codec, serving
from pgkeras.spec.messages.site import Evaluation, FedLanes, ModelChoice, Prediction

__all__ = ["Session", "evaluate_buffer", "predict_buffer", "reply"]

_MAX_CACHED = 32
_MAX_HELD = 8
_MAX_HELD_BYTES = 64 * 1024**2


@dataclass
class Served:
    model: StoredModel
    siblings: list[Relation]
    version_columns: str
    version: list[Row]
    checksum: str | None
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    """The model's name in the worker."""
    spelt_labels: list[str | None] = field(default_factory=list)
    """Of a held model, as the connection spelt them when it was last held."""


_cache: dict[tuple[int, int | None], Served] = {}
_held: dict[str, tuple[Served, list[bytes]]] = {}


def served(session: Session, table: Relation, mst_key: int | None = None) -> Served:
    """The model as the caller's snapshot and privileges show it now: the cache never answers without a look."""
    with dialect(session).reading_on_site(table):
        entry = _cache.pop((table.oid, mst_key), None)
        if entry is None or entry.model.table != table or not _is_current(session, entry):
            entry = _read(session, table, mst_key)
            if session.is_abandoned():  # Then it may have been read in part.
                return entry
    if len(_cache) >= _MAX_CACHED:
        del _cache[next(iter(_cache))]
    _cache[table.oid, mst_key] = entry
    return entry


def hold(session: Session, table: Relation, mst_key: int | None = None) -> str | None:
    """Read a model on Greenplum's coordinator before a query starts, and return the token for `held`.

    While a query runs, the coordinator cannot read any table, yet it does the predicting above a LIMIT, for one.
    """
    if not dialect(session).is_coordinator(session):
        return None
    entry = served(session, table, mst_key)
    if not 0 < (entry.model.inline_bytes or 0) <= _MAX_HELD_BYTES:
        return None
    weights = _held.pop(entry.key)[1] if entry.key in _held else list(models.weight_parts(session, entry.model))
    _held[entry.key] = entry, weights
    _release_oldest(entry)
    return entry.key


def _release_oldest(newest: Served) -> None:
    """One statement may use more models than are kept between statements, as long as they fit in the same memory."""
    while len(_held) > _MAX_HELD:
        oldest = next(iter(_held.values()))[0]
        same_statement = oldest.version and oldest.version[0]["version"] == newest.version[0]["version"]
        held_bytes = sum(entry.model.inline_bytes or 0 for entry, _ in _held.values())
        if same_statement and held_bytes <= _MAX_HELD * _MAX_HELD_BYTES:
            return
        del _held[oldest.key]


def held(token: str | None) -> Served | None:
    return _held[token][0] if token in _held else None


def predict_row(session: Session, entry: Served, row: str, form: str) -> list[float]:
    """The numbers that `form` asks for, from a row as JSON."""
    answer = _apply(session, entry, serving.PredictRow(entry.key, form, row.encode()), with_keras=False)
    return array("d", bytes(answer)).tolist()


def predict_buffer(session: Session, request: str, buffer: bytes) -> str:
    """The text of a float8[], which the server reads several times faster than PL/Python converts a list."""
    prediction = codec.from_text(Prediction, request)
    entry = _chosen(session, prediction.model)
    on_gpu = _use_runtime(session, prediction.model)
    to_worker = serving.PredictBuffer(_name_in_worker(entry, on_gpu), prediction.form, buffer)
    return str(_apply(session, entry, to_worker, with_keras=on_gpu), "ascii")


def evaluate_buffer(session: Session, state: Row | None, request: str, buffer: bytes) -> str:
    """The transition function. The totals stay in the worker until the final function asks for them."""
    if state is None:
        _begin_evaluation(session, codec.from_text(Evaluation, request))
    steps.send_buffer(session, lifecycle.worker(), buffer)
    return codec.to_text(FedLanes([0]))


def _begin_evaluation(session: Session, evaluation: Evaluation) -> None:
    entry = _chosen(session, evaluation.model)
    _use_runtime(session, evaluation.model)
    worker = lifecycle.resting_worker()
    custom.hand_over(session, worker, entry.model.training.recipe)
    worker.collect(session)
    name = _name_in_worker(entry, with_keras=True)
    _apply(session, entry, serving.BeginEvaluation(name, evaluation.layout, evaluation.shuffles), with_keras=True)


def _name_in_worker(entry: Served, with_keras: bool) -> str:
    return f"{entry.key}-keras" if with_keras else entry.key


def _apply(session: Session, entry: Served, request: serving.ModelRequest, with_keras: bool) -> Payload:
    """Make a request of the model, loading it first if the worker lacks it."""
    worker = lifecycle.resting_worker()
    applied = worker.ask(session, request)
    if not applied.found:
        _load(session, worker, entry, request.model, with_keras)
        applied = worker.ask(session, request)
    return applied.payload


def _chosen(session: Session, choice: ModelChoice) -> Served:
    entry = held(choice.token)
    if entry is None and (table := find(session, Table(choice.schema, choice.table))):
        entry = served(session, table, choice.key)
    if not entry or entry.model.fit_id != choice.fit_id:
        raise models.replaced()
    return entry


def _use_runtime(session: Session, choice: ModelChoice) -> bool:
    """Give this site's worker the runtime that the driver chose for it, and say whether that has a GPU."""
    if not choice.runtimes or held(choice.token):
        return False
    site = dialect(session).current_site(session)
    if site >= len(choice.runtimes):
        return False
    worker = lifecycle.worker()
    # Where the driver is its own site, its job holds this worker. Another job's, or a busy one, stays as it is.
    if worker.job == choice.job or not (worker.job or worker.busy):
        lifecycle.configure(session, 0, choice.runtimes[site])
    return choice.runtimes[site].gpu is not None


def _read(session: Session, table: Relation, mst_key: int | None) -> Served:
    models.require_model(session, table)
    has_id = "fit_id" in catalog.column_names(session, table)
    version_columns = f"""{dialect(session).row_version} AS version, {"fit_id" if has_id else "NULL::text"} AS fit_id,
        {denial_sql(table)} AS denied"""
    version = _version(session, table, version_columns)
    model = models.read_model(session, table, mst_key)
    if siblings := _siblings_read(session, model, chosen=mst_key is None):
        for number, sibling in enumerate(siblings):
            version_columns += f", (SELECT array_agg({dialect(session).row_version}) FROM {sibling.sql}) AS s{number}"
            version_columns += f", {denial_sql(sibling)} AS denied{number}"
        version = _version(session, table, version_columns)
    return Served(model, siblings, version_columns, version, _checksum(session, model, siblings))


def _siblings_read(session: Session, model: StoredModel, chosen: bool) -> list[Relation]:
    """The other tables that gave this model its weights, its place as the best, or its classes."""
    read = {"_state": model.inline_bytes is None, "_info": chosen and model.mst_key is not None}
    read["_summary"] = model.fit_id is None
    found = (find_sibling(session, model.table, suffix) for suffix, was_read in read.items() if was_read)
    return [table for table in found if table]


def _is_current(session: Session, entry: Served) -> bool:
    before, entry.version = entry.version, _version(session, entry.model.table, entry.version_columns)
    if entry.version == before:
        return True
    same_fits = sorted(str(row["fit_id"]) for row in before) == sorted(str(row["fit_id"]) for row in entry.version)
    return (
        same_fits and entry.checksum is not None and entry.checksum == _checksum(session, entry.model, entry.siblings)
    )


def _version(session: Session, table: Relation, columns: str) -> list[Row]:
    """Asks for the privileges too, since a kept plan does not check the schema's again."""
    rows = session.rows(f"SELECT {columns} FROM {table.sql}", keep_plan=True)
    for name, value in rows[0].items() if rows else ():
        if name.startswith("denied"):
            refuse_denied(value)
    return rows


def _checksum(session: Session, model: StoredModel, siblings: list[Relation]) -> str | None:
    """Where rows have no versions, a new statement compares the contents."""
    if dialect(session).rows_have_versions:
        return None
    texts = [
        name for name in catalog.column_names(session, model.table) if name in ("model_arch", "encoding", "training")
    ]
    digests = ", ".join(["md5(model_weights)", *(f"md5({name}::text)" for name in texts)])
    sums = [session.value(f"SELECT concat({digests}) FROM {model.table.sql} WHERE {model.condition}")]
    for sibling in siblings:
        if sibling.name != model.table.sibling("_state").name:  # Too large to read for every statement.
            sums += sorted(
                row["sum"] for row in session.rows(f"SELECT md5(ROW(s.*)::text) AS sum FROM {sibling.sql} s")
            )
    return str(sums)


def _load(session: Session, worker: Worker, entry: Served, key: str, with_keras: bool) -> None:
    model = entry.model
    worker.new_for_job = None  # Loading may settle its threads, as when a fit's source is a view that predicts.
    worker.ask(session, serving.BeginLoading(model.architecture, model.encoding, model.training.recipe, with_keras))
    with dialect(session).reading_on_site(model.table):
        for part in _held[entry.key][1] if entry.key in _held else models.weight_parts(session, model):
            worker.ask(session, serving.LoadWeights(part))
    worker.ask(session, serving.FinishLoading(key))
