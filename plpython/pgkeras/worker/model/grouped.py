"""The networks of a model's groups, which answer as one network does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgkeras.columns.worker.codecs import target_codec
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.groups import rows_by_group
from pgkeras.worker.metrics.units import loss_factor

if TYPE_CHECKING:
    from pgkeras.worker.metrics.tally import ScoredNetwork

ALL_ROWS = 0
"""This is the number of the network that was trained on all the rows. The groups' own count from 1."""


class Dispatcher:
    """This finds each row's network, and converts between a group's scale of the target and that of all the rows."""

    def __init__(self, encoding: Encoding) -> None:
        self._groups = encoding.groups
        self._numbers = {tuple(group.codes): number for number, group in enumerate(encoding.groups, 1)}
        self._shared: Any = target_codec(encoding.targets[0])
        self._codecs: dict[int, Any] = {}

    def number_of(self, codes: Sequence[int]) -> int:
        return self._numbers.get(tuple(codes), ALL_ROWS)

    def split(self, inputs: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray, list[np.ndarray]]]:
        """Yield each network's number, its rows and their inputs. The last of `inputs` has the codes of the keys."""
        *features, keys = inputs
        numbers = np.empty(len(keys), np.int64)
        for codes, rows in rows_by_group([*keys.T]):
            numbers[rows] = self.number_of(codes)
        for (number,), rows in rows_by_group([numbers]):
            yield number, rows, [each[rows] for each in features]

    def shared_output(self, number: int, output: np.ndarray) -> np.ndarray:
        """Convert a group's output. It is float64, since one group's whole range may be a float32 step of another."""
        if (own := self._own_codec(number)) is None:
            return output if self._shared.scales is None else output.astype(np.float64)
        return np.asarray((own.values(output) - self._shared.means) / self._shared.scales)

    def own_truths(self, number: int, truths: np.ndarray) -> np.ndarray:
        if self._shared.scales is None:
            return truths
        own = self._own_codec(number) or self._shared
        return np.asarray(own.truths(truths * self._shared.scales + self._shared.means))

    def loss_ratio(self, number: int, recipe: Recipe) -> float:
        own = self._own_codec(number) or self._shared
        return loss_factor(recipe.loss, own.scales) / loss_factor(recipe.loss, self._shared.scales)

    def _own_codec(self, number: int) -> Any:
        if number not in self._codecs:
            target = self._groups[number - 1].target if number != ALL_ROWS else None
            self._codecs[number] = target and target_codec(target)
        return self._codecs[number]


class GroupedNetwork:
    """This scores each row with its group's network, which `network_of` gives and may reuse for the next group."""

    def __init__(self, dispatcher: Dispatcher, network_of: Callable[[int], ScoredNetwork]) -> None:
        self._dispatcher, self._network_of = dispatcher, network_of
        first = network_of(ALL_ROWS)
        self.targets, self.activations = first.targets, first.activations
        self.units, self.example_units = first.units, first.example_units

    def score(self, recipe: Recipe, inputs: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> list[np.ndarray]:
        dispatcher, places, losses, outputs = self._dispatcher, [], [], []
        for number, rows, own_inputs in dispatcher.split(inputs):
            own_truths = dispatcher.own_truths(number, truths[0][rows])
            loss, output = self._network_of(number).score(recipe, own_inputs, [own_truths])
            places.append(rows)
            losses.append(loss.astype(np.float64) * dispatcher.loss_ratio(number, recipe))
            outputs.append(dispatcher.shared_output(number, output))
        return [in_row_order(places, losses), in_row_order(places, outputs)]


def in_row_order(places: Sequence[np.ndarray], pieces: Sequence[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(pieces)
    ordered = np.empty_like(joined)
    ordered[np.concatenate(places)] = joined
    return ordered
