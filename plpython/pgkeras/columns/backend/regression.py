"""What the kinds of target that are numbers share: which outputs and losses can reach them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pgkeras import errors
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import AnyTarget, TargetKind
from pgkeras.columns.spec import Bounds
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, plain_name, refuses_negative_targets
from pgkeras.spec.rounding import rounded_range

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source
    from pgkeras.spec.network.topology import Output

_BOUNDED_ACTIVATIONS = {
    **dict.fromkeys(("sigmoid", "hard_sigmoid"), Bounds(0, 1)),
    **dict.fromkeys(("tanh", "hard_tanh", "softsign"), Bounds(-1, 1)),
    "relu6": Bounds(0, 6),
}
_POSITIVE_ACTIVATIONS = {"relu", "softplus", "exponential", "squareplus", "elu", "selu", "gelu", "silu", "swish"}
_RELATIVE_LOSSES = {"mape", "meanabsolutepercentageerror"}


class RegressionKind(TargetKind[AnyTarget]):
    def output_layer(self, target: AnyTarget, loss: Call | None) -> tuple[int, str]:
        return target.width, "softplus" if loss and refuses_negative_targets(loss) else "linear"

    def checked_loss(self, target: AnyTarget, output: Output, loss: Call) -> Call:
        if is_cross_entropy(loss):
            remedy = "Give arrays of only 0 and 1" if target.IS_ARRAY else "Pass task := 'classification'"
            raise PgKerasError(
                errors.INVALID_PARAMETER,
                f'the loss "{loss.name}" is for classes, but "{target.name}" is predicted by regression',
                hint=f"{remedy}, or choose a loss such as mse.",
            )
        return loss


def is_cross_entropy(loss: Call) -> bool:
    name = plain_name(loss.name)
    return "crossentropy" in name or name == "bce"


def is_for_classes(loss: Call) -> bool:
    return is_cross_entropy(loss) or "categorical" in plain_name(loss.name)


def extent_of_elements(session: Session, source: Source) -> Bounds:
    """Return the least and the greatest element of a target that is an array."""
    items = f"SELECT unnest({fields.doubles_sql(source.target)}) AS item"
    facts = session.rows(f"SELECT min(item) AS low, max(item) AS high FROM ({items} {source.labelled}) items")[0]
    extent = Bounds(facts["low"] or 0.0, facts["high"] or 0.0)
    if not math.isfinite(extent.high - extent.low):
        raise errors.not_finite(source.target.name)
    return extent


def scaling_in_reach(mean: float, scale: float, output: Output, loss: Call) -> tuple[float, float]:
    """Return a scaling that the output can reach.

    A centred target is negative in half of the rows, which some activations and losses do not allow.
    """
    if output.activation in _BOUNDED_ACTIVATIONS:
        return 0.0, 1.0
    if output.activation in _POSITIVE_ACTIVATIONS or _needs_true_zero(loss):
        return 0.0, math.hypot(mean, scale)
    return mean, scale


def scaling_that_adds_up(
    mean: float, scale: float, truth: float, predicted: float, output: Output
) -> tuple[float, float]:
    """Return the scaling that moves the mean output `predicted` to `truth`. A positive output gets a factor."""
    if output.activation in _BOUNDED_ACTIVATIONS:
        return mean, scale
    if output.activation in _POSITIVE_ACTIVATIONS:
        return mean, scale * truth / predicted if truth > 0 and predicted > 0 else scale
    return mean + scale * (truth - predicted), scale


def check_reach(session: Session, name: str, extent: Bounds, is_centred: bool, output: Output, loss: Call) -> None:
    """Check that the output and the loss suit the target `name`, whose least and greatest values are `extent`."""
    if extent.low < 0 and refuses_negative_targets(loss):
        raise errors.negative_target(loss.name, name, extent.low)
    if is_centred and _needs_true_zero(loss):
        raise PgKerasError(
            errors.INVALID_PARAMETER,
            f'a warm start cannot change the loss to "{loss.name}"',
            f'The model learnt "{name}" less its mean, and that loss needs the true zero.',
            "Train a new model, with replace := true.",
        )
    reach = Bounds(0, math.inf) if output.activation in _POSITIVE_ACTIVATIONS else None
    reach = _BOUNDED_ACTIVATIONS.get(output.activation, reach)
    if reach and not is_centred and (extent.low < reach.low or extent.high > reach.high):
        # The range is rounded because a warning goes to the server's log.
        low, high = rounded_range(extent.low, extent.high)
        session.warning(
            f'"{name}" runs from about {low:.6g} to {high:.6g}, which an output layer with '
            f"{output.activation} cannot cover; train a new model whose output layer has no activation"
        )


def _needs_true_zero(loss: Call) -> bool:
    return refuses_negative_targets(loss) or plain_name(loss.name) in _RELATIVE_LOSSES
