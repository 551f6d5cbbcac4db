"""A number or a moment, as one standardised input."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Optional

from pgkeras.columns.spec import Bounds, Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values


@dataclass
class Number(Feature):
    """A number whose input is (value - mean) / scale, or 0 for NULL. If `flagged`, a second input is 1 for NULL."""

    KIND: ClassVar[str] = "number"
    mean: float = 0.0
    scale: float = 1.0
    flagged: bool = False
    reading: str = "number"
    """With `real`, a value is first rounded to float32. With `time`, it is the seconds since 1970 in UTC."""
    raw: bool = False
    """A raw number keeps the mean 0 and the scale 1."""
    bounds: Optional[Bounds] = None
    """If the table has outliers, values are clipped to these. Before `with_statistics`, they are the column's range."""

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(1 + self.flagged)]

    @property
    def shown_type(self) -> str:
        return "time" if self.reading == "time" else "number"

    @property
    def details(self) -> str:
        scaling = "unscaled" if self.raw else f"mean {self.mean:.6g}, scale {self.scale:.6g}"
        return scaling + (f", {self.bounds}" if self.bounds else "") + (", NULL flag" if self.flagged else "")

    @property
    def divisor(self) -> float | None:
        return None if self.mean or self.bounds else self.scale

    @property
    def null_handling(self) -> str | None:
        return "NULL is 0, with a second input of 1" if self.flagged else None

    @property
    def flags_null(self) -> bool:
        return self.flagged

    @property
    def is_unscaled(self) -> bool:
        return self.raw

    def unscaled(self) -> Number:
        return replace(self, raw=True, bounds=None)

    def is_sound(self) -> bool:
        return self.scale > 0
