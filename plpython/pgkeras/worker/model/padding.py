"""Rewriting a network so that the padding of its sequences cannot change an answer.

Keras drops a mask at convolutions, pooling and most operations. So the new graph makes its own masks from PADDING, and
applies them with standard operations. That graph is what a model stores and exports.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import reduce
from typing import Any

import keras
from keras import layers, ops

from pgkeras.columns.spec import PADDING
from pgkeras.errors import FEATURE_NOT_SUPPORTED, PgKerasError
from pgkeras.spec.network import allowed
from pgkeras.worker import keras_private
from pgkeras.worker.model import masking
from pgkeras.worker.model.inlining import Inliner

Tensor = Any

_LOWEST = -1e30
_STEP_AXIS = 1
_WINDOWS = (layers.Conv1D, layers.DepthwiseConv1D, layers.SeparableConv1D, layers.MaxPooling1D, layers.AveragePooling1D)
_REDUCTIONS = {
    "GlobalAveragePooling1D": "Mean",
    "GlobalMaxPooling1D": "Max",
    **{each: each for each in ("Mean", "Max", "Min", "Sum")},
}
_ON_VALUES = {
    *(allowed.ACTIVATION_LAYERS | allowed.NOISE_LAYERS | allowed.MERGING_LAYERS) - {"Dot"},
    *("Embedding", "Identity", "Rescaling", "TimeDistributed"),
    *{name for names in allowed.OPERATIONS.values() for name in names} - {"Matmul", "Transpose", "GetItem", "Reshape"},
}
"""These treat each step by itself, unless they are given the axis of the steps."""
_ON_LAST_AXIS = {
    *allowed.NORMALISATION_LAYERS - {"GroupNormalization"},
    *("Dense", "EinsumDense", "Masking", "PReLU", "CategoryEncoding", "Reshape", "LayerScale"),
}
"""These do so if their output has an axis after that of the steps."""


def with_padding_masked(network: keras.Model, padded: Collection[int]) -> keras.Model:
    """Return a network that shares these layers. Its inputs at the positions `padded` may end in PADDING."""
    masker = _Masker()
    ports = [
        keras.Input(port.shape[1:], dtype="float32" if number in padded else port.dtype, name=masker.take(port.name))
        for number, port in enumerate(network.inputs)
    ]
    tensors = [
        masker.unpadded(port, given.dtype) if number in padded else port
        for number, (port, given) in enumerate(zip(ports, network.inputs, strict=True))
    ]
    outputs = masker.call_inner_layers(network, tensors)
    # Keras numbers an operation's name by what the process made before, and a stored model must not depend on that.
    operations = keras.Function(ports, outputs).operations
    for number, operation in enumerate(each for each in operations if not isinstance(each, keras.Layer)):
        keras_private.rename_operation(operation, masker.take(f"operation_{number}"))
    return keras.Model(ports if len(ports) > 1 else ports[0], outputs, name=network.name)


class _Masker(Inliner):
    def __init__(self) -> None:
        super().__init__()
        self._masks: dict[Tensor, Tensor] = {}
        """A tensor whose second axis is padded steps has a mask, of the shape (rows, steps)."""

    def unpadded(self, port: Tensor, dtype: str) -> Tensor:
        is_real = ops.not_equal(port, PADDING)
        values = ops.where(is_real, port, 0.0)
        return self._with_mask(values if dtype == "float32" else ops.cast(values, dtype), _any_in_step(is_real))

    def call(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        masks = [self._masks[each] for each in keras.tree.flatten([args, kwargs]) if self._has_mask(each)]
        if masks and isinstance(operation, (keras.Model, layers.Pipeline)):
            return self.call_inner_layers(operation, keras.tree.flatten(args[0]), kwargs.get("training"))
        if isinstance(operation, keras.Layer):
            self.named(operation)
        if not masks:
            return operation(*args, **kwargs)
        if isinstance(operation, (layers.MultiHeadAttention, layers.GroupQueryAttention)):
            return self._multi_head(operation, *args, **kwargs)
        if isinstance(operation, layers.Attention):
            return self._attention(operation, *args, **kwargs)
        result = self._by_special_rule(operation, *args, **kwargs) if args and self._has_mask(args[0]) else None
        if result is not None:
            return result
        if _treats_steps_apart(operation, args, kwargs, masks[0].shape[_STEP_AXIS]):
            return self._with_mask(operation(*args, **kwargs), _all_of(*masks))
        if any(mask.shape[_STEP_AXIS] is None for mask in masks):
            raise _unmaskable(operation)
        # The number of steps is fixed here, so with zeros in the padding the row alone decides the answer.
        return operation(*keras.tree.map_structure(self._filled, args), **kwargs)

    def _by_special_rule(self, operation: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        """Apply the operation's special masking rule, or return None if it has none."""
        mask, name = self._masks[tensor], type(operation).__name__
        if isinstance(operation, (layers.RNN, layers.Bidirectional)):
            return self._recurrent(operation, tensor, *args, **kwargs)
        if isinstance(operation, layers.Embedding) and operation.mask_zero:
            return self._only_explicitly(operation(tensor), _all_of(mask, _any_in_step(ops.not_equal(tensor, 0))))
        if isinstance(operation, layers.Masking) and len(tensor.shape) > 2:
            is_kept = _any_in_step(ops.not_equal(tensor, operation.mask_value))
            return self._only_explicitly(operation(tensor), _all_of(mask, is_kept))
        if isinstance(operation, layers.TimeDistributed):  # Keras would apply a given mask to the wrapped layer.
            return self._with_mask(operation(tensor, **{**kwargs, "mask": None}), mask)
        if (
            isinstance(operation, layers.BatchNormalization)
            and len(tensor.shape) == 3
            and not _is_on_steps(operation, 3)
        ):
            return self._with_mask(operation(tensor, **{**kwargs, "mask": mask}), mask)
        if isinstance(operation, layers.ActivityRegularization):
            return self._with_mask(operation(self._filled(tensor)), mask)
        if isinstance(operation, _WINDOWS) and operation.data_format == "channels_last":
            return self._window(operation, tensor)
        if name == "Softmax" and _is_on_steps(operation, len(tensor.shape)):
            return self._only_explicitly(operation(self._filled(tensor, _LOWEST)), mask)
        if name in _REDUCTIONS and _reduces_only_steps(operation, len(tensor.shape)):
            return self._reduced(operation, _REDUCTIONS[name], tensor)
        if name == "GetItem":
            return self._sliced(operation, tensor, *args)
        return None

    def _recurrent(self, layer: Any, sequences: Tensor, *args: Any, **kwargs: Any) -> Any:
        if layer.return_sequences and isinstance(layer, layers.RNN) and layer.go_backwards:
            raise _unmaskable(layer)  # Its outputs would begin with the padding.
        for part in keras_private.nested_layers(layer):
            if hasattr(part, "use_cudnn"):
                masking.avoid_cudnn(part)
        mask = _all_of(self._masks[sequences], kwargs.pop("mask", None))
        first, *states = keras.tree.flatten(layer(sequences, *args, mask=mask, **kwargs))
        if layer.return_sequences:
            if getattr(layer, "merge_mode", "concat") is None:
                states[0] = self._only_explicitly(states[0], mask)
            first = self._only_explicitly(first, mask)
        return [first, *states] if states else first

    def _multi_head(self, layer: Any, query: Tensor, value: Tensor, key: Tensor = None, **kwargs: Any) -> Any:
        of_keys = _all_of(self._masks.get(value), self._masks.get(key), kwargs.pop("value_mask", None))
        return self._first_with_mask(layer(query, value, key, value_mask=of_keys, **kwargs), query)

    def _attention(self, layer: Any, inputs: list[Tensor], mask: Any = None, **kwargs: Any) -> Any:
        masks = [_all_of(self._masks.get(each), given) for each, given in zip(inputs, mask or [None] * 2, strict=False)]
        return self._first_with_mask(layer(inputs, mask=masks[:2], **kwargs), inputs[0])

    def _first_with_mask(self, result: Any, query: Tensor) -> Any:
        first, *scores = keras.tree.flatten(result)
        first = self._only_explicitly(first, self._masks[query]) if query in self._masks else first
        return (first, *scores) if scores else first

    def _window(self, layer: Any, tensor: Tensor) -> Tensor | None:
        """Mask a convolution or a pooling.

        A window that the layer does not pad counts only if its last step is real.
        """
        mask, is_pooling = self._masks[tensor], hasattr(layer, "pool_size")
        span = layer.pool_size[0] if is_pooling else (layer.kernel_size[0] - 1) * layer.dilation_rate[0] + 1
        stride = layer.strides[0]
        if layer.padding == "same" and (stride > 1 or is_pooling):
            return None  # Such windows depend on the padded length.
        start = span - 1 if layer.padding == "valid" else 0
        return self._with_mask(layer(self._filled(tensor)), mask[:, start::stride] if start or stride > 1 else mask)

    def _reduced(self, operation: Any, reduction: str, tensor: Tensor) -> Tensor:
        """Reduce over the unpadded steps. An empty sequence gives zeros."""
        flags = ops.cast(_expanded(self._masks[tensor], tensor), "float32")
        steps = ops.sum(flags, axis=_STEP_AXIS, keepdims=operation.keepdims)
        if reduction in ("Max", "Min"):
            return operation(self._filled(tensor, _LOWEST if reduction == "Max" else -_LOWEST)) * ops.minimum(
                steps, 1.0
            )
        total = ops.sum(self._filled(tensor), axis=_STEP_AXIS, keepdims=operation.keepdims)
        return total if reduction == "Sum" else total / ops.maximum(steps, 1.0)

    def _sliced(self, operation: Any, tensor: Tensor, key: Any) -> Tensor | None:
        """Apply a slice, which may keep every step or take one that is counted from the start."""
        indices = [*key] if isinstance(key, (list, tuple)) else [key]
        if indices[0] is Ellipsis:
            taken = sum(index is not None for index in indices[1:])
            indices[:1] = [slice(None)] * (len(tensor.shape) - taken)
        of_steps = [*indices, slice(None), slice(None)][_STEP_AXIS]
        if of_steps in (slice(None), Ellipsis):
            return self._with_mask(operation(tensor, key), self._masks[tensor])
        return operation(self._filled(tensor), key) if type(of_steps) is int and of_steps >= 0 else None

    def _filled(self, tensor: Any, value: float = 0) -> Any:
        if not self._has_mask(tensor):
            return tensor
        filler = float(value) if "float" in tensor.dtype else value
        return ops.where(_expanded(self._masks[tensor], tensor), tensor, filler)

    def _only_explicitly(self, tensor: Tensor, mask: Tensor) -> Tensor:
        """Drop Keras's implicit mask by an operation.

        The releases of Keras would pass it on in different ways.
        """
        return self._with_mask(self._filled(self._with_mask(tensor, mask)), mask)

    def _with_mask(self, result: Any, mask: Tensor) -> Any:
        self._masks.update(dict.fromkeys(keras.tree.flatten(result), mask))
        return result

    def _has_mask(self, value: Any) -> bool:
        return isinstance(value, keras.KerasTensor) and value in self._masks


