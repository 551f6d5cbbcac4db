"""A faster form of the default network's first layer.

Each member scales the row by its own factors, and then applies a shared kernel. Scaling the kernel gives the same sums
in one matrix product, without a copy of the batch for each member.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from pgkeras.networks.ensemble import SCALING

Tensor = Any


def fold_scales_into_kernels(model: keras.Model) -> None:
    """Change how the model computes its outputs. No layer's config or weights change."""
    for layer in model.layers:
        if getattr(layer, "equation", None) == SCALING:
            (dense,) = (each for each in model.layers if each.input is layer.output)
            layer.call, dense.call = _unchanged, partial(_scaled_dense, layer, dense)


def _unchanged(rows: Tensor, training: bool | None = None) -> Tensor:
    return rows


def _scaled_dense(scaling: keras.Layer, dense: keras.Layer, rows: Tensor, training: bool | None = None) -> Tensor:
    members, width = scaling.kernel.shape
    kernel = tf.transpose(scaling.kernel)[:, :, None] * dense.kernel[:, None]  # The shape is (width, members, units).
    sums = tf.reshape(rows @ tf.reshape(kernel, [width, -1]), [-1, members, dense.units])
    return dense.activation(sums + dense.bias)
