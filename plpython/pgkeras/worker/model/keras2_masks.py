"""Keras 2's treatment of masks, for the layers at which Keras 3 has another.

Each rule takes the layer, a function that calls it, and the call's arguments. It returns the outputs and the mask of
the first one. The rules use only standard operations, so they can run on tensors or be written into an exported graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from keras import layers, ops

from pgkeras.worker.keras_private import mask_of

Rule = Callable[..., tuple[Any, Any]]

_EXCLUDED_SCORE = -1e9


def rule_for(layer: Any) -> Rule | None:
    return _RULES.get(type(layer))


def _elementwise(layer: Any, call: Any, inputs: list[Any]) -> tuple[Any, Any]:
    """Merge as Keras 2 does, which masks a step that any input masks, and merges its values like any other step's."""
    return call([*map(_unmasked, inputs)]), _all_of(map(mask_of, inputs))


def _concatenate(layer: Any, call: Any, inputs: list[Any]) -> tuple[Any, Any]:
    output, rank = call([*map(_unmasked, inputs)]), len(inputs[0].shape)
    masks = [
        mask if mask is None or len(mask.shape) < rank else ops.all(mask, axis=-1) for mask in map(mask_of, inputs)
    ]
    if layer.axis % rank == rank - 1 or all(mask is None for mask in masks):
        return output, _all_of(masks)
    for position, tensor in enumerate(inputs):
        if masks[position] is None:
            masks[position] = ops.all(ops.ones_like(tensor, dtype="bool"), axis=-1)
    return output, ops.concatenate(masks, axis=layer.axis % rank)


def _without_mask(layer: Any, call: Any, inputs: Any) -> tuple[Any, Any]:
    return call(_unmasked(inputs)), None


def _softmax(layer: Any, call: Any, inputs: Any, mask: Any = None) -> tuple[Any, Any]:
    """Apply Keras 2's softmax, which gives equal shares if every score is masked, where Keras 3 gives zeros."""
    mask = _given_or_attached(mask, inputs)
    return call(inputs if mask is None else ops.where(ops.cast(mask, "bool"), inputs, _EXCLUDED_SCORE)), mask


def _attention(layer: Any, call: Any, inputs: list[Any], mask: Any = None, **kwargs: Any) -> tuple[Any, Any]:
    """Attend as Keras 2 does, where a query whose keys are all masked attends to them equally, and not to none."""
    masks = [*map(_given_or_attached, mask or [None, None], inputs[:2])]
    wants_scores = kwargs.pop("return_attention_scores", False)
    output, scores = call([*map(_unmasked, inputs)], mask=masks, return_attention_scores=True, **kwargs)
    if masks[1] is not None:
        has_no_key = ops.logical_not(ops.any(scores, axis=-1, keepdims=True))
        is_averaged = _all_of([has_no_key, _expanded(masks[0], -1)])
        output = ops.where(is_averaged, ops.mean(inputs[1], axis=-2, keepdims=True), output)
        scores = ops.where(has_no_key, ops.softmax(ops.zeros_like(scores)), scores)
    return (output, scores) if wants_scores else output, masks[0]


def _multi_head(layer: Any, call: Any, query: Any, value: Any, key: Any = None, **kwargs: Any) -> tuple[Any, Any]:
    """Call the layer on copies, since Keras 3 deletes the masks of its inputs, which other layers may still need.

    A query with no key attends to all of them equally, as in `_attention`. That is to attend to their mean.
    """
    tensors = {"query": query, "value": value, "key": value if key is None else key}
    masks = [_given_or_attached(kwargs.pop(f"{name}_mask", None), tensor) for name, tensor in tensors.items()]
    allowed = _all_of([kwargs.pop("attention_mask", None), *map(_expanded, masks, (-1, -2, -2))])
    inputs = [*map(_unmasked, tensors.values())]
    wants_scores = kwargs.pop("return_attention_scores", False)
    output, scores = call(*inputs, attention_mask=allowed, return_attention_scores=True, **kwargs)
    if allowed is not None and len(query.shape) == 3:
        has_key = ops.any(scores, axis=-1, keepdims=True)  # The shape is (rows, heads, queries, 1).
        means = [ops.mean(tensor, axis=1, keepdims=True) for tensor in inputs]
        average, _ = call(*means, return_attention_scores=True, training=False)
        output = ops.where(ops.any(has_key, axis=1), output, average)
        scores = ops.where(has_key, scores, ops.softmax(ops.zeros_like(scores))) if wants_scores else None
    return (output, scores) if wants_scores else output, masks[0]


def _unmasked(tensor: Any) -> Any:
    """Drop a tensor's mask, by an operation that changes no value."""
    return tensor if mask_of(tensor) is None else ops.transpose(tensor, list(range(len(tensor.shape))))


def _given_or_attached(mask: Any, tensor: Any) -> Any:
    return mask_of(tensor) if mask is None else mask


def _expanded(mask: Any, axis: int) -> Any:
    return None if mask is None else ops.expand_dims(mask, axis)


def _all_of(masks: Iterable[Any]) -> Any:
    present = [mask for mask in masks if mask is not None]
    return reduce(ops.logical_and, present) if present else None


_RULES: dict[type, Rule] = {
    **dict.fromkeys([layers.Add, layers.Subtract, layers.Multiply, layers.Average], _elementwise),
    **dict.fromkeys([layers.Maximum, layers.Minimum], _elementwise),
    **dict.fromkeys([layers.Identity, layers.Normalization, layers.Rescaling], _without_mask),
    **dict.fromkeys([layers.Attention, layers.AdditiveAttention], _attention),
    layers.Concatenate: _concatenate,
    layers.MultiHeadAttention: _multi_head,
    layers.Softmax: _softmax,
}
