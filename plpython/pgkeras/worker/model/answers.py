"""A network's outputs as probabilities, classes and numbers."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, unusable_output
from pgkeras.spec.encoding import Classes, Quantity, Target, shape_text

_TINY = 1e-30
_BELOW_ONE = 2**-25
"""Half of the least that a float32 can be below 1."""


def check_outputs(targets: list[Target], shapes: list[tuple[int | None, ...]]) -> None:
    if len(shapes) != len(targets):
        raise PgKerasError(
            INVALID_PARAMETER, f"the architecture has {len(shapes)} outputs, but there are {len(targets)} targets"
        )
    for target, shape in zip(targets, shapes, strict=True):
        if target.suits(shape):
            continue
        found = f"{shape[0]} units" if len(shape) == 1 else f"the shape {shape_text(shape)}"
        needed = f"has {target.width} classes" if isinstance(target, Classes) else f"needs {target.width}"
        raise PgKerasError(INVALID_PARAMETER, f'the output layer has {found}, but the target "{target.name}" {needed}')


def linked(target: Target, output: np.ndarray) -> np.ndarray:
    """The output with logits or separate sigmoids made probabilities, and a number in its target's units."""
    if isinstance(target, Quantity):
        return output.astype(np.float64) * target.scale + target.mean
    link = target.link if isinstance(target, Classes) else "none"
    if link == "sigmoid":
        return np.asarray(1 / (1 + np.exp(-output)))
    if link == "softmax":
        exponentials = np.exp(output - output.max(axis=1, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))
    if link in ("shares", "odds"):
        return np.asarray(sigmoid_shares(output, link, np))
    return output


def sigmoid_shares(output: Any, link: str, library: ModuleType) -> Any:
    """Probabilities that sum to 1, from a sigmoid for each class. `library` is numpy, or keras.ops for an export."""
    scores = library.maximum(output, _TINY)
    if link == "odds":
        scores = scores / library.maximum(1 - scores, _BELOW_ONE)
    return scores / library.sum(scores, axis=1, keepdims=True)


def probabilities(target: Target, output: np.ndarray) -> np.ndarray:
    """A column for each class."""
    values = linked(target, output)
    return np.hstack([1 - values, values]) if values.shape[1] < target.width else values


def answers(target: Target, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class number and its probability; or its number, and NaN."""
    values = probabilities(target, output)
    if isinstance(target, Quantity):
        if not np.isfinite(values).all():
            raise unusable_output("output")
        return values[:, 0], np.full(len(values), np.nan)
    return values.argmax(axis=1), values.max(axis=1)


def ranked(targets: list[Target], outputs: list[np.ndarray], most: int) -> np.ndarray:
    """For each row and output, the likeliest classes in order, each as its number and its probability."""
    pairs = []
    for target, output in zip(targets, outputs, strict=True):
        values = probabilities(target, output)
        order = np.argsort(-values, axis=1, kind="stable")[:, :most]
        pairs.append(np.stack([order, np.take_along_axis(values, order, axis=1)], axis=2, dtype=np.float64))
    return np.concatenate(pairs, axis=1)
