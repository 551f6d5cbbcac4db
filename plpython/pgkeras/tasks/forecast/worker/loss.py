"""The loss of a forecaster's network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pgkeras.tasks.forecast.spec.forecast import MEMBERS, QUANTILES

Tensor = Any


def pinball_losses(truths: Sequence[Tensor], outputs: Sequence[Tensor], real_rows: Tensor) -> Tensor:
    """Return each window's weighted pinball loss. The members are scored apart, so that they learn independently."""
    values, weights = tf.split(truths[0][:, None, None, :], 2, axis=-1)
    shortfall = values - tf.reshape(outputs[0], [-1, MEMBERS, len(QUANTILES), values.shape[-1]])
    quantiles = tf.constant(QUANTILES)[:, None]
    return tf.reduce_mean(tf.maximum(quantiles * shortfall, (quantiles - 1) * shortfall) * weights, axis=[1, 2, 3])
