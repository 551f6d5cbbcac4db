"""The argument class_weight, which changes the label that a model chooses, and leaves its probabilities alone."""

from __future__ import annotations

import json

from pgkeras.columns.backend.kinds import TargetSurvey
from pgkeras.columns.spec import REGRESSION, Target
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean


def class_weights(text: str, surveyed: TargetSurvey) -> list[float]:
    """Return the weight of each class, in the order of the class numbers."""
    if not surveyed.target.IS_CLASS:
        found = "regression" if surveyed.target.TASK == REGRESSION else "a set of labels"
        found = "a label for each step" if surveyed.target.follows else found
        raise PgKerasError(INVALID_PARAMETER, f"class_weight is for classification, and this is {found}")
    if text.strip().lower() == "balanced":
        present = sum(count > 0 for count in surveyed.class_rows)
        return [surveyed.rows / (present * count) if count else 1.0 for count in surveyed.class_rows]
    return _named_weights(text, surveyed.target)


def _named_weights(text: str, target: Target) -> list[float]:
    labels = [label or "" for label in target.texts]
    try:
        weights = json.loads(text)
    except (ValueError, RecursionError):
        weights = None
    if not isinstance(weights, dict) or not all(map(_is_weight, weights.values())):
        message = "class_weight must be 'balanced', or a JSON object from labels to weights of 0 or more"
        raise PgKerasError(INVALID_PARAMETER, message, hint="""For example: '{"fraud": 10}'.""")
    weights = {target.label_for(label): weight for label, weight in weights.items()}
    for label in weights.keys() - set(labels):
        message = f"class_weight names '{label}', which is not a class"
        raise PgKerasError(INVALID_PARAMETER, message, hint=did_you_mean(label, labels))
    if not any(weights.get(label, 1) for label in labels):
        raise PgKerasError(INVALID_PARAMETER, "class_weight gives every class the weight 0")
    return [float(weights.get(label, 1)) for label in labels]


def _is_weight(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1e30
