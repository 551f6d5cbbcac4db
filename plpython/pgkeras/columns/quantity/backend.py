"""A number to predict."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pgkeras import errors
from pgkeras.columns.backend import fields, numbered, regression
from pgkeras.columns.backend.kinds import Answer, Report, TargetSurvey
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, Bounds
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey import ends
from pgkeras.engine.survey.spread import Spread
from pgkeras.engine.survey.targets import only_one_value, plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source
    from pgkeras.spec.network.topology import Output

_STRATA = (1 / 32, 1 / 4, 3 / 4, 31 / 32)


class QuantityKind(regression.RegressionKind[Quantity]):
    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        if column.is_array or column.type_class == "array":
            return None
        if column.type_class != "number":
            if task == REGRESSION or (task is None and casts.is_amount(column)):
                raise _not_a_number(column)
            return None
        extent, all_whole = _extent(session, source)
        if task == CLASSIFICATION or (task is None and all_whole and numbered.names_classes(session, source, rows)):
            return None
        if extent.low == extent.high:
            raise only_one_value(column, f"{extent.low:.15g}")
        session.notice(f'regression on "{column.name}", with {plural(rows, "row")}')
        return TargetSurvey(Quantity(column.name, ends=ends.end_points(session, source, extent)), rows, extent=extent)

    def survey_again(self, session: Session, source: Source, target: Quantity, rows: int) -> TargetSurvey:
        extent, _ = _extent(session, source)
        bounds = target.bounds
        if bounds and (extent.low < bounds.low or extent.high > bounds.high):
            beyond = [f"below {bounds.low:.6g}"] * (extent.low < bounds.low)
            beyond += [f"above {bounds.high:.6g}"] * (extent.high > bounds.high)
            session.notice(
                f'passing over the rows where "{target.name}" is {" or ".join(beyond)}, as the first fit did'
            )
        # A value beyond a point mass shows that the point mass is no bound, unless that value is an outlier.
        if extent.low < target.limits.low and not (bounds and extent.low < bounds.low):
            target = replace(target, floor=None)
        if extent.high > target.limits.high and not (bounds and extent.high > bounds.high):
            target = replace(target, ceiling=None)
        return TargetSurvey(target, rows, extent=extent)

    def field_sql(self, session: Session, part: Quantity, column: Column) -> str:
        return fields.number_field(column)

    def stratum_sql(self, session: Session, target: Quantity, column: Column, extent: Bounds | None) -> str:
        """Return SQL for strata that are parts of the range, so that the few rows of a long tail have a stratum."""
        assert extent is not None
        cuts = [(1 - share) * extent.low + share * extent.high for share in _STRATA]
        passed = [f"({number_sql(column)} > '{cut!r}'::float8)::int" for cut in cuts]
        return f"({' + '.join(passed)})::text"

    def check_type(self, part: Quantity, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "number", relation)

    def with_statistics(self, session: Session, part: Quantity, reports: Sequence[Report]) -> Quantity:
        spread, bounds, floor, ceiling = Spread(reports), None, None, None
        if part.ends:
            points, outliers, bounds = ends.split_outliers(ends.with_ends(spread.points, part.ends))
            floor, ceiling = ends.piles(points)
            if outliers:
                remedy = f"""their rows are passed over, unless encoding := '{json.dumps({part.name: "number"})}'"""
                session.notice(f"{outliers.text(part.name)}; {remedy}")
        mean, scale = spread.mean_and_scale(bounds, drop=True)
        return replace(part, mean=mean, scale=scale, bounds=bounds, floor=floor, ceiling=ceiling, ends=[])

    def of_group(self, session: Session, target: Quantity, reports: Sequence[Report]) -> Quantity:
        points = Spread(reports).points
        measured = self.with_statistics(session, replace(target, ends=target.ends and [[*points[0]]]), reports)
        return replace(measured, floor=points[0][0], ceiling=points[0][0]) if len(points) == 1 else measured

    def adding_up(self, target: Quantity, means: Sequence[Sequence[float]], output: Output) -> Quantity:
        (truth,), (predicted,) = means
        mean, scale = regression.scaling_that_adds_up(target.mean, target.scale, truth, predicted, output)
        return replace(target, mean=mean, scale=scale)

    def in_reach(self, target: Quantity, output: Output, loss: Call) -> Quantity:
        mean, scale = regression.scaling_in_reach(target.mean, target.scale, output, loss)
        return replace(target, mean=mean, scale=scale)

    def output_bias(self, target: Quantity, shares: Sequence[float], output: Output) -> list[float] | None:
        """Return the output's first bias. It needs the measured mean and scale, before `in_reach` has replaced them."""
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
    """Return the least and the greatest value, and whether all are whole."""
    column = source.target
    value = f"{column.sql}::float8"
    whole = "true" if column.base in catalog.INTEGER_TYPES else f"bool_and({value} = trunc({value}))"
    facts = session.rows(f"SELECT min({value}) AS low, max({value}) AS high, {whole} AS whole {source.labelled}")[0]
    if not math.isfinite(abs(facts["low"]) + abs(facts["high"])):
        raise errors.not_finite(column.name)
    return Bounds(facts["low"], facts["high"]), facts["whole"]


def _not_a_number(column: Column) -> PgKerasError:
    cast = casts.to_number(column)
    remedy = f"Cast it in a view: {cast}" if cast else "Make a number of it in a view"
    return PgKerasError(
        errors.DATATYPE_MISMATCH,
        f'the target "{column.name}" has type {column.type_sql}, and regression needs a number',
        hint=f"{remedy}. For classes, pass task := 'classification'.",
    )


KIND = QuantityKind()
