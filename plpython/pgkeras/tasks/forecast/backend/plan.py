"""The size of a forecaster's network and of its training, by how much there is to learn from."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pgkeras.spec.calls import Call
from pgkeras.spec.messages.training import Sampling
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.forecast.backend.surveying import Extent
from pgkeras.tasks.forecast.spec.forecast import MAX_FOLDS, Forecast

PATIENCE = 3

_ROWS_PER_SHARD = 2_000_000
_MOST_SHARDS = 8
_LEAST_STEPS, _LEAST_HORIZONS = 1000, 20
"""A network that has fewer values than either of these learns only their noise."""
_WANTED_TESTS = 200
_WANTED_CUTS = 50_000
_BATCH_SIZE = 256
_LEAST_BATCHES, _MOST_BATCHES = 20, 100
_BATCHES_TIMES_HORIZON = 6400
"""A window with a long horizon has many values to learn from, so an epoch takes fewer of them."""


@dataclass(frozen=True)
class Plan:
    units: int
    folds: int
    most_epochs: int
    """This is 0 if there are too few values to train a network on."""
    windows_per_series: float
    reach: int
    recipe: Recipe

    def sampling(self, holds_out: bool) -> Sampling:
        return Sampling(self.windows_per_series, self.reach, holds_out)


def default_shards(rows: int) -> int:
    """Return the default number of shards.

    It ignores the number of segments, so that they change no bit of the model.
    """
    return min(math.ceil(rows / _ROWS_PER_SHARD), _MOST_SHARDS)


def is_enough(values: int, horizon: int) -> bool:
    """Return whether there are enough values to train a network on."""
    return values >= max(_LEAST_STEPS, _LEAST_HORIZONS * horizon)


def make_plan(forecast: Forecast, extent: Extent, shards: int, epochs: int | None) -> Plan:
    has_network = is_enough(extent.steps, forecast.horizon) and extent.longest > 2
    batches = min(max(extent.steps // (shards * 2 * _BATCH_SIZE), _LEAST_BATCHES), _MOST_BATCHES)
    batches = min(batches, max(_BATCHES_TIMES_HORIZON // forecast.horizon, _LEAST_BATCHES // 2))
    longest_season = max(forecast.seasons or [1])
    optimizer = {"learning_rate": 0.002, "weight_decay": 0.05, "use_ema": True, "ema_momentum": 1 - 1 / batches}
    return Plan(
        units=(128 if extent.steps >= 20_000 else 64) if has_network or epochs else 1,
        folds=min(math.ceil(_WANTED_TESTS / extent.series), MAX_FOLDS),
        most_epochs=epochs or (12 if has_network else 0),
        windows_per_series=batches * _BATCH_SIZE * shards / extent.series,
        reach=max(4 * forecast.horizon, 2 * longest_season, math.ceil(_WANTED_CUTS / extent.series)),
        recipe=Recipe(Call("AdamW", optimizer), Call("quantile", {}), batch_size=_BATCH_SIZE),
    )
