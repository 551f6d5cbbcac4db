"""A network whose graph itself says where its masks go, so that every version of Keras gives the same answers."""

from __future__ import annotations

from functools import partial
from typing import Any

import keras

from pgkeras.errors import FEATURE_NOT_SUPPORTED, PgKerasError
from pgkeras.spec.network import masks
from pgkeras.spec.network.architecture import Architecture
from pgkeras.worker import keras_private
from pgkeras.worker.model import keras2_masks, masking
from pgkeras.worker.model.inlining import Inliner


def with_explicit_masks(network: keras.Model, architecture: Architecture) -> keras.Model:
    """Return a network that shares these layers, and may rename them. Nested models hide masks, so are inlined."""
    return _inlined(network, masks.version_of(architecture))


def _inlined(network: keras.Model, version: int | str | None) -> keras.Model:
    inliner = _Inliner(version)
    inputs = [keras.Input(port.shape[1:], dtype=port.dtype, name=inliner.take(port.name)) for port in network.inputs]
    outputs = inliner.call(network, inputs)
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], outputs, name=network.name)


class _Inliner(Inliner):
    def __init__(self, version: int | str | None) -> None:
        super().__init__()
        self._version = version

    def call(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(operation, (keras.Model, keras.layers.Pipeline)):
            return self._call_inner_layers(operation, *args, **kwargs)
        if self._version == 2 and (rule := keras2_masks.rule_for(operation)):
            return self._call_by_rule(rule, operation, *args, **kwargs)
        if isinstance(operation, keras.layers.TimeDistributed) and isinstance(operation.layer, keras.Model):
            self._inline_wrapped_model(operation, keras_private.mask_of(args[0]))
        if self._version == 2 and kwargs.get("initial_state") is not None and kwargs.get("mask") is None:
            kwargs["mask"] = keras_private.mask_of(args[0])
        outputs = self.named(operation)(*args, **kwargs)
        # An older Keras works out a Concatenate's mask as it loads the graph, and cannot see those of `_masked` then.
        if not (masking.is_sequence_layer(operation) or isinstance(operation, keras.layers.Concatenate)):
            return outputs
        return keras.tree.map_structure(partial(self._with_fixed_mask, operation.name), outputs)

    def _call_by_rule(self, rule: keras2_masks.Rule, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if id(layer) not in self._seen:  # A rule may ask for more outputs than the layer's first call had.
            keras_private.forget_calls(layer)
        outputs, mask = rule(layer, self.named(layer), *args, **kwargs)
        first, *others = keras.tree.flatten(outputs)
        first = first if mask is None else self._masked(layer.name, first, mask)
        return (first, *others) if others else first

    def _inline_wrapped_model(self, wrapper: Any, mask: Any) -> None:
        """Inline the model inside a TimeDistributed, whose separate graph cannot name a mask from outside it."""
        if mask is None or len(mask.shape) < 3:
            if masking.makes_mask(wrapper.layer) and id(wrapper) not in self._seen:
                keras_private.replace_wrapped(wrapper, _inlined(wrapper.layer, self._version))
        elif self._version and any(map(self._treats_masks_unlike_keras, keras_private.nested_layers(wrapper.layer))):
            raise PgKerasError(
                FEATURE_NOT_SUPPORTED,
                f'the model inside TimeDistributed layer "{wrapper.name}" cannot be exported with its mask',
                "Keras would not treat the mask that it gets from outside as pgkeras does.",
                "Make the mask inside that model, or wrap each of its layers in a TimeDistributed of its own.",
            )

    def _treats_masks_unlike_keras(self, layer: Any) -> bool:
        has_rule = self._version == 2 and keras2_masks.rule_for(layer) is not None
        return has_rule or bool(getattr(layer, "return_sequences", False))

    def _call_inner_layers(self, model: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        tensors = keras.tree.flatten(inputs)
        for position, given in enumerate(keras.tree.flatten(mask)):
            if given is not None:
                tensors[position] = self._masked(model.name, tensors[position], given)
        return self.call_inner_layers(model, tensors, training)

    def _with_fixed_mask(self, name: str, tensor: Any) -> Any:
        if (mask := keras_private.mask_of(tensor)) is not None:
            return self._masked(name, tensor, mask)
        if len(tensor.shape) < 3:
            return tensor
        # A Permute drops any mask that another version of Keras would have passed on.
        return self.named(keras.layers.Permute(range(1, len(tensor.shape)), name=f"{name}_unmasked"))(tensor)

    def _masked(self, name: str, tensor: Any, mask: Any) -> Any:
        """Return the tensor with a mask attached. A model attaches the mask that it is called with to its input."""
        carrier = keras.Sequential([keras.Input(tensor.shape[1:]), keras.layers.Identity()], name=f"{name}_masked")
        carrier.supports_masking = True
        return self.named(carrier)(tensor, mask=mask)
