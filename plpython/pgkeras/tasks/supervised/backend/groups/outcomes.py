"""What a fit tells of its groups, and the calibration of their intervals."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pgkeras.columns.group_key.spec import NUMBER, GroupKey
from pgkeras.db.session import Row
from pgkeras.spec.groups import Group
from pgkeras.spec.messages.groups import Adjustment, TrainedGroup
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.profile import thinned_errors
from pgkeras.spec.serialiser import to_json

_LEAST_ERRORS = 5
"""Fewer validation rows than this say too little of the size of a group's errors."""
_FITTED_NUMBERS = 2
"""A group that falls back has fitted a mean and a slope to its rows, which hides the errors of so many."""
_NORMAL_ERROR = math.sqrt(2 / math.pi)
"""This is the mean absolute error of a mean, in standard deviations."""


@dataclass
class GroupOutcome:
    group: Group
    rows: int
    training_rows: int
    fallback: str | None
    """This is the reason why the group does not train a network of its own."""
    splits_again: bool = False
    adjustment: Adjustment | None = None
    deviation: float = 0
    """A group that falls back has this estimate of its target's standard deviation."""
    trained: TrainedGroup = field(default_factory=TrainedGroup)
    weights: bytes | None = None

    @property
    def gets_weights(self) -> bool:
        """Only a group whose rows all have the weight 0 gets none."""
        return self.adjustment is not None or not self.fallback

    def key_json(self, keys: Sequence[GroupKey]) -> str:
        """Return the group's key as a JSON object. A number keeps all its digits."""
        pairs = []
        for key, code in zip(keys, self.group.codes):
            value = key.values[code]
            is_bare = value is not None and key.reading in (NUMBER, "boolean")
            pairs.append(f"{to_json(key.name)}: {value if is_bare else to_json(value)}")
        return "{" + ", ".join(pairs) + "}"

    def table_row(self, keys: Sequence[GroupKey]) -> Row:
        training, validation = (self.trained.scores.get(split) for split in ("training", "validation"))
        return {
            "model_weights": self.weights,
            "group_key": self.key_json(keys),
            "group_rows": self.rows,
            "group_validation_rows": validation.rows if validation else 0,
            "group_fallback": self.fallback,
            "group_epochs": None if self.fallback else self.trained.epochs,
            "group_best_epoch": None if self.fallback else self.trained.best_epoch,
            "group_metrics": training and to_json(metrics_of(training)),
            "group_validation_metrics": validation and to_json(metrics_of(validation)),
        }

    def as_fallback(self, keys: Sequence[GroupKey]) -> Row:
        return {"key": json.loads(self.key_json(keys)), "rows": self.rows, "reason": self.fallback}


def metrics_of(scores: Scores) -> dict[str, float]:
    return {"loss": scores.loss, **scores.outputs[0]}


def calibrated(outcomes: Sequence[GroupOutcome]) -> tuple[list[Group], list[float]]:
    """Return the groups with the size of their errors, and all their validation errors relative to that size.

    One group has too few errors for a high coverage, so the groups share them. Each error is divided by the mean of
    its group's other errors, since a new row's error plays no part in that size either.
    """
    ratios, shares = [], []
    for each in outcomes:
        errors, total = each.trained.errors, math.fsum(each.trained.errors)
        if len(errors) >= _LEAST_ERRORS and not each.fallback:
            ratios += [error * (len(errors) - 1) / (total - error) for error in errors if total > error]
            shares.append(total / len(errors) / _scale(each.group))
    usual_share = statistics.median(shares) if shares else 0
    groups = []
    for each in outcomes:
        errors = each.trained.errors
        size = statistics.fmean(errors) if errors else 0
        size = size if len(errors) >= _LEAST_ERRORS else max(size, usual_share * _scale(each.group))
        if each.fallback:
            rows = max(1, len(errors))
            total = math.fsum(errors) + _FITTED_NUMBERS * _NORMAL_ERROR * each.deviation
            size = total / max(rows, _FITTED_NUMBERS) * (1 + 1 / rows)  # The mean and the size are uncertain too.
        groups.append(replace(each.group, error=float(f"{size:.4g}")))
    return groups, thinned_errors(sorted(ratios))


def _scale(group: Group) -> float:
    return (group.target and group.target.interval_scale) or 1.0
