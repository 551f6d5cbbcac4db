"""madlib_fit_series's arguments as they were given, checked before any work starts."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError, excerpt
from pgkeras.sources.readings.backend.finding import WORDS
from pgkeras.tasks.forecast.spec.forecast import MAX_HORIZON, MAX_SEASON, MAX_SEASONS

_MAX_SERIES_COLUMNS = 32
_WORDS = (*WORDS, "number", "category")


@dataclass(frozen=True)
class Options:
    """An argument that is None takes its default."""

    source: str | None = None
    model: str | None = None
    target: str | None = None
    time_column: str | None = None
    series: list[str] | None = None
    horizon: int | None = None
    features: list[str] | None = None
    step: str | None = None
    seasons: list[int] | None = None
    fill: str | None = None
    epochs: int | None = None
    seed: int | None = None
    shards: int | None = None
    replace: bool | None = False
    holidays: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.horizon is None:
            hint = "Pass the number of steps to forecast, such as horizon := 28."
            raise PgKerasError(INVALID_PARAMETER, "horizon is missing", hint=hint)
        for name, limit in (("horizon", MAX_HORIZON), ("shards", limits.MAX_SHARDS), ("epochs", None)):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be at least 1, not {value}")
            if limit and (value or 0) > limit:
                raise PgKerasError(LIMIT_EXCEEDED, f"{name} is above the limit of {limit}")
        for name in ("series", "features"):
            if not all(isinstance(item, str) for item in getattr(self, name) or []):
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be a flat list of names, with no NULL")
        if len(self.series or []) > _MAX_SERIES_COLUMNS:
            raise PgKerasError(LIMIT_EXCEEDED, f"series is above the limit of {_MAX_SERIES_COLUMNS} columns")
        if self._fill not in ("gap", "zero"):
            raise PgKerasError(INVALID_PARAMETER, f"fill must be 'gap' or 'zero', not '{excerpt(self._fill)}'")
        seasons = self.seasons or []
        if len(seasons) > MAX_SEASONS or not all(type(each) is int and 1 < each <= MAX_SEASON for each in seasons):
            message = f"seasons must list at most {MAX_SEASONS} lengths, each of 2 to {MAX_SEASON} steps"
            raise PgKerasError(INVALID_PARAMETER, message, hint="For no season, pass '{}'.")

    @functools.cached_property
    def words(self) -> dict[str, str]:
        """Return the word of `encoding` for each column that it names."""
        words = json.loads(self.encoding or "{}")
        if not isinstance(words, dict) or not all(word in _WORDS for word in words.values()):
            message = f"encoding must be a JSON object that gives columns one of {', '.join(_WORDS)}"
            hint = """Write it as in encoding := '{"day": "day_first"}'."""
            raise PgKerasError(INVALID_PARAMETER, message, hint=hint)
        return words

    @property
    def zero_fill(self) -> bool:
        return self._fill == "zero"

    @property
    def _fill(self) -> str:
        return "gap" if self.fill is None else self.fill.strip().lower()
