"""How the states that the shards reach become one, and where the next round starts.

Rounds use Nesterov's momentum: shards start from the last mean, moved further along the way that it came. Only trained
weights move, and a learner is still evaluated and stored at the mean itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner, State
from pgkeras.engine.driver.transfer import Transfer, part_offsets
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.messages.passes import Trained
from pgkeras.spec.messages.training import AddToMean, LookAhead, Section, TakeMean


class Averaging(Protocol):
    def fold(
        self, transfer: Transfer, learner: Learner, wave: Mapping[Place, Trained], earlier: Sequence[Trained]
    ) -> None:
        """Take in the states that a wave has left in its workers, in shard order, before the next overwrites them."""

    def conclude(self, transfer: Transfer, learner: Learner, results: Sequence[Trained]) -> State:
        """Return the learner's next state. The learner still has the state that the shards started from."""


class RowWeightedMean:
    """The mean of the shards' weights and optimizer slots. A running mean keeps memory from growing with the shards."""

    def fold(
        self, transfer: Transfer, learner: Learner, wave: Mapping[Place, Trained], earlier: Sequence[Trained]
    ) -> None:
        rows_so_far = sum(result.rows for result in earlier)
        shares = {}
        for place, result in wave.items():
            rows_so_far += result.rows
            shares[place] = result.rows / rows_so_far

        for section in SECTIONS:
            for place, offset, part in transfer.fetch(dict.fromkeys(wave, learner), section):
                transfer.cluster.ask_here(AddToMean(f"{section} {offset}", shares[place], part))

    def conclude(self, transfer: Transfer, learner: Learner, results: Sequence[Trained]) -> State:
        rows = sum(result.rows for result in results)
        state = State(iterations=round(sum(result.rows * result.iterations for result in results) / rows))
        for section in SECTIONS:
            for offset in part_offsets(learner, section):
                mean = transfer.cluster.ask_here(TakeMean(f"{section} {offset}"))
                state.parts(section).append(bytes(mean.payload))
        return state


def trained_weights(learner: Learner) -> list[bytes]:
    """Return the learner's trainable weights, as one piece for each part of the state that has any."""
    return [
        b"".join(memoryview(learner.state.parts(section)[number])[span] for span in spans)
        for section, number, spans in _spans_by_part(learner)
    ]


def looking_ahead(cluster: Cluster, learner: Learner, mean: list[bytes]) -> State:
    """Return the state for the shards to start from. `mean` is the learner's `trained_weights`."""
    state = learner.state
    if not mean or list(map(len, mean)) != list(map(len, state.previous_mean)):
        return state
    ahead = replace(state, weights=list(state.weights), optimizer=list(state.optimizer), previous_mean=[])
    for (section, number, spans), now, before in zip(_spans_by_part(learner), mean, state.previous_mean):
        moved = memoryview(cluster.ask_here(LookAhead(learner.round_plan.momentum, now + before)).payload)
        part = bytearray(state.parts(section)[number])
        for span in spans:
            size = span.stop - span.start
            part[span], moved = moved[:size], moved[size:]
        ahead.parts(section)[number] = bytes(part)
    return ahead


def _spans_by_part(learner: Learner) -> Iterator[tuple[Section, int, list[slice]]]:
    for section in SECTIONS:
        for number, part in enumerate(learner.state.parts(section)):
            offset = number * PART_BYTES
            spans = [
                slice(max(0, span.start - offset), min(len(part), span.stop - offset))
                for span in learner.trained_spans
                if span.section == section and span.start < offset + len(part) and span.stop > offset
            ]
            if spans:
                yield section, number, spans
