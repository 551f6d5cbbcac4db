"""Training and scoring networks on packed shards. Between passes, the driver holds each network's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.passes import Keeper, derived_seed, free_place, rounds, stream
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.passes import BeginScoring, BeginTraining, Scored, Scores, Summarise, Totals, Trained
from pgkeras.spec.messages.training import (
    AddToMean,
    Define,
    Definition,
    GetPart,
    Initialise,
    PutPart,
    Section,
    TakeMean,
    UseEncoding,
)
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

_SMALL_NETWORK_WEIGHTS = 1_000_000


@dataclass(eq=False)
class State:
    """Flat float32 in parts. No optimizer parts means a new optimizer."""

    weights: list[bytes] = field(default_factory=list)
    optimizer: list[bytes] = field(default_factory=list)
    iterations: int = 0


@dataclass(eq=False)
class Learner:
    """One network in training. Without weights in its state, it starts from the seed."""

    architecture: Architecture
    recipe: Recipe
    state: State = field(default_factory=State)
    epochs: int = 0
    keras_json: str = ""
    """The built network's to_json()."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes of `weights` and of `optimizer`."""


def threads_for(cluster: Cluster, architectures: Sequence[Architecture], parallel_work: int) -> int:
    """More threads slow a small dense network down."""
    small = all(
        topology.is_dense(each) and topology.dense_weight_estimate(each) < _SMALL_NETWORK_WEIGHTS
        for each in architectures
    )
    return 1 if small else cluster.default_threads(parallel_work)


