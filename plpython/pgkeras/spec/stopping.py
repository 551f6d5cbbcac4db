"""Early stopping, on a list of losses. The driver applies it to a fit, and a worker to the groups that it trains."""

from __future__ import annotations

import math
from collections.abc import Sequence

_LEAST_GAIN = 1e-4
"""A gain is a fall by this share of the first epoch's loss. A smaller fall does not reset the patience."""


def epochs_without_gain(losses: Sequence[float], least_gain: float) -> int:
    """Count the epochs since the last gain. A fall of less than the share `least_gain` of the loss is none."""
    count, loss_at_last_gain = 0, math.inf
    for loss in losses:
        count += 1
        least_fall = max(_LEAST_GAIN * abs(losses[0]), least_gain * abs(loss))
        if loss < loss_at_last_gain - least_fall:
            count, loss_at_last_gain = 0, loss
    return count


def with_gap_penalty(loss: float, training_loss: float, gap_penalty: float) -> float:
    return loss + gap_penalty * max(0.0, loss - training_loss)


def best_position(losses: Sequence[float], tolerance: float) -> int | None:
    """Find the first least loss, or with a `tolerance` the latest that exceeds it by at most that share."""
    finite = [position for position, loss in enumerate(losses) if math.isfinite(loss)]
    least = min(finite, key=losses.__getitem__, default=None)
    if least is None or not tolerance:
        return least
    return next(each for each in reversed(finite) if losses[each] <= losses[least] + tolerance * abs(losses[least]))
