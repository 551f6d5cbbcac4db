"""A regression's loss in the target's own units, although the network learns a standardised target."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.spec.calls import Call, plain_name

_DEGREES = {
    **dict.fromkeys(("mse", "meansquarederror", "huber", "logcosh"), 2),
    **dict.fromkeys(("mae", "meanabsoluteerror", "quantile", "poissondeviance"), 1),
}
"""Multiplying a target by a factor multiplies each of these losses by this power of it, at least for small errors."""
_AS_METRIC = {
    "huber": "huber",
    "logcosh": "log_cosh",
    "poisson": "poisson",
    **dict.fromkeys(("msle", "meansquaredlogarithmicerror"), "mean_squared_logarithmic_error"),
}
"""No factor converts these losses exactly, so they are computed again from the unscaled values."""
_LARGEST_FACTOR = 1e250


def loss_factor(loss: Call, scales: Sequence[float] | np.ndarray | None) -> float:
    """Return what turns the loss of the standardised target into that of the target. Classes have no `scales`."""
    if scales is None:
        return 1.0
    with np.errstate(over="ignore", under="ignore"):
        factor = np.mean(np.asarray(scales, np.float64) ** _DEGREES.get(plain_name(loss.name), 0))
    return float(np.clip(factor, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))


def loss_as_metrics(loss: Call, scales: Sequence[float] | np.ndarray | None) -> list[Call]:
    """Return the metric that gives the loss in the target's units, if one is needed."""
    name = _AS_METRIC.get(plain_name(loss.name))
    if name is None or scales is None or all(scale == 1 for scale in scales):
        return []
    return [Call(name, {key: value for key, value in loss.arguments.items() if key != "name"})]


def restated_loss(loss: Call, is_automatic: bool, objective: float, metrics: dict[str, float]) -> dict[str, float]:
    """Return the `loss` that a regression's other metrics give exactly, even if its elements have different scales.

    A loss that the fit chose by itself is reported under its own name, and `loss` is then the squared error. Any two
    default models can thus be compared.
    """
    name = plain_name(loss.name)
    if name in ("mae", "meanabsoluteerror"):
        return {"loss": metrics["mae"]}
    squared = {"loss": metrics["rmse"] * metrics["rmse"]}
    if name in ("mse", "meansquarederror"):
        return squared
    return {**squared, loss.name: objective} if is_automatic else {}
