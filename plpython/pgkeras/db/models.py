"""Reading a stored model. docs/architecture.md describes the format."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any, Optional

from pgkeras import errors, limits
from pgkeras.db import catalog, discovery, group_rows
from pgkeras.db.names import Relation, existing, find_sibling, hold, literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.protocol import PART_BYTES
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.profile import Profile
from pgkeras.spec.recipe import Recipe

if TYPE_CHECKING:
    from pgkeras.spec.network.architecture import Architecture

FORMAT_VERSION = 3
_MAX_DESCRIPTION_BYTES = 16 * limits.MAX_ARCHITECTURE_BYTES
_RESTORE_HINT = (
    "If a restore is running, a CHECK constraint or a generated column has called the model before its row came. "
    "Restore the model's data first, and use a trigger or a NOT VALID constraint from then on."
)


@dataclass
class Training:
    """The column `training`: what a warm start or an evaluation needs besides the weights."""

    recipe: Recipe
    epochs: int = 0
    iterations: int = 0
    """This is the optimizer's step count, which float32 parts cannot hold exactly."""
    started_at: str = ""
    """This is the start_training_time of a MADlib summary, which has no column for the fit's id."""
    profile: Optional[Profile] = None  # noqa: UP045 - Python 3.9 evaluates it.
    """Only madlib_fit makes a profile."""


@dataclass
class Model:
    architecture_json: str
    encoding: Encoding
    training: Training

    @functools.cached_property
    def architecture(self) -> Architecture:
        return _network(self.architecture_json)


@dataclass
class StoredModel(Model):
    table: Relation
    mst_key: int | None
    """This is the key of the model's row, in a table of several models."""
    fit_id: str | None
    inline_bytes: int | None
    """This is the length of model_weights, or None if the weights lie in the state table."""
    encoding_json: str | None = None
    """This is the encoding's stored text, if the table has that column."""
    has_group_rows: bool = False
    """This says whether the table has a row for each group. `inline_bytes` then counts the weights of all its rows."""

    @property
    def condition(self) -> str:
        return _condition(self.mst_key)

    def require_one_network(self, what: str, hint: str) -> None:
        if self.encoding.group_keys:
            message = f"{self.table} was fitted with group_by, so it cannot be {what}"
            raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, hint=hint)


def model_table(session: Session, name: str | None) -> Relation:
    relation = existing(session, name, "model")
    require_model(session, relation)
    return relation


def require_model(session: Session, relation: Relation) -> None:
    """Refuse a table that is no model, and lock it until the transaction ends. Its rows can still be replaced."""
    if relation.relkind == "r":
        hold(session, relation)
    if not discovery.is_model(session, relation):
        raise PgKerasError(
            errors.WRONG_OBJECT_TYPE,
            f"{relation} is not a model",
            "A model is a table with the columns model_weights and model_arch, as madlib_fit makes it.",
        )


def holds_several(session: Session, table: Relation) -> bool:
    return "mst_key" in catalog.column_names(session, table)


def read_model(session: Session, table: Relation, mst_key: int | None = None) -> StoredModel:
    """Read a model that predicts from one row."""
    model = read_any_model(session, table, mst_key)
    model.encoding.targets[0].require_row_predictions(model.table)
    return model


def read_any_model(session: Session, table: Relation, mst_key: int | None = None) -> StoredModel:
    """Read a model without its weights. A table of several models gives the one with `mst_key`, or else the best."""
    names = catalog.column_names(session, table)
    if "format_version" in names:  # The version is checked first, since a later format may have other columns.
        _require_known_format(session, table)
    if "mst_key" in names and mst_key is None:
        mst_key = best_key(session, table)
    if "format_version" not in names:
        return _trained_by_madlib(session, table, mst_key)
    has_groups = group_rows.are_in(names)
    row = _only_row(
        session,
        table,
        mst_key,
        f"""fit_id::text, length(model_weights::bytea) AS inline_bytes, {_capped("model_arch")},
            {_capped("encoding")}, {_capped("training")}""",
        group_rows.FIRST_ROW if has_groups else "true",
    )
    return StoredModel(
        row["model_arch"] or "null",
        _checked(serialiser.load(Encoding, _document(row["encoding"]))),
        serialiser.load(Training, _document(row["training"])),
        table,
        mst_key,
        row["fit_id"],
        group_rows.weight_bytes(session, table) if has_groups else row["inline_bytes"],
        row["encoding"],
        has_groups,
    )


def weight_parts(session: Session, model: StoredModel, part_bytes: int = PART_BYTES) -> Iterator[bytes]:
    """Yield the flat float32 weights, a part at a time."""
    if model.inline_bytes is None:
        yield from _weights_in_state(session, model)
        return
    if model.has_group_rows:
        for part in group_rows.weight_parts(session, model.table, model.fit_id or "", part_bytes):
            if part is None:
                raise replaced()
            yield part
        return
    # Each query may have a new snapshot, so another fit's weights could stand there by now.
    same_fit = "true" if model.fit_id is None else f"fit_id::text = {literal(model.fit_id)}"
    for offset in range(0, model.inline_bytes, part_bytes):
        part = session.value(
            f"SELECT substr(model_weights::bytea, {offset + 1}, {part_bytes}) "
            f"FROM {model.table.only_sql} WHERE {model.condition} AND {same_fit}"
        )
        if part is None:
            raise replaced()
        yield part


