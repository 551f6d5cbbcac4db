"""Making Keras's sequence layers pass a mask on, and keeping masks away from cuDNN."""

from __future__ import annotations

from functools import partial
from typing import Any

import keras

from pgkeras.worker import keras_private

_SEQUENCE_LAYERS = (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed)
_MASK_MAKERS = (keras.layers.Embedding, keras.layers.Masking)


def is_sequence_layer(layer: Any) -> bool:
    return isinstance(layer, _SEQUENCE_LAYERS)


def pass_mask_on(layer: keras.Layer, as_in_keras2: bool) -> None:
    if not is_sequence_layer(layer):
        return
    layer.supports_masking = True
    if isinstance(layer, keras.layers.TimeDistributed):
        layer.compute_mask = partial(_mask_of_steps, layer, as_in_keras2)
    elif as_in_keras2:
        layer.call = partial(_call_with_own_mask, layer.call)


def avoid_cudnn(layer: keras.Layer) -> None:
    """Keras leaves this argument out of a layer's config, so it is put back there."""
    get_config = layer.get_config
    layer.use_cudnn = False
    layer.get_config = lambda: {**get_config(), "use_cudnn": False}


def _call_with_own_mask(call: Any, sequences: Any, *args: Any, **kwargs: Any) -> Any:
    """Keras 3 gives a layer the mask of its sequences only if they are its only tensor, with no initial state."""
    if kwargs.get("mask") is None:
        kwargs["mask"] = keras_private.mask_of(sequences)
    return call(sequences, *args, **kwargs)


def _mask_of_steps(layer: keras.layers.TimeDistributed, as_in_keras2: bool, inputs: Any, mask: Any) -> Any:
    """A step that the wrapped layer sums up is masked if all of it was."""
    if as_in_keras2 and isinstance(layer.layer, _MASK_MAKERS):
        return layer.layer.compute_mask(inputs, mask)
    if mask is None or tuple(mask.shape[2:]) == tuple(layer.compute_output_shape(tuple(inputs.shape))[2:-1]):
        return mask
    inner_axes = list(range(2, len(mask.shape)))
    return keras.ops.any(mask, axis=inner_axes) if inner_axes else mask
