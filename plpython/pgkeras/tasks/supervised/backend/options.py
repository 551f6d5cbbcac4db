"""madlib_fit's arguments as they were given, checked before any work starts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras import limits
from pgkeras.columns.spec import REGRESSION
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.errors import (
    FEATURE_NOT_SUPPORTED,
    INSUFFICIENT_PRIVILEGE,
    INVALID_PARAMETER,
    LIMIT_EXCEEDED,
    PgKerasError,
)
from pgkeras.spec.calls import is_regression_loss, parse_call
from pgkeras.spec.learning_rates import schedule_of
from pgkeras.spec.network import architecture, freezing
from pgkeras.tasks.supervised.backend.space import parse_space

_DEFAULT_TRIALS = 20


@dataclass(frozen=True)
class Options:
    """These are madlib_fit's arguments. None means the default, which plan.py works out."""

    source: str | None = None
    model: str | None = None
    target: str | None = None
    features: list[str] | None = None
    exclude: list[str] | None = None
    task: str | None = None
    architecture: str | None = None
    optimizer: str | None = None
    loss: str | None = None
    metrics: list[str] | None = None
    class_weight: str | None = None
    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    validation_table: str | None = None
    validation_split: float | None = None
    seed: int | None = None
    shards: int | None = None
    threads: int | None = None
    buffer_size: int | None = None
    warm_start: bool | None = False
    replace: bool | None = False
    use_gpus: bool | None = False
    encoding: str | None = None
    validation_by: str | None = None
    trials: int | None = None
    search: str | None = None
    weights: str | None = None
    related: str | None = None
    as_of: str | None = None
    horizon: str | None = None
    trainable: str | None = None
    inputs: str | None = None
    group_by: list[str] | None = None
    related_of: str | None = None
    """Only madlib_refit sets this. It names the model whose summaries the fit takes, in place of choosing them."""
    earlier_task: str | None = None
    """A repeated fit keeps this task. Unlike `task`, it does not change how the target's text is read."""

    def __post_init__(self) -> None:
        self._check_counts()
        self._check_lists()
        self._check_validation()
        self._check_spelling()
        self._check_trials()
        self._check_trainable()
        self._check_groups()
        if self.named_inputs and self.features is None:
            object.__setattr__(self, "features", [each for given in self.named_inputs.values() for each in given])

    @property
    def named_inputs(self) -> dict[str, list[str]]:
        """Return the columns that the argument `inputs` gives to each input."""
        if self.inputs is None:
            return {}
        document = json.loads(self.inputs)
        given = document.items() if isinstance(document, dict) else ()
        inputs = {name: columns if isinstance(columns, list) else [columns] for name, columns in given}
        if not inputs or not all(each and all(isinstance(name, str) for name in each) for each in inputs.values()):
            hint = """For example: '{"steps": ["readings"], "static": ["age", "region"]}'."""
            raise PgKerasError(
                INVALID_PARAMETER, "inputs must be a JSON object from inputs to their columns", hint=hint
            )
        if self.architecture is None and not self.warm_start:
            raise PgKerasError(INVALID_PARAMETER, "inputs is for a network of your own, so it needs an architecture")
        return inputs

    @property
    def stated_task(self) -> str | None:
        return self.task and self.task.strip().lower()

    @property
    def trial_count(self) -> int:
        return self.trials or (1 if self.search is None else _DEFAULT_TRIALS)

    def validation_column(self, columns: Sequence[Column], relation: Relation, target: Column) -> Column | None:
        if self.validation_by is None:
            return None
        column = catalog.pick(columns, self.validation_by, relation)
        if column == target:
            raise PgKerasError(INVALID_PARAMETER, f'the target "{target.name}" cannot also be validation_by')
        if not column.readable:
            message = f'permission denied for column "{column.name}" of table {relation}'
            raise PgKerasError(INSUFFICIENT_PRIVILEGE, message, "It is named in validation_by.")
        return column

    def task_for(self, target: Column) -> str | None:
        """Return the task, if the arguments state or imply one. A regression loss implies regression."""
        if not (self.task or self.earlier_task) and self.loss is not None and target.type_class == "number":
            return REGRESSION if is_regression_loss(parse_call(self.loss, "loss")) else None
        return self.stated_task or self.earlier_task

    def _check_counts(self) -> None:
        for name in ("epochs", "patience", "batch_size", "shards", "threads", "buffer_size", "trials"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be at least 1, not {getattr(self, name)}")
        most = {"shards": limits.MAX_SHARDS, "threads": limits.MAX_THREADS, "trials": limits.MAX_TRIALS}
        for name, limit in most.items():
            if (getattr(self, name) or 0) > limit:
                raise PgKerasError(LIMIT_EXCEEDED, f"{name} is above the limit of {limit}")

    def _check_lists(self) -> None:
        for name in ("features", "exclude", "metrics", "group_by"):
            if not all(isinstance(item, str) for item in getattr(self, name) or []):
                raise PgKerasError(INVALID_PARAMETER, f"{name} must be a flat list of names, with no NULL")
        if self.features == []:
            raise PgKerasError(INVALID_PARAMETER, "features is empty", hint="Leave it out to use every useful column.")

    def _check_validation(self) -> None:
        split = self.validation_split
        if split is not None and (isinstance(split, str) or not 0 <= split < 1):
            raise PgKerasError(INVALID_PARAMETER, f"validation_split must be at least 0 and below 1, not {split}")
        if split and self.validation_table is not None:
            raise PgKerasError(INVALID_PARAMETER, "validation_split and validation_table cannot both be given")
        if self.validation_by is not None and self.validation_table is not None:
            raise PgKerasError(INVALID_PARAMETER, "validation_by and validation_table cannot both be given")

    def _check_trials(self) -> None:
        if self.search is not None:
            parse_space(self.search)
            if self.trials == 1:
                raise PgKerasError(INVALID_PARAMETER, "search needs at least 2 trials, since the first is the default")
        if self.trial_count > 1 and self.validation_split == 0 and self.validation_table is None:
            message = "trials need validation rows to be compared on, so validation_split cannot be 0"
            raise PgKerasError(INVALID_PARAMETER, message)
        if self.trial_count > 1 and self.warm_start:
            message = "a warm start trains one model further, so it cannot have trials"
            raise PgKerasError(INVALID_PARAMETER, message, hint="Train a new model, with replace := true.")

    def _check_trainable(self) -> None:
        if self.trainable is None:
            return
        freezing.parse_choices(self.trainable)
        if not self.warm_start:
            hint = """Pass warm_start := true. In a new network, give a layer's config "trainable": false."""
            raise PgKerasError(
                INVALID_PARAMETER, "trainable changes a stored model, so it needs a warm start", hint=hint
            )

    def _check_groups(self) -> None:
        if self.group_by == []:
            raise PgKerasError(INVALID_PARAMETER, "group_by is empty", hint="Leave it out to fit one model.")
        if self.group_by and self.warm_start:
            hint = "Train it anew with madlib_refit, or with replace := true."
            raise PgKerasError(FEATURE_NOT_SUPPORTED, "a fit with group_by cannot be a warm start", hint=hint)
        if self.group_by and self.trial_count > 1:
            hint = "Run the trials on a few groups, and pass the settings that madlib_trials shows."
            raise PgKerasError(FEATURE_NOT_SUPPORTED, "a fit with group_by cannot have trials", hint=hint)

    def _check_spelling(self) -> None:
        if self.optimizer is not None:
            schedule_of(parse_call(self.optimizer, "optimizer"))
        if self.loss is not None:
            parse_call(self.loss, "loss")
        for metric in self.metrics or []:
            parse_call(metric, "metric")
        if self.architecture is not None:
            document = architecture.parse(self.architecture)
            if not isinstance(document, list):
                architecture.normalise(document)
