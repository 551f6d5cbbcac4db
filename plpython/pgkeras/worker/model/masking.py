"""Making layers treat masks as the Keras that wrote them did, and keeping masks away from cuDNN."""

from __future__ import annotations

from functools import partial
from typing import Any

import keras

from pgkeras.spec.network.values import refused
from pgkeras.worker import keras_private
from pgkeras.worker.model import keras2_masks

_SEQUENCE_LAYERS = (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed)
_MASK_MAKERS = (keras.layers.Embedding, keras.layers.Masking)


def is_sequence_layer(layer: Any) -> bool:
    return isinstance(layer, _SEQUENCE_LAYERS)


def pass_mask_on(layer: keras.Layer, version: int | str) -> None:
    """Make one layer treat masks by the rules of `version`, which `masks.version_of` gives."""
    if version == 2 and (rule := keras2_masks.rule_for(layer)):
        layer.call = partial(_call_by_rule, rule, layer, layer.call)
        # The mask is left to the call, since the masks that nested models give are not known before it.
        layer.compute_mask = lambda inputs, mask: None
    if not is_sequence_layer(layer):
        return
    layer.supports_masking = True
    if isinstance(layer, keras.layers.TimeDistributed):
        if version == 2 and _returns_masked_steps(layer.layer):
            raise refused(
                f'TimeDistributed layer "{layer.name}" round a model that returns masked sequences',
                "Keras 2 passes that model's mask on, and Keras 3 cannot.",
                "Wrap each of the model's layers in a TimeDistributed of its own.",
            )
        layer.compute_mask = partial(_mask_of_steps, layer, version != 3)
    elif version == 2:
        layer.call = partial(_call_with_attached_mask, layer.call)


def avoid_cudnn(layer: keras.Layer) -> None:
    """Turn cuDNN off, and record that in the layer's config, from which Keras leaves it out."""
    get_config = layer.get_config
    layer.use_cudnn = False
    layer.get_config = lambda: {**get_config(), "use_cudnn": False}


def makes_mask(layer: keras.Layer) -> bool:
    return any(isinstance(part, _MASK_MAKERS) and part.supports_masking for part in keras_private.nested_layers(layer))


def _returns_masked_steps(layer: keras.Layer) -> bool:
    if not (isinstance(layer, keras.Model) and layer.built and makes_mask(layer)):
        return False
    last = layer.layers[-1]
    return len(layer.outputs[0].shape) > 2 and (last.supports_masking or isinstance(last, keras.Model))


def _call_by_rule(rule: keras2_masks.Rule, layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
    outputs, mask = rule(layer, call, *args, **kwargs)
    if mask is not None:
        keras_private.attach_mask(keras.tree.flatten(outputs)[0], mask)
    return outputs


def _call_with_attached_mask(call: Any, sequences: Any, *args: Any, **kwargs: Any) -> Any:
    """Pass the sequences' mask explicitly. Keras 3 passes it only if they are the layer's only tensor."""
    if kwargs.get("mask") is None:
        kwargs["mask"] = keras_private.mask_of(sequences)
    return call(sequences, *args, **kwargs)


def _mask_of_steps(layer: keras.layers.TimeDistributed, takes_inner_mask: bool, inputs: Any, mask: Any) -> Any:
    """Return a TimeDistributed's mask. A step that the wrapped layer sums up is masked if all of it was."""
    if takes_inner_mask and isinstance(layer.layer, _MASK_MAKERS):
        return layer.layer.compute_mask(inputs, mask)
    if mask is None or tuple(mask.shape[2:]) == tuple(layer.compute_output_shape(tuple(inputs.shape))[2:-1]):
        return mask
    inner_axes = list(range(2, len(mask.shape)))
    return keras.ops.any(mask, axis=inner_axes) if inner_axes else mask
