"""The passes over the groups of group_by. A worker trains a whole batch of them in one request."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pgkeras.engine.driver import progress
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Driver, Run
from pgkeras.engine.driver.epochs import ordinary_run
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.stopping import FixedEpochs
from pgkeras.engine.driver.streaming import stream, waves
from pgkeras.engine.packing.groups import Codes
from pgkeras.engine.packing.pack import GAP, SECOND_DEAL, TRAINING, VALIDATION, Packed
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.groups import (
    BeginGathering,
    BeginMeasuringGroups,
    Gathered,
    GroupPlan,
    MeasuredGroup,
    MeasuredGroups,
    Split,
    TrainedGroups,
    TrainGroups,
)
from pgkeras.spec.messages.training import Definition

_SPLITS: dict[Split, int] = {"training": TRAINING, "validation": VALIDATION, "gap": GAP}


def measured_groups(
    cluster: Cluster, packed: Packed, encoding: Encoding, split: int
) -> defaultdict[Codes, list[MeasuredGroup]]:
    """Return what each shard of a split has of each group."""
    found = defaultdict(list)
    for shards in waves(cluster, packed.shards_of(split)):
        cluster.ask(list(shards), BeginMeasuringGroups(encoding))
        results = stream(cluster, packed, shards, MeasuredGroups, split)
        for group in (group for place in shards for group in results[place].groups):
            found[tuple(group.codes)].append(group)
    return found


@dataclass(frozen=True)
class GroupWork:
    definition: Definition
    batches: Sequence[list[GroupPlan]]
    weights: bytes
    """These are the payload of TrainGroups."""
    buffer_rows: int
    threads: int


class GroupRun(Run):
    """A run whose step trains one wave of batches, and whose `epochs` count the batches.

    Its one learner's state has two parts for each finished batch, so a checkpoint keeps them as it keeps any weights.
    """

    def __init__(self, driver: Driver, of_all_rows: Learner, work: GroupWork) -> None:
        assert of_all_rows.kept is not None
        self._work, self._epoch = work, of_all_rows.kept
        learner = Learner(of_all_rows.architecture, of_all_rows.recipe)
        super().__init__(driver, [learner], ordinary_run(driver, learner, FixedEpochs(len(work.batches))).strategy)

    @property
    def status(self) -> str:
        done, everyone = (sum(map(len, each)) for each in (self._work.batches[: self.epochs], self._work.batches))
        return progress.group_status(self.driver.cluster.session, done, everyone)

    @property
    def results(self) -> list[TrainedGroups]:
        parts = self.learners[0].state.weights
        return [codec.from_frame(TrainedGroups, json.loads(text), each) for text, each in zip(parts[::2], parts[1::2])]

    def begin(self) -> None:
        pass

    def step(self) -> None:
        driver, work, (learner,), started = self.driver, self._work, self.learners, time.monotonic()
        cluster, packed = driver.cluster, driver.packed
        with cluster.widened(len(work.batches), work.threads):
            wave = next(waves(cluster, range(self.epochs, len(work.batches))))
            for name, split in _SPLITS.items():
                if shards := {
                    place: each for place, each in wave.items() if (SECOND_DEAL + split, each) in packed.rows
                }:
                    cluster.ask(list(shards), BeginGathering(work.definition.encoding, name))
                    stream(cluster, packed, shards, Gathered, SECOND_DEAL + split)
            replies = cluster.ask_each(
                {
                    place: TrainGroups(work.definition, work.buffer_rows, work.batches[batch], work.weights)
                    for place, batch in wave.items()
                }
            )
        driver.forget_workers()
        parts = [part for each in replies.values() for part in (codec.to_text(each).encode(), bytes(each.payload))]
        learner.state = State([*learner.state.weights, *parts])
        learner.kept = replace(self._epoch, seconds=time.monotonic() - started)
        learner.history = [learner.kept]
        self.epochs += len(wave)
        self.is_over = self.epochs == len(work.batches)
        progress.publish(cluster.session, self.status)
