"""What the backend needs of every task. A task's backend/task.py has one instance, named TASK."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from pgkeras.db.models import StoredModel
from pgkeras.db.session import Row, Session
from pgkeras.engine.fitting.trainer import Trainer
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt
from pgkeras.tasks.registry import task_module, task_specs


class Task(ABC):
    @abstractmethod
    def trainer(self, session: Session, arguments: Mapping[str, Any]) -> Trainer:
        """Check the arguments of the task's SQL function, and return the steps of that fit."""

    @abstractmethod
    def arguments_to_repeat(self, session: Session, model: StoredModel, function: str) -> Row:
        """Return the arguments of `trainer` that train such a model anew, on its columns. Errors name `function`."""

    @abstractmethod
    def evaluate(self, session: Session, model: StoredModel, source: str | None) -> Mapping[str, float | None]:
        """Return the metrics of madlib_evaluate."""

    @abstractmethod
    def describe(self, session: Session, model: StoredModel) -> list[Row]:
        """Return the rows of madlib_describe."""


def task_of(model: StoredModel) -> Task:
    task: Task = task_module(model.encoding.targets[0].TASK, "backend").TASK
    return task


def task_for(function: str, stated: str | None = None) -> Task:
    """Return the task that a SQL function's argument `task` names. The function's first task is the default."""
    names = [name for spec in task_specs().values() if function == spec.FUNCTION for name in spec.NAMES]
    name = names[0] if stated is None else str(stated).strip().lower()
    if name not in names:
        message = f"task must be {' or '.join(names)}, not '{excerpt(name)}'"
        raise PgKerasError(INVALID_PARAMETER, message, hint=did_you_mean(name, names))
    task: Task = task_module(name, "backend").TASK
    return task
