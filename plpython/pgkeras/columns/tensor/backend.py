"""An array to predict that has several axes, or that an autoencoder reproduces."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors, limits
from pgkeras.columns.array.backend import usual_shape
from pgkeras.columns.backend import fields, regression
from pgkeras.columns.backend.kinds import Answer, Report, TargetSurvey
from pgkeras.columns.spec import CLASSIFICATION, Bounds
from pgkeras.columns.tensor.spec import Tensor
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.spread import pooled
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, plain_name
from pgkeras.spec.encoding import shape_text
from pgkeras.spec.network.topology import Output


class TensorKind(regression.RegressionKind[Tensor]):
    ANSWERS_WITH_ARRAY = True

    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        shape = (
            usual_shape(session, source, column) if column.type_class == "array" and task != CLASSIFICATION else None
        )
        if shape is None or not (len(shape) > 1 or source.is_autoencoder):
            return None
        if math.prod(shape) > limits.MAX_ROW_VALUES:
            message = f'the target "{column.name}" has more values than the limit of {limits.MAX_ROW_VALUES}'
            raise PgKerasError(errors.LIMIT_EXCEEDED, message)
        what = "an autoencoder of" if source.is_autoencoder else "regression on"
        session.notice(f'{what} "{column.name}", of shape {shape_text(shape)}, with {plural(rows, "row")}')
        extent = regression.extent_of_elements(session, source)
        target = Tensor(column.name, shape, is_fraction=extent.low >= 0 and extent.high <= 1)
        return TargetSurvey(target, rows, extent=extent)

    def survey_again(self, session: Session, source: Source, target: Tensor, rows: int) -> TargetSurvey:
        return TargetSurvey(target, rows, extent=regression.extent_of_elements(session, source))

    def field_sql(self, session: Session, part: Tensor, column: Column) -> str:
        return fields.elements_field(session, column, part.shape)

    def check_type(self, part: Tensor, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "array", relation)

    def with_statistics(self, session: Session, part: Tensor, reports: Sequence[Report]) -> Tensor:
        mean, deviation = pooled([buffer for report in reports for buffer in report["moments"]])
        return replace(part, mean=mean, scale=deviation or 1.0)

    def output_layer(self, target: Tensor, loss: Call | None) -> tuple[int, str]:
        return (target.width, "sigmoid") if target.is_fraction else super().output_layer(target, loss)

    def default_loss(self, target: Tensor, output: Output) -> Call:
        return Call("binary_crossentropy" if target.is_fraction and output.activation == "sigmoid" else "mse")

    def checked_loss(self, target: Tensor, output: Output, loss: Call) -> Call:
        is_binary = regression.is_cross_entropy(loss) and "categorical" not in plain_name(loss.name)
        if not (is_binary and target.is_fraction):
            return super().checked_loss(target, output, loss)
        if output.activation != "sigmoid" or loss.arguments.get("from_logits"):
            message = f'a cross-entropy on the values of "{target.name}" needs a sigmoid output, and no from_logits'
            raise PgKerasError(errors.INVALID_PARAMETER, message)
        return loss

    def in_reach(self, target: Tensor, output: Output, loss: Call) -> Tensor:
        mean, scale = regression.scaling_in_reach(target.mean, target.scale, output, loss)
        return replace(target, mean=mean, scale=scale)

    def check_reach(self, session: Session, target: Tensor, extent: Bounds, output: Output, loss: Call) -> None:
        regression.check_reach(session, target.name, extent, bool(target.mean), output, loss)

    def answer(self, session: Session, target: Tensor) -> Answer:
        length = target.shape[-1]
        lines = [f"answer[{start + 1}:{start + length}]" for start in range(0, target.width, length)]
        return Answer("float8[]", _nested(lines, target.shape[:-1], "ARRAY[{}]"))

    def answer_text(self, target: Tensor, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        return _nested([*map(repr, numbers)], target.shape, "{{{}}}")


def _nested(items: list[str], shape: Sequence[int], brackets: str) -> str:
    for size in reversed(shape):
        items = [brackets.format(",".join(items[start : start + size])) for start in range(0, len(items), size)]
    return items[0]


KIND = TensorKind()
