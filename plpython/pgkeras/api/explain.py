"""madlib_explain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.serving import answers, applying
from pgkeras.engine.serving.cache import Served
from pgkeras.errors import PgKerasError
from pgkeras.spec.messages.profiling import ExplainRow
from pgkeras.spec.serialiser import to_json


def explain_row(
    session: Session, served: Served, row: bytes | None, label: str | None, labels: Sequence[str | None]
) -> str | None:
    """Explain one row's prediction.

    `labels` are the model's labels. An array's elements are named by their subscripts.
    """
    model, target = served.model, served.model.encoding.targets[0]
    target.require_one_answer(model.table, "madlib_explain")
    profile = answers.profile_of(model, "madlib_explain")
    if model.encoding.has_pixels:
        message = f"{model.table} reads the pixels of images, so its predictions cannot be explained"
        detail = "An explanation starts from rows like the training rows, and a model keeps nothing of their images."
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, detail, "Use madlib_importance, or an encoder.")
    if not profile.references:
        message = f"the rows of {model.table} are too wide to explain"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message, hint="Use madlib_importance.")
    if target.IS_ARRAY and not labels:
        labels = [str(subscript) for subscript in range(1, target.width + 1)]
    position = None if label is None else answers.label_position(model, labels, label)
    if row is None:
        return None
    request = partial(
        ExplainRow, references=profile.references, weights=profile.reference_weights, label=position, payload=row
    )
    chosen, baseline, prediction, *contributions = applying.apply_to_row(session, served, request, is_quick=False)
    names = [feature.name for feature in model.encoding.network_features]
    contributions = contributions[len(model.encoding.group_keys) :]  # The baseline is that of the row's own group.
    explanation = {"baseline": baseline, "prediction": prediction, "contributions": dict(zip(names, contributions))}
    return to_json({"label": labels[int(chosen)], **explanation} if labels else explanation)
