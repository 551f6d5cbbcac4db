"""How a network is trained and evaluated. Every model stores its recipe."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Optional

from pgkeras.spec.calls import Call


@dataclass
class Recipe:
    optimizer: Call
    loss: Call
    """The loss applies to every output."""
    metrics: list[Call] = field(default_factory=list)
    """These Keras metrics are computed for every output, besides the ones that pgkeras always gives."""
    loss_weights: Optional[list[float]] = None
    class_weights: Optional[list[float]] = None
    """These weights go by the class number of the first target, and apply only in training."""
    batch_size: int = 32
    shuffle: bool = True
    buffer_repeats: int = 1
    """Training makes this many passes over each buffer before the next. MADlib calls it `epochs`."""
    buffer_steps: Optional[int] = None
    """One pass over a buffer has at most this many batches. MADlib calls it `steps_per_epoch`."""
    function_table: Optional[str] = None
    """This is the qualified name of the table of custom functions, if the loss or a metric may be one."""
    output_bias: Optional[list[float]] = None
    """The output layer's bias starts at these values, so that a new network predicts the base rates."""
    loss_is_automatic: bool = False
    """This says whether the fit chose the loss from the target's values, in the place of the squared error."""
    schedule_is_automatic: bool = False
    """This says whether each fit makes its own schedule for the learning rate, which spans its epochs."""
