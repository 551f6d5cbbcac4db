"""In a supervised task, each row is one example, and the loss is the recipe's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras import requests
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Layout
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.worker.served import ServedPredictor
from pgkeras.tasks.worker import RowLosses, Task
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.data.measuring import MeasuringPass
from pgkeras.worker.data.vectorizer import Vectorizer


class SupervisedTask(Task):
    def measuring_pass(self, encoding: Encoding) -> MeasuringPass:
        return MeasuringPass(encoding)

    def training_data(self, encoding: Encoding, layout: Layout) -> Decoder:
        if not isinstance(layout, str):
            raise requests.malformed("The layout is not one of rows.")
        if encoding.groups:  # One network is to learn all the groups, as their shared start.
            from pgkeras.worker.data.groups import Standardiser

            return Decoder(replace(encoding, groups=[]), layout, Standardiser(encoding))
        return Decoder(encoding, layout, self.examples)

    def examples(self, vectorizer: Vectorizer, columns: Columns, buffer: Payload) -> Columns:
        """Return the rows that a fit learns from, given those of one buffer."""
        return columns

    def loss_function(self, recipe: Recipe, units: Sequence[int]) -> RowLosses:
        from pgkeras.tasks.supervised.worker.loss import row_losses

        return row_losses(recipe, units)

    def served(
        self, architecture: Architecture, encoding: Encoding, recipe: Recipe, with_keras: bool
    ) -> ServedPredictor:
        if encoding.groups:
            from pgkeras.tasks.supervised.worker.served_groups import ServedGroups

            return ServedGroups(architecture, encoding, recipe, with_keras)
        return ServedPredictor(architecture, encoding, recipe, with_keras)


TASK = SupervisedTask()