def replaced() -> PgKerasError:
    message = "the model was replaced just as this statement began"
    return PgKerasError(errors.SERIALIZATION_FAILURE, message, hint="Run it again.")


def state_parts(session: Session, model: StoredModel, section: str) -> Iterator[bytes]:
    """Yield the parts of `weights` or `optimizer` in the state table, or none if there is no such table."""
    state = find_sibling(session, model.table, "_state")
    if state is None or model.fit_id is None:
        return
    source = f"FROM {state.only_sql} WHERE fit_id = $1 AND section = $2"
    for part in range(session.value(f"SELECT count(*) {source}", model.fit_id, section)):
        yield session.value(f"SELECT bytes {source} AND part = $3", model.fit_id, section, part) or b""


def _weights_in_state(session: Session, model: StoredModel) -> Iterator[bytes]:
    parts = state_parts(session, model, "weights")
    first = next(parts, None)
    if first is None:
        raise serialiser.damaged(
            f"{model.table} has no weights, and {model.table.sibling('_state')} has none of the fit {model.fit_id}. "
            "If the model was renamed, rename that table too."
        )
    yield first
    del first  # This frees a part, which takes 64 MB.
    yield from parts


def _network(text: str) -> Architecture:
    from pgkeras.networks import families  # Importing this module late saves memory.
    from pgkeras.spec.network import architecture

    return families.read(architecture.parse(text))


def _checked(encoding: Encoding) -> Encoding:
    for target in encoding.targets:
        if target.label_type.base in catalog.NUMBER_TYPES:
            try:
                sorted(Decimal(label) for label in target.texts if label is not None)
            except InvalidOperation:
                raise serialiser.damaged(f'The labels of "{target.name}" should be numbers.') from None
    return encoding


def _require_known_format(session: Session, table: Relation) -> None:
    for row in session.rows(f"SELECT DISTINCT format_version AS version FROM {table.only_sql}"):
        if type(row["version"]) is not int or row["version"] < 1:
            raise serialiser.damaged(f"The format_version of {table} should be a whole number from 1 up.")
        if row["version"] > FORMAT_VERSION:
            raise PgKerasError(
                errors.FEATURE_NOT_SUPPORTED,
                f"model {table} has format version {row['version']}, and this pgkeras reads up to {FORMAT_VERSION}",
                hint="Install the release of pgkeras that wrote it, or a later one.",
            )


def _trained_by_madlib(session: Session, table: Relation, mst_key: int | None) -> StoredModel:
    """Read a model that MADlib trained. It lacks pgkeras's columns, so their values are derived from its summary."""
    from pgkeras.db import summaries
    from pgkeras.spec.network import masks

    row = _only_row(session, table, mst_key, f"length(model_weights) AS inline_bytes, {_capped('model_arch')}")
    text = row["model_arch"] or "null"
    network = _network(text)
    if "weight_order" in network and masks.has_masks(network):
        text = json.dumps(masks.passed_on(network))
    if summary := find_sibling(session, table, "_summary"):
        hold(session, summary)
    encoding, recipe, epochs = summaries.describe_model(session, table, mst_key, network)
    return StoredModel(text, encoding, Training(recipe, epochs), table, mst_key, None, row["inline_bytes"])


def best_key(session: Session, table: Relation) -> int:
    from pgkeras.db import companions

    companions.require_matching(session, table, "_info")
    info = find_sibling(session, table, "_info")
    order = "coalesce(validation_loss_final, training_loss_final), mst_key"
    key: Any = info and session.value(f"SELECT mst_key FROM {info.only_sql} ORDER BY {order} LIMIT 1")
    if key is None:
        raise serialiser.damaged(
            f"{table} holds several models, and {table.sibling('_info')} does not say which is best."
        )
    return int(key)


def _only_row(
    session: Session, table: Relation, mst_key: int | None, select_list: str, among: str = "true"
) -> dict[str, Any]:
    rows = session.rows(f"SELECT {select_list} FROM {table.only_sql} WHERE {_condition(mst_key)} AND {among} LIMIT 2")
    if not rows and mst_key is not None:
        raise PgKerasError(errors.UNDEFINED_OBJECT, f"{table} has no model with mst_key {mst_key}")
    if len(rows) != 1:
        error = serialiser.damaged(f"{table} should have one row, and has {'several' if rows else 'none'}.")
        if not rows:
            error.hint = f"{error.hint} {_RESTORE_HINT}"
        raise error
    return rows[0]


def _condition(mst_key: int | None) -> str:
    return "true" if mst_key is None else f"mst_key = {int(mst_key)}"


def _capped(column: str) -> str:
    return f"left({column}::text, {_MAX_DESCRIPTION_BYTES}) AS {column}"


def _document(text: str | None) -> Any:
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        raise serialiser.damaged("Its description is too long or too deeply nested.") from None