def _treats_steps_apart(operation: Any, args: Any, kwargs: Any, steps: int | None) -> bool:
    name = type(operation).__name__
    if name not in _ON_VALUES and name not in _ON_LAST_AXIS:
        return False
    shapes = [each.shape for each in keras.tree.flatten(operation.compute_output_spec(*args, **kwargs))]
    given = next(each for each in keras.tree.flatten([args, kwargs]) if isinstance(each, keras.KerasTensor))
    least_rank = 2 if name in _ON_VALUES else 3
    keeps_steps = all(len(shape) >= least_rank and shape[_STEP_AXIS] == steps for shape in shapes)
    if name == "Reshape":  # The size of a step must stay.
        return keeps_steps and math.prod(given.shape[2:]) == math.prod(shapes[0][2:])
    return keeps_steps and not _is_on_steps(operation, max(len(given.shape), len(shapes[0])))


def _axes(operation: Any, rank: int) -> list[int]:
    given = getattr(operation, "axis", None)
    return [axis % rank for axis in keras.tree.flatten(given) if axis is not None]


def _is_on_steps(operation: Any, rank: int) -> bool:
    return _STEP_AXIS in _axes(operation, rank)


def _reduces_only_steps(operation: Any, rank: int) -> bool:
    if isinstance(operation, keras.Layer):
        return bool(operation.data_format == "channels_last")
    return _axes(operation, rank) == [_STEP_AXIS]


def _any_in_step(flags: Tensor) -> Tensor:
    return ops.any(flags, axis=list(range(2, len(flags.shape)))) if len(flags.shape) > 2 else flags


def _expanded(mask: Tensor, like: Tensor) -> Tensor:
    for _ in like.shape[2:]:
        mask = ops.expand_dims(mask, -1)
    return mask


def _all_of(*masks: Tensor) -> Tensor:
    present = [*dict.fromkeys(mask for mask in masks if mask is not None)]
    return reduce(ops.logical_and, present) if present else None


def _unmaskable(operation: Any) -> PgKerasError:
    return PgKerasError(
        FEATURE_NOT_SUPPORTED,
        f'layer "{operation.name}" ({type(operation).__name__}) cannot take sequences of different lengths',
        "Its answer would depend on their padding.",
        "Use recurrent or attention layers, Conv1D with a stride of 1, or pooling with the padding 'valid'. "
        "Or give the network's input a fixed length.",
    )
