"""A number to predict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.columns import fields
from pgkeras.engine.columns.base import Report, TargetKind, TargetProfile
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.spread import Spread
from pgkeras.engine.profile.targets import only_one_value, plural
from pgkeras.engine.profile.texts import FEW_VALUES
from pgkeras.errors import PgKerasError
from pgkeras.spec.columns.base import CLASSIFICATION, REGRESSION
from pgkeras.spec.columns.quantity import Quantity

_LEAST_ROWS_IN_CLASS = 1.5


class QuantityKind(TargetKind[Quantity]):
    def profile(self, session: Session, source: Source, task: str | None, rows: int) -> TargetProfile | None:
        column = source.target
        if column.is_array or column.kind == "array":
            return None
        if column.kind != "number":
            if task == REGRESSION or (task is None and casts.is_amount(column)):
                raise _not_a_number(column)
            return None
        value = f"{column.sql}::float8"
        whole = "true" if column.base in catalog.INTEGER_TYPES else f"bool_and({value} = trunc({value}))"
        facts = session.rows(f"SELECT min({value}) AS low, max({value}) AS high, {whole} AS whole {source.labelled}")[0]
        if not math.isfinite(abs(facts["low"]) + abs(facts["high"])):
            raise errors.not_finite(column.name)
        if task == CLASSIFICATION or (task is None and facts["whole"] and _few_values_repeat(session, source, rows)):
            return None
        if facts["low"] == facts["high"]:
            raise only_one_value(column, f"{facts['low']:.15g}")
        session.notice(f'regression on "{column.name}", with {plural(rows, "row")}')
        return TargetProfile(Quantity(column.name), rows)

    def field_sql(self, session: Session, part: Quantity, column: Column) -> str:
        return fields.number_field(column)

    def check_type(self, part: Quantity, column: Column, relation: Relation) -> None:
        fields.require_kind(column, "number", relation)

    def settle(self, session: Session, part: Quantity, reports: Sequence[Report]) -> Quantity:
        mean, scale = Spread(reports).mean_and_scale()
        return replace(part, mean=mean, scale=scale)


def _few_values_repeat(session: Session, source: Source, rows: int) -> bool:
    groups = f"SELECT 1 {source.labelled} GROUP BY {source.target.sql} LIMIT {FEW_VALUES + 1}"
    distinct = int(session.value(f"SELECT count(*) FROM ({groups}) counted"))
    return distinct <= FEW_VALUES and rows >= _LEAST_ROWS_IN_CLASS * distinct


def _not_a_number(column: Column) -> PgKerasError:
    cast = casts.to_number(column)
    remedy = f"Cast it in a view: {cast}" if cast else "Make a number of it in a view"
    return PgKerasError(
        errors.DATATYPE_MISMATCH,
        f'the target "{column.name}" has type {column.type_sql}, and regression needs a number',
        hint=f"{remedy}. For classes, pass task := 'classification'.",
    )


KIND = QuantityKind()
