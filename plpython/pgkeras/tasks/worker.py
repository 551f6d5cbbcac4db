"""What the worker needs of every task. A task's worker/task.py has one instance, named TASK.

That module may import Keras only inside `loss_function`, since a worker that only predicts never loads it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Layout
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.registry import task_module
from pgkeras.worker.data.buffers import Pass
from pgkeras.worker.data.examples import TrainingData
from pgkeras.worker.model.served import ServedModel

Tensor = Any
RowLosses = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], Tensor]
"""This function takes a batch's truths, its outputs, and the number of its first rows that are not padding."""


class Task(ABC):
    @abstractmethod
    def measuring_pass(self, encoding: Encoding) -> Pass:
        """Return the pass that collects the statistics which the encoding still lacks."""

    @abstractmethod
    def training_data(self, encoding: Encoding, layout: Layout) -> TrainingData:
        """Return what turns a fit's buffers into examples."""

    @abstractmethod
    def loss_function(self, recipe: Recipe, units: Sequence[int]) -> RowLosses:
        """Return each example's loss, without penalties, for a network whose outputs have so many units."""

    @abstractmethod
    def served(self, architecture: Architecture, encoding: Encoding, recipe: Recipe, with_keras: bool) -> ServedModel:
        """Return a stored model that will answer requests once it has its weights."""


def task_of(encoding: Encoding) -> Task:
    task: Task = task_module(encoding.targets[0].TASK, "worker").TASK
    return task
