"""A number to predict."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pgkeras import errors
from pgkeras.columns.backend import fields, regression
from pgkeras.columns.backend.kinds import Answer, Report, TargetProfile
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, Bounds
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.profile.spread import Spread
from pgkeras.engine.profile.targets import only_one_value, plural
from pgkeras.engine.profile.texts import FEW_VALUES
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call

if TYPE_CHECKING:
    from pgkeras.engine.profile.source import Source
    from pgkeras.spec.network.topology import Output

_LEAST_ROWS_IN_CLASS = 1.5
_STRATA = (1 / 32, 1 / 4, 3 / 4, 31 / 32)


class QuantityKind(regression.RegressionKind[Quantity]):
    def profile(self, session: Session, source: Source, task: str | None, rows: int) -> TargetProfile | None:
        column = source.target
        if column.is_array or column.kind == "array":
            return None
        if column.kind != "number":
            if task == REGRESSION or (task is None and casts.is_amount(column)):
                raise _not_a_number(column)
            return None
        extent, all_whole = _extent(session, source)
        if task == CLASSIFICATION or (task is None and all_whole and _few_values_repeat(session, source, rows)):
            return None
        if extent.low == extent.high:
            raise only_one_value(column, f"{extent.low:.15g}")
        session.notice(f'regression on "{column.name}", with {plural(rows, "row")}')
        return TargetProfile(Quantity(column.name, bounds=extent), rows, extent=extent)

    def profile_again(self, session: Session, source: Source, target: Quantity, rows: int) -> TargetProfile:
        extent, _ = _extent(session, source)
        bounds = target.bounds
        if bounds and (extent.low < bounds.low or extent.high > bounds.high):
            session.notice(
                f'passing over the rows where "{target.name}" is below {bounds.low:.6g} or above {bounds.high:.6g}, '
                "as the first fit did"
            )
        return TargetProfile(target, rows, extent=extent)

    def field_sql(self, session: Session, part: Quantity, column: Column) -> str:
        return fields.number_field(column)

    def stratum_sql(self, session: Session, target: Quantity, column: Column, extent: Bounds | None) -> str:
        """The strata are parts of the range, so the few rows of a long tail have their own."""
        assert extent is not None
        cuts = [(1 - share) * extent.low + share * extent.high for share in _STRATA]
        passed = [f"({number_sql(column)} > '{cut!r}'::float8)::int" for cut in cuts]
        return f"({' + '.join(passed)})::text"

    def check_type(self, part: Quantity, column: Column, relation: Relation) -> None:
        fields.require_kind(column, "number", relation)

    def with_statistics(self, session: Session, part: Quantity, reports: Sequence[Report]) -> Quantity:
        spread = Spread(reports, part.bounds)
        outliers = spread.outliers if part.bounds else None
        bounds = outliers.bounds if outliers and outliers.is_rare else None
        if outliers:
            remedy = f"""their rows are passed over, unless encoding := '{json.dumps({part.name: "number"})}'"""
            session.notice(f"{outliers.text(part.name)}; {remedy if bounds else 'they count in full'}")
        mean, scale = spread.mean_and_scale(bounds, drop=True)
        return replace(part, mean=mean, scale=scale, bounds=bounds)

    def in_reach(self, target: Quantity, output: Output, loss: Call) -> Quantity:
        mean, scale = regression.scaling_in_reach(target.mean, target.scale, output, loss)
        return replace(target, mean=mean, scale=scale)

    def output_bias(self, target: Quantity, class_rows: Sequence[int], output: Output) -> list[float] | None:
        """This needs the measured mean and scale, before `in_reach` has replaced them."""
        if output.activation != "softplus" or target.mean <= 0:
            return None
        return [round(math.log(math.expm1(target.mean / math.hypot(target.mean, target.scale))), 3)]

    def check_reach(self, session: Session, target: Quantity, extent: Bounds, output: Output, loss: Call) -> None:
        regression.check_reach(session, target.name, extent, target.mean != 0, output, loss)

    def answer(self, session: Session, target: Quantity) -> Answer:
        return Answer("float8", "answer")

    def answer_text(self, target: Quantity, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        return repr(numbers[0])


def _extent(session: Session, source: Source) -> tuple[Bounds, bool]:
    """The least and the greatest value, and whether all are whole."""
    column = source.target
    value = f"{column.sql}::float8"
    whole = "true" if column.base in catalog.INTEGER_TYPES else f"bool_and({value} = trunc({value}))"
    facts = session.rows(f"SELECT min({value}) AS low, max({value}) AS high, {whole} AS whole {source.labelled}")[0]
    if not math.isfinite(abs(facts["low"]) + abs(facts["high"])):
        raise errors.not_finite(column.name)
    return Bounds(facts["low"], facts["high"]), facts["whole"]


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
