"""What a stored model's prediction is, for one row and for a table."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.columns.quantities.spec import Quantities
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, Target, listed
from pgkeras.db.catalog import Column
from pgkeras.db.models import Model, StoredModel
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import plain_name
from pgkeras.spec.messages.serving import LabelProbability, RowForm, TableForm, TopClasses
from pgkeras.spec.profile import Profile


def task_of(model: Model) -> str:
    """Return the model's task. A target array may be one-hot classes, which only the loss or the output layer tells."""
    target = model.encoding.targets[0]
    if not target.IS_RAW_OUTPUT:
        return target.TASK
    loss = plain_name(model.training.recipe.loss.name)
    if "crossentropy" in loss or "categorical" in loss:
        return CLASSIFICATION
    from pgkeras.spec.network import topology  # Importing this module late saves memory.

    return CLASSIFICATION if topology.outputs(model.architecture)[0].activation == "softmax" else REGRESSION


def answering_target(model: Model) -> Target:
    """Return the target that gives the answers.

    One-hot classes answer with the largest output's position, and a regression with all the outputs.
    """
    target = model.encoding.targets[0]
    if target.IS_RAW_OUTPUT and task_of(model) == REGRESSION:
        targets = model.encoding.targets
        width = sum(each.width for each in targets) if all(each.IS_RAW_OUTPUT for each in targets) else target.width
        return Quantities(target.name, [0.0] * width, [1.0] * width)
    return target


def form_for(target: Target) -> RowForm:
    if target.follows:
        return "steps"
    return "probabilities" if target_kind_of(target).ANSWERS_WITH_ARRAY else "answers"


def label_position(model: StoredModel, labels: Sequence[str | None], label: str) -> int:
    if (known := model.encoding.targets[0].label_for(label)) in labels:
        return labels.index(known)
    raise PgKerasError(
        errors.INVALID_PARAMETER,
        f"{model.table} has no label '{errors.excerpt(label)}'",
        f"Its labels are {listed(labels)}." if labels else "It predicts a number.",
        errors.did_you_mean(label, filter(None, labels)),
    )


def profile_of(model: StoredModel, function: str) -> Profile:
    if model.training.profile is None:
        raise PgKerasError(
            errors.PREREQUISITE_STATE,
            f"{model.table} needs a refit before {function} can use it",
            "It has no profile of its training rows. Release 0.1.0, madlib_import and MADlib's functions store none.",
            "Train it again with madlib_fit, or train it further with warm_start := true.",
        )
    return model.training.profile


def numbers_in_row(model: Model, form: TableForm) -> int:
    """Return the most numbers that come back for each row."""
    widths = [target.width for target in model.encoding.targets]
    if isinstance(form, TopClasses):
        return sum(2 * min(width, form.count) for width in widths)
    if isinstance(form, LabelProbability):
        return 1
    return 2 if form == "answers" else 2 + sum(widths)


@dataclass(frozen=True)
class TableAnswers:
    sql_type: str
    form: RowForm
    _answer_sql: str
    _width: int
    _json_template: str | None
    """SQL's format() fills one row's probabilities into this. It is None if they are not wanted."""
    _label: int | None
    """This is the position of the label whose probability is wanted, in the place of the prediction's."""

    def query(self, predictions: str, carried: Sequence[Column] = ()) -> str:
        """Return a query with id, prediction, probability and probabilities, from each buffer's `ids` and `numbers`.

        With `carried`, each id is a row of those columns, which come out as id, carried1, carried2 and so on.
        """
        rows, ids, lists = "cardinality(ids)", ["id"], ["unnest(ids)"]
        if carried:
            ids += [f"carried{number}" for number in range(1, len(carried))]
            lists[0] += f" AS ({', '.join(f'{name} {column.type_sql}' for name, column in zip(ids, carried))})"
        if self.form in ("probabilities", "steps"):
            width = f"(cardinality(numbers) / {rows})" if self.form == "steps" else self._width
            values = f"numbers[(place - 1) * {width} + 1:place * {width}]"
            fields, answer, probability = [*ids], values, "NULL::float8"
        else:
            values = f"numbers[2 * {rows} + (place - 1) * {self._width} + 1:2 * {rows} + place * {self._width}]"
            lists += [f"unnest(numbers[1:{rows}])", f"unnest(numbers[{rows} + 1:2 * {rows}])"]
            fields, answer, probability = [*ids, "answer", "probability"], "answer", "probability"
        if self._label is not None:
            probability = f"({values})[{self._label + 1}]"
        as_json = f"format({literal(self._json_template)}, VARIADIC {values})" if self._json_template else "NULL"
        return f"""SELECT {", ".join(ids)}, {self._answer_sql} AS prediction, probability, probabilities FROM (
                SELECT {", ".join(ids)}, {answer} AS answer, {probability} AS probability,
                       {as_json}::jsonb AS probabilities
                FROM {predictions}, ROWS FROM ({", ".join(lists)}) WITH ORDINALITY each_row({", ".join(fields)}, place)
                OFFSET 0
            ) answers"""


def table_answers(session: Session, model: StoredModel, probabilities: bool, label: str | None) -> TableAnswers:
    target = answering_target(model)
    kind, form = target_kind_of(target), form_for(target)
    if label is not None:
        target.require_one_answer(model.table, "the argument label")
    answer = kind.answer(session, target)
    template = _json_template(kind.labels(session, target)) if probabilities and form != "steps" else None
    position = None if label is None else label_position(model, kind.labels(session, target), label)
    if (template or label is not None) and form == "answers":
        form = "answers_and_probabilities"
    return TableAnswers(answer.sql_type, form, answer.sql, target.width, template, position)


def _json_template(labels: Sequence[str | None]) -> str | None:
    pairs = [
        json.dumps(label, ensure_ascii=False).replace("%", "%%") + f":%{position}$s"
        for position, label in enumerate(labels, 1)
        if label is not None
    ]
    return "{" + ",".join(pairs) + "}" if pairs else None
