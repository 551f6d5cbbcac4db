"""A row's weight in the loss and in the metrics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.spec import Extra
from pgkeras.errors import DATA_EXCEPTION, OUT_OF_RANGE, PgKerasError

HEAVIEST = 1e30
"""Sums of weighted losses could overflow with a larger weight."""


@dataclass
class Weight(Extra):
    KIND: ClassVar[str] = "weight"
    mean: float = 1.0
    """Training divides the weights by this, so that their unit does not change the size of a step."""

    @property
    def width(self) -> int:
        return 1

    @property
    def details(self) -> str:
        return f"mean {self.mean:.6g}"

    @property
    def mean_weight(self) -> float:
        return self.mean

    def is_sound(self) -> bool:
        return self.mean > 0


def heavy_weight(name: str) -> PgKerasError:
    message = f'the weight "{name}" is above the limit of {HEAVIEST:g} in some rows'
    return PgKerasError(OUT_OF_RANGE, message, hint="Only the ratios of weights matter, so divide them by a constant.")


def bad_weight(name: str) -> PgKerasError:
    message = f'the weight "{name}" is NULL, negative or not finite in some rows'
    return PgKerasError(DATA_EXCEPTION, message, hint="Give every row that has a target a weight of 0 or more.")
