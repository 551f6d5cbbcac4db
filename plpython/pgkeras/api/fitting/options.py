"""madlib_fit's arguments, checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError, did_you_mean
from pgkeras.spec.columns.base import CLASSIFICATION, REGRESSION


@dataclass
class Options:
    source: str | None
    model: str | None
    target: str | None
    features: list[str] | None
    exclude: list[str] | None
    task: str | None
    architecture: str | None
    optimizer: str | None
    loss: str | None
    metrics: list[str] | None
    class_weight: str | None
    epochs: int | None
    patience: int | None
    batch_size: int | None
    validation_table: str | None
    validation_split: float | None
    seed: int | None
    shards: int | None
    threads: int | None
    buffer_size: int | None
    warm_start: bool | None
    replace: bool | None
    use_gpus: bool | None

    def __post_init__(self) -> None:
        self.task = self.task and self.task.strip().lower()
        if self.task not in (None, CLASSIFICATION, REGRESSION):
            hint = did_you_mean(self.task or "", [CLASSIFICATION, REGRESSION])
            raise PgKerasError(
                INVALID_PARAMETER, f"task must be classification or regression, not '{self.task}'", hint=hint
            )
        for name in ("epochs", "patience", "batch_size", "shards", "threads", "buffer_size"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be at least 1, not {getattr(self, name)}")
        for name, limit in (("shards", limits.MAX_SHARDS), ("threads", limits.MAX_THREADS)):
            if (getattr(self, name) or 0) > limit:
                raise PgKerasError(LIMIT_EXCEEDED, f"{name} is above the limit of {limit}")
        for name in ("features", "exclude", "metrics"):
            if not all(isinstance(item, str) for item in getattr(self, name) or []):
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be a flat list of names, with no NULL")
        if self.features == []:
            raise PgKerasError(INVALID_PARAMETER, "features is empty", hint="Leave it out to use every useful column.")
        self._check_validation()

    def _check_validation(self) -> None:
        split = self.validation_split
        if split is not None and (isinstance(split, str) or not 0 <= split < 1):
            raise PgKerasError(INVALID_PARAMETER, f"validation_split must be at least 0 and below 1, not {split}")
        if split and self.validation_table is not None:
            raise PgKerasError(INVALID_PARAMETER, "validation_split and validation_table cannot both be given")
