"""What a model that was fitted with group_by stores of each group that has weights of its own."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
from dataclasses import dataclass
from typing import Optional

from pgkeras.columns.spec import Target


@dataclass
class Group:
    codes: list[int]
    """These are the positions of the group's key among the values of each column of group_by."""
    target: Optional[Target] = None
    """In a regression, this is the target with the group's own mean, scale and limits."""
    error: float = 0
    """This is the mean absolute error to expect on the group's new rows, which sets the width of its intervals."""
