"""Masks, which tell later layers the steps of a sequence that are only padding.

Keras 3.16.0 drops a mask at a recurrent layer and at TimeDistributed, where every earlier Keras passes it on. Keras 2
also gives it to a recurrent layer that has an initial state, takes one from the layer inside a TimeDistributed, and
has its own rules for merging and attention. A list of layers follows Keras 3.15, but takes that inner mask too.
Weights suit only the way in which they were trained, so an architecture records that way.
"""

from __future__ import annotations

from pgkeras.spec.network import allowed
from pgkeras.spec.network.architecture import MASKS_AS_IN, Architecture, all_layers
from pgkeras.spec.network.values import Config

_SEQUENCE_LAYERS = allowed.RECURRENT_LAYERS | {"TimeDistributed"}


def has_masked_sequences(architecture: Architecture) -> bool:
    """Return whether a mask may reach a layer at which the releases of Keras 3 differ."""
    layers = all_layers(architecture)
    return has_masks(architecture) and any(layer["class_name"] in _SEQUENCE_LAYERS for layer in layers)


def has_masks(layer: Config) -> bool:
    """Return whether a mask is made, or given as an argument, anywhere in a layer or a model."""
    return any(map(_makes_mask, all_layers(layer)))


def version_of(architecture: Architecture) -> int | str | None:
    """Return whose rules the masks follow: 2, 3 (Keras 3.15), LAYER_LIST, or None for the installed Keras."""
    # Release 0.2.0 recorded no version, but passed on the masks of a Keras 2 document, which has a weight order.
    return architecture.get(MASKS_AS_IN, 3 if "weight_order" in architecture else None)


def passed_on(architecture: Architecture, version: str | None = None) -> Architecture:
    """Return the architecture with its masks passed on, by default as in the Keras that wrote it.

    It is the same object if nothing had to change.
    """
    from_keras2 = "weight_order" in architecture
    if MASKS_AS_IN in architecture or not (has_masks if from_keras2 else has_masked_sequences)(architecture):
        return architecture
    return {**architecture, MASKS_AS_IN: version or (2 if from_keras2 else 3)}


def _makes_mask(layer: Config) -> bool:
    calls = layer.get("inbound_nodes", ())
    is_given_one = any(call["kwargs"].get(key) for call in calls for key in ("mask", "attention_mask"))
    return is_given_one or layer["class_name"] == "Masking" or bool(layer["config"].get("mask_zero"))
