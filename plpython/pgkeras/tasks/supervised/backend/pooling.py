"""One network from the best few trials of the default one.

Few validation rows cannot tell which of them is really the best, and their mean is better than a pick among them.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.packing.pack import TRAINING, VALIDATION
from pgkeras.networks import ensemble
from pgkeras.networks.ensemble_weights import interleaved
from pgkeras.protocol import PART_BYTES

MOST_TRIALS = 4
_MOST_EXCESS = 0.25
"""A trial is pooled only if its loss exceeds the best one's by at most this fraction."""


def worth_pooling(ranked: Sequence[Learner]) -> list[Learner]:
    """Return the best trial and those close behind it, as far as their weights fit in one stored part."""
    best, *others = ranked
    worst = best.ranking_loss + _MOST_EXCESS * abs(best.ranking_loss)
    _, *sizes = itertools.accumulate(learner.sizes["weights"] for learner in ranked)
    return [best, *(each for each, size in zip(others, sizes) if each.ranking_loss <= worst and size <= PART_BYTES)]


def pooled(driver: Driver, learners: Sequence[Learner], rows: int) -> Learner:
    """Return one learner that averages these. It has the first one's recipe, and no optimizer state."""
    best = learners[0]
    if len(learners) == 1:
        return best
    sizes = ensemble.side_by_side([found for each in learners if (found := ensemble.settings_of(each.architecture))])
    weights = interleaved(sizes, [b"".join(learner.state.weights) for learner in learners])
    learner = Learner(sizes.architecture(rows), best.recipe, State([weights]), best.epochs, is_brief=True)
    driver.enrol(learner)
    return learner


def metrics_by_split(driver: Driver, learner: Learner) -> dict[str, dict[str, float]]:
    return {"training": metrics_on(driver, learner, TRAINING), "validation": metrics_on(driver, learner, VALIDATION)}


def metrics_on(driver: Driver, learner: Learner, split: int) -> dict[str, float]:
    (scores,) = driver.ready_passes().score([learner], split)
    return {"loss": scores.loss, **scores.outputs[0]}