class Trainer:
    """`layout` is `records`, or `madlib`: each input's scaled float32, then each target's int16."""

    def __init__(
        self, cluster: Cluster, encoding: Encoding, seed: int, most_rows: int, layout: str = "records"
    ) -> None:
        self._most_rows = most_rows
        self.cluster = cluster
        self.encoding = encoding
        self._seed = seed
        self._layout = layout
        self._keeper = Keeper(record_bytes(encoding))
        self._keys: dict[Learner, int] = {}
        self._holding: dict[tuple[Place, str], State] = {}

    def start(self, first: Learner, threads: int, shards: int, models: int = 1) -> None:
        """Have the workers compile the first network while the caller packs. Does not wait."""
        self.cluster.open(shards, models, threads)
        self.cluster.prepare(threads, self._definition(first))

    def share_encoding(self) -> None:
        """Needed before the first pass, and after any change to the encoding."""
        self._keeper = Keeper(record_bytes(self.encoding))
        self.cluster.ask(self.cluster.places, UseEncoding(self.encoding, self._layout))

    def enrol(self, learner: Learner) -> None:
        """Build the network, refuse it if it cannot train, and draw its first weights if it has none."""
        key = self._keys[learner] = len(self._keys)
        self.cluster.ask(self.cluster.places, Define(key, self._definition(learner)))
        place, state = self.cluster.places[0], learner.state
        built = self.cluster.ask([place], Initialise(key, sum(map(len, state.weights)) or None))[place]
        learner.keras_json = built.keras_json
        learner.sizes = {"weights": built.weight_bytes, "optimizer": built.optimizer_bytes}
        self._forget(place)
        if sum(map(len, state.optimizer)) != learner.sizes["optimizer"]:
            state.optimizer = []
        if not state.weights:
            self._take(place, learner, state, ["weights"])

    def train_epoch(self, learner: Learner, packed: Packed) -> Scores:
        """Every shard trains from the same state, and the results are averaged by row count, in shard order."""
        shards = packed.shards_of(TRAINING)
        if len(shards) == 1:
            return self.train_in_turn([learner], packed)[0]
        totals: list[Trained] = []
        for places in rounds(self.cluster, shards):
            results = self._pass(
                "train", {place: (learner, shard) for place, shard in places.items()}, packed, TRAINING
            )
            self._blend(
                learner,
                {place: results[place].rows for place in places},
                sum(each.rows for each in totals),
            )
            totals.extend(results[place] for place in places)
        steps = sum(each.rows * each.iterations for each in totals) / sum(each.rows for each in totals)
        learner.state = State(iterations=round(steps))
        for section, number in _parts(learner):
            frame = self.cluster.ask_here(TakeMean(f"{section}{number}"))
            getattr(learner.state, section).append(bytes(frame.payload))
        learner.epochs += 1
        return self._summary(learner, totals)

    def train_in_turn(self, learners: Sequence[Learner], packed: Packed) -> list[Scores]:
        """An epoch for each learner, which hops from shard to shard. Each starts on another, so all train at once."""
        shards = packed.shards_of(TRAINING)
        routes = {
            each: [shards[(self._keys[each] + hop) % len(shards)] for hop in range(len(shards))] for each in learners
        }
        totals: dict[Learner, list[Trained]] = {each: [] for each in learners}
        while any(routes.values()):
            work: dict[Place, tuple[Learner, int]] = {}
            for learner in sorted(learners, key=lambda each: -len(routes[each])):
                # One statement has one buffer order, which follows the epoch.
                in_step = all(_order(other) == _order(learner) for other, _ in work.values())
                if routes[learner] and in_step and (place := free_place(self.cluster, routes[learner][0], work)):
                    work[place] = (learner, routes[learner].pop(0))
            for place, result in self._pass("train", work, packed, TRAINING).items():
                learner = work[place][0]
                learner.state = State(iterations=result.iterations)
                self._take(place, learner, learner.state, ["weights", "optimizer"])
                totals[learner].append(result)
        for learner in learners:
            learner.epochs += 1
        return [self._summary(learner, totals[learner]) for learner in learners]

    def score(self, learners: Sequence[Learner], packed: Packed, split: int, sample: bool = False) -> list[Scores]:
        """Evaluate each learner on a split; with `sample`, on the first buffer of each shard."""
        waiting = [(learner, shard) for learner in learners for shard in packed.shards_of(split)]
        totals: dict[tuple[Learner, int], Scored] = {}
        while waiting:
            work: dict[Place, tuple[Learner, int]] = {}
            for item in list(waiting):
                if place := free_place(self.cluster, item[1], work):
                    work[place] = item
                    waiting.remove(item)
            totals.update(
                {work[place]: result for place, result in self._pass("score", work, packed, split, sample).items()}
            )
        shards = packed.shards_of(split)
        return [self._summary(each, [totals[each, s] for s in shards if (each, s) in totals]) for each in learners]

    def _definition(self, learner: Learner) -> Definition:
        batch_size = min(learner.recipe.batch_size, self._most_rows)
        return Definition(learner.architecture, learner.recipe, self.encoding, self._seed, batch_size)

    def _pass(
        self, kind: str, work: Mapping[Place, tuple[Learner, int]], packed: Packed, split: int, sample: bool = False
    ) -> dict[Place, Any]:
        self.cluster.ask_each({place: self._beginning(kind, *item) for place, item in work.items()})
        learners = list(dict.fromkeys(learner for learner, _ in work.values()))
        for learner in learners:
            places = [place for place, (each, _) in work.items() if each is learner]
            self._give(places, learner.state, ["weights", "optimizer"] if kind == "train" else ["weights"])
        order = _order(learners[0]) if kind == "train" else None
        if kind == "train":
            for place in work:
                self._forget(place)
        shards = {place: shard for place, (_, shard) in work.items()}
        order_seed = None if order is None else derived_seed(self._seed, order)
        return stream(
            self.cluster,
            packed,
            shards,
            Trained if kind == "train" else Scored,
            split,
            order_seed,
            sample,
            self._keeper,
        )

    def _beginning(self, kind: str, learner: Learner, shard: int) -> BeginTraining | BeginScoring:
        # Plain SGD has no state but its step count, which `decay` needs.
        resumes = learner.state.optimizer or not learner.sizes["optimizer"]
        if kind == "score":
            return BeginScoring(self._keys[learner])
        seed = derived_seed(self._seed, learner.epochs, shard)
        return BeginTraining(self._keys[learner], seed, learner.state.iterations if resumes else None)

    def _give(self, places: Sequence[Place], state: State, sections: Sequence[str]) -> None:
        for place in places:  # Another learner's turn may have unloaded this one.
            if self._holding.get((place, "weights")) is not state:
                self._forget(place)
        for section in sections:
            lacking = [place for place in places if self._holding.get((place, section)) is not state]
            for number, part in enumerate(getattr(state, section) if lacking else []):
                self.cluster.ask(lacking, PutPart(cast(Section, section), number * PART_BYTES, part))
            self._holding.update({(place, section): state for place in lacking})

    def _take(self, place: Place, learner: Learner, state: State, sections: Sequence[str]) -> None:
        for section, number in _parts(learner, sections):
            getattr(state, section).append(self._get([place], section, number)[place])
        self._holding.update({(place, section): state for section in sections})

    def _blend(self, learner: Learner, rows: Mapping[Place, int], rows_before: int) -> None:
        """Fold these places' results into the average, holding about one part's worth of them at a time."""
        places = list(rows)
        for section, number in _parts(learner):
            total = rows_before
            at_once = max(1, PART_BYTES // (learner.sizes[section] - number * PART_BYTES))
            for start in range(0, len(places), at_once):
                for place, part in self._get(places[start : start + at_once], section, number).items():
                    total += rows[place]
                    self.cluster.ask_here(AddToMean(f"{section}{number}", rows[place] / total, part))

    def _get(self, places: Sequence[Place], section: str, number: int) -> dict[Place, bytes]:
        frames = self.cluster.ask(places, GetPart(cast(Section, section), number * PART_BYTES))
        return {place: bytes(frames[place].payload) for place in places}

    def _forget(self, place: Place) -> None:
        for section in ("weights", "optimizer"):
            self._holding.pop((place, section), None)

    def _summary(self, learner: Learner, totals: Sequence[Trained | Scored]) -> Scores:
        return summarise(self.cluster, learner.recipe, [each.totals for each in totals])


def summarise(cluster: Cluster, recipe: Recipe, totals: list[Totals]) -> Scores:
    """Totals add up across shards, so a metric that is not a mean still comes out as over the whole table."""
    return cluster.ask_here(Summarise(recipe, totals), functions_of=recipe)


def _order(learner: Learner) -> int | None:
    return learner.epochs if learner.recipe.shuffle else None


def _parts(learner: Learner, sections: Sequence[str] = ("weights", "optimizer")) -> list[tuple[str, int]]:
    return [(section, number) for section in sections for number in range(-(-learner.sizes[section] // PART_BYTES))]
