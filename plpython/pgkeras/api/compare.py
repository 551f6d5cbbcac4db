"""madlib_compare."""

from __future__ import annotations

import math
from contextlib import ExitStack

from pgkeras import errors
from pgkeras.db import catalog, models
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.packing.rows import record_sql, target_column
from pgkeras.engine.serving.comparing import jackknifed_scores, margin
from pgkeras.engine.serving.scoring import require_target
from pgkeras.engine.survey.source import steady_source
from pgkeras.engine.survey.targets import count_rows, note_unknown_labels
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import featured_rows, open_source
from pgkeras.spec.calls import plain_name
from pgkeras.spec.messages.passes import Scores

_LOWER_IS_BETTER = ("loss", "mae", "rmse", "poisson_deviance")
_HIGHER_IS_BETTER = ("accuracy", "auc", "r2", "macro_precision", "macro_recall", "macro_f1", "micro_f1")


@entry
def compare(session: Session, a: str | None, b: str | None, source: str | None, coverage: float | None) -> list[Row]:
    if not isinstance(coverage, (int, float)) or not 0 < coverage < 1:
        raise PgKerasError(errors.INVALID_PARAMETER, "coverage must be above 0 and below 1")
    first, second = (models.read_model(session, models.model_table(session, name)) for name in (a, b))
    _require_comparable(first, second)
    relation = featured_rows(session, open_source(session, source, first.encoding.related), second.encoding.related)
    with ExitStack() as held:
        rows = _held_still(session, held, relation, first, second)
        readings = [
            *first.encoding.readings,
            *(each for each in second.encoding.readings if each not in first.encoding.readings),
        ]
        check_readable(session, readings, rows)
        count_rows(session, relation, rows, target_column(session, first.encoding, rows))
        scores = jackknifed_scores(session, first, second, rows), jackknifed_scores(session, second, first, rows)
    if not scores[0] or [each.rows for each in scores[0]] != [each.rows for each in scores[1]]:
        message = f"{relation} did not give both models the same rows"
        raise PgKerasError(errors.DATA_EXCEPTION, message, hint="Copy the rows to a table, or use REPEATABLE READ.")
    note_unknown_labels(session, max(each[0].unknown_rows for each in scores), "row")

    (of_a, *partial_a), (of_b, *partial_b) = ([*map(_metrics, each)] for each in scores)
    are_alike = all(_is_same(value, of_b[name]) for name, value in of_a.items() if name in of_b)
    if are_alike:  # The order of rows can change a sum's last bits, which must not make either model the better.
        of_b, partial_b = {name: of_a[name] for name in of_b if name in of_a}, partial_a
    has_common_loss = _loss_of(first) == _loss_of(second) and scores[0][0].unknown_rows == scores[1][0].unknown_rows
    result = []
    for name in of_a:
        if name not in of_b or name.startswith("baseline_") or (name == "loss" and not has_common_loss):
            continue
        # As in Agresti and Min's interval, one more disagreement keeps a few from giving too narrow a one.
        least_error = 1 / scores[0][0].rows if name == "accuracy" and not are_alike else 0
        reach = margin([y[name] - x[name] for x, y in zip(partial_a, partial_b)], coverage, least_error)
        difference = of_b[name] - of_a[name]
        lower, upper = difference - reach, difference + reach
        row = {
            "metric": name,
            "a": of_a[name],
            "b": of_b[name],
            "difference": difference,
            "lower": lower,
            "upper": upper,
        }
        result.append({**row, "better": _better(name, lower, upper)})
    return result


def _require_comparable(first: StoredModel, second: StoredModel) -> None:
    for model in first, second:
        require_target(model)
    purposes = [f'a {each.encoding.targets[0].TASK} of "{each.encoding.targets[0].name}"' for each in (first, second)]
    weights = [[extra.name for extra in each.encoding.extras] for each in (first, second)]
    if purposes[0] != purposes[1] or weights[0] != weights[1]:
        detail = f"The first is {purposes[0]}, and the second is {purposes[1]}."
        raise PgKerasError(
            errors.INVALID_PARAMETER,
            f"{first.table} and {second.table} cannot be compared",
            detail if purposes[0] != purposes[1] else "They do not weight the rows by the same column.",
        )


def _held_still(session: Session, held: ExitStack, source: Relation, *both: StoredModel) -> Relation:
    """Return the source, or a copy of it.

    Each model reads the rows once, so they are copied if they may change and the transaction can write.
    """
    for model in both:
        # This call checks the columns before they are copied, so that an error names the user's table.
        record_sql(session, model.encoding, source, with_targets=True)
    if not dialect(session).may_create_temporary(session):
        return source
    names = {name for each in both for name in each.encoding.columns_of(each.encoding.parts)}
    names |= {part.name for each in both for part in each.encoding.parts}
    first, *others = [column for column in catalog.columns(session, source) if column.name in names]
    return held.enter_context(steady_source(session, source, first, others)).steady


def _metrics(scores: Scores) -> dict[str, float]:
    return {"loss": scores.loss, **scores.outputs[0]}


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-7) or (math.isnan(first) and math.isnan(second))


def _loss_of(model: StoredModel) -> object:
    """Return what `loss` means for the model. Every plain cross-entropy of one label gives the same number."""
    recipe = model.training.recipe
    name, arguments = plain_name(recipe.loss.name), {**recipe.loss.arguments}
    arguments.pop("from_logits", None)
    if recipe.loss_is_automatic or name in ("mse", "meansquarederror"):
        return "squared error"
    if name.endswith("categoricalcrossentropy") or (
        name == "binarycrossentropy" and model.encoding.targets[0].width == 2
    ):
        return "cross-entropy", arguments
    return name, arguments


def _better(metric: str, lower: float, upper: float) -> str | None:
    """Name the better model if the interval leaves out 0. The direction of a Keras metric is not known."""
    if not (lower > 0 or upper < 0) or metric not in (*_LOWER_IS_BETTER, *_HIGHER_IS_BETTER):
        return None
    return "b" if (lower > 0) == (metric in _HIGHER_IS_BETTER) else "a"
