"""A learner in MADlib's terms: it has an mst_key and a configuration, and its epochs are iterations."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras.engine.driver.learner import Epoch, Learner
from pgkeras.engine.driver.search import Rung
from pgkeras.spec.grids import Configuration
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.recipe import Recipe


@dataclass(eq=False)
class Trial:
    key: int
    """This is the mst_key, or 0 for the one model of madlib_keras_fit."""
    configuration: Configuration
    recipe: Recipe
    """This is the recipe as the user gave it. The learner's may lack a metric that is counted anyway."""
    learner: Learner
    rung: Rung | None = None
    """This is the last rung that the trial reached in Hyperband."""

    @property
    def iterations(self) -> int:
        return len(self.learner.history)

    @property
    def evaluated(self) -> dict[int, Epoch]:
        """Return the iterations that have metrics, by their number in this call."""
        return {number: epoch for number, epoch in enumerate(self.learner.history, 1) if epoch.evaluated}

    @property
    def loss(self) -> float:
        return self.learner.ranking_loss

    def latest_scores(self) -> str:
        """Format the latest scores for the INFO message after an iteration."""
        splits = []
        for split, scores in self.learner.history[-1].evaluated.items():
            metrics = "".join(f", {call} {metric_value(self.recipe, scores):.4g}" for call in self.recipe.metrics)
            splits.append(f"{split} loss {scores.loss:.4g}{metrics}")
        return (f"mst_key {self.key}: " if self.key else "") + "; ".join(splits)


def metric_value(recipe: Recipe, scores: Scores) -> float:
    """Return the recipe's one metric, averaged over the outputs."""
    name = str(recipe.metrics[0])
    values = [output[name] if name in output else output["accuracy"] for output in scores.outputs]
    return sum(values) / len(values)
