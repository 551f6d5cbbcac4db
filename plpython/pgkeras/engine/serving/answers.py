"""What a stored model's prediction is, for one row and for a table."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras.db.models import Model
from pgkeras.db.session import Session
from pgkeras.engine.columns.registry import target_kind_of
from pgkeras.spec.calls import plain_name
from pgkeras.spec.columns.base import CLASSIFICATION, REGRESSION, Target
from pgkeras.spec.columns.quantities import Quantities
from pgkeras.spec.columns.vector import Vector
from pgkeras.spec.network import topology


def task_of(model: Model) -> str:
    """An array that the output should equal may be one-hot classes, which only the loss or the output layer tells."""
    target = model.encoding.targets[0]
    if not isinstance(target, Vector):
        return target.TASK
    loss = plain_name(model.training.recipe.loss.name)
    if "crossentropy" in loss or "categorical" in loss:
        return CLASSIFICATION
    return CLASSIFICATION if topology.outputs(model.architecture)[0].activation == "softmax" else REGRESSION


def answering_target(model: Model) -> Target:
    """The position of the largest output answers for one-hot classes. Other arrays answer with all their numbers."""
    target = model.encoding.targets[0]
    if isinstance(target, Vector) and task_of(model) == REGRESSION:
        return Quantities(target.name, [0.0] * target.width, [1.0] * target.width)
    return target


def form_for(target: Target) -> str:
    """What to ask the worker for."""
    return "probabilities" if target_kind_of(target).ANSWERS_WITH_ARRAY else "answers"


@dataclass(frozen=True)
class TableAnswers:
    sql_type: str
    form: str
    _answer_sql: str
    _width: int

    def query(self, predictions: str) -> str:
        """The columns id, prediction and probability, from a FROM item with each buffer's `ids` and `numbers`."""
        if self.form == "answers":
            rows = f"""SELECT unnest(ids) AS id, unnest(numbers[1:cardinality(ids)]) AS answer,
                              unnest(numbers[cardinality(ids) + 1:2 * cardinality(ids)]) AS probability
                       FROM {predictions}"""
        else:
            rows = f"""SELECT id, numbers[last - {self._width - 1}:last] AS answer, NULL::float8 AS probability FROM (
                           SELECT unnest(ids) AS id, generate_subscripts(ids, 1) * {self._width} AS last, numbers
                           FROM {predictions}
                       ) each_row OFFSET 0"""
        return f"SELECT id, {self._answer_sql} AS prediction, probability FROM ({rows}) answers"


def table_answers(session: Session, model: Model) -> TableAnswers:
    target = answering_target(model)
    answer = target_kind_of(target).answer(session, target)
    return TableAnswers(answer.sql_type, form_for(target), answer.sql, target.width)
