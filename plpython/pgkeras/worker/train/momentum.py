"""Momentum changes when shards train side by side. The stored recipe and architecture stay as given.

Each shard takes a share of an epoch's steps. So a moving average has to forget faster, to reach back over as many rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import keras

from pgkeras.spec.messages.training import RoundPlan
from pgkeras.worker import keras_private


def adapt_optimizer(optimizer: keras.Optimizer, round_plan: RoundPlan) -> None:
    if optimizer.use_ema:
        optimizer.ema_momentum **= round_plan.shards
    if round_plan.most_beta_1 < 1:
        optimizer.beta_1 = min(optimizer.beta_1, round_plan.most_beta_1)


@contextmanager
def adapted_batch_norm(model: keras.Model, round_plan: RoundPlan) -> Iterator[None]:
    """Lower batch normalisation's momentum inside the block, or its statistics would lag behind the weights."""
    layers = [each for each in keras_private.nested_layers(model) if isinstance(each, keras.layers.BatchNormalization)]
    given = [layer.momentum for layer in layers]
    for layer in layers:
        layer.momentum **= round_plan.shards
    try:
        yield
    finally:
        for layer, momentum in zip(layers, given, strict=True):
            layer.momentum = momentum
