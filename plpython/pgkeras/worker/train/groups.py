"""Training a batch of groups, each from start to end, with the passes and the stopping rule of any fit."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgkeras.columns.worker.codecs import target_codec
from pgkeras.errors import OUT_OF_RANGE, PgKerasError
from pgkeras.protocol import MAX_KEPT_BYTES, Payload
from pgkeras.spec.groups import Group
from pgkeras.spec.messages.groups import GroupPlan, GroupSchedule, TrainedGroup, TrainedGroups, TrainGroups
from pgkeras.spec.messages.passes import Scores, Totals
from pgkeras.spec.seeds import pass_seed
from pgkeras.spec.stopping import best_position, epochs_without_gain, with_gap_penalty
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.data.groups import Records, as_buffers
from pgkeras.worker.metrics.scoring import ScoringPass
from pgkeras.worker.metrics.summary import summarise
from pgkeras.worker.metrics.tally import ScoredNetwork
from pgkeras.worker.model.grouped import Dispatcher, GroupedNetwork
from pgkeras.worker.train.adjusting import Adjuster
from pgkeras.worker.train.job import Job

_KEY = -1
"""This names the groups' definition in the job. The driver's learners count from 0."""
_SCORED_SPLITS = ("training", "validation")
_MOST_ERRORS = 200
_MOST_ADJUSTING_ROWS = 256

_Buffers = Mapping[str, Sequence[bytes]]
"""These are one group's buffers, by split."""
_Pieces = dict[str, list[np.ndarray]]
"""These are one group's records, by split."""


class _Point(NamedTuple):
    """A group's network after some periods."""

    periods: int
    state: Payload
    iterations: int | None


def train_groups(job: Job, request: TrainGroups, gathered: dict[str, Records]) -> TrainedGroups:
    size = len(request.payload) // 3
    of_all_rows, start, untrained = (request.payload[place * size : (place + 1) * size] for place in range(3))
    perturbed = _perturbed(start, untrained)
    adjuster = Adjuster(job, request.definition, of_all_rows, start)
    groups, buffers, best_weights, final_weights = [], [], [of_all_rows], []
    for plan in request.plans:
        records = {split: of_split.pop(tuple(plan.group.codes), []) for split, of_split in gathered.items()}
        if plan.schedule and plan.schedule.own_validation_share:
            records = _split_again(records, plan.schedule.own_validation_share)
        buffers.append({split: as_buffers(pieces, request.buffer_rows) for split, pieces in records.items() if pieces})
        groups.append(TrainedGroup())
        first, final = _adjusted(adjuster, request, plan, records, groups[-1])
        if plan.schedule:
            rows = sum(len(piece) for pieces in records.values() for piece in pieces)
            fit = _GroupFit(job, request, plan, plan.schedule, buffers[-1], rows)
            best = fit.find_best(first or start, perturbed, groups[-1])
            best_weights.append(best.state[:size])
            final_weights.append(fit.finish(best if best.periods else best._replace(state=final or start), groups[-1]))
        elif plan.adjustment:
            best_weights.append(first or start)
            final_weights.append(final or bytes(start))

    scorer = _Scorer(job, request, best_weights)
    for plan, group, own in zip(request.plans, groups, buffers, strict=True):
        group.totals = {split: scorer.totals(own[split]) for split in _SCORED_SPLITS if split in own}
        group.scores = {split: summarise(request.definition.recipe, [each]) for split, each in group.totals.items()}
        for split, scores in group.scores.items():
            # On the scale of all the rows, a very fine group looks constant, and so has no R².
            if not math.isfinite(scores.outputs[0].get("r2", 0)) and plan.group.target:
                scores.outputs[0]["r2"] = scorer.r2(plan.group, own[split])
        if plan.schedule and "validation" in own:
            group.errors = scorer.errors(own["validation"][0])
    return TrainedGroups(groups, b"".join(final_weights))


def _split_again(records: _Pieces, share: float) -> _Pieces:
    """Hold out a share of all a group's records. They are in the order of their hashes, so the choice is random."""
    joined = np.concatenate([piece for pieces in records.values() for piece in pieces])
    is_held_out = np.arange(len(joined)) % round(1 / share) == 0
    return {"training": [joined[~is_held_out]], "validation": [joined[is_held_out]]}


def _adjusted(
    adjuster: Adjuster, request: TrainGroups, plan: GroupPlan, records: _Pieces, result: TrainedGroup
) -> tuple[bytes | None, bytes | None]:
    """Return the weights that the group's training rows give, which are scored, and then those that are stored."""
    how, encoding = plan.adjustment, request.definition.encoding
    if how is None:
        return None, None
    target = plan.group.target or encoding.targets[0]
    decoder = Decoder(replace(encoding, targets=[target]), "records")

    def adjusted_to(pieces: list[np.ndarray]) -> bytes | None:
        if not pieces:
            return None
        examples = decoder.decode(as_buffers(pieces, _MOST_ADJUSTING_ROWS)[0])
        weights = adjuster.weights(examples, target_codec(target), how.trust)
        result.errors = adjuster.errors(weights, examples, target.interval_scale)
        return weights

    first = adjusted_to(records.get("training", []))
    everything = [piece for pieces in records.values() for piece in pieces]
    return first, adjusted_to(everything) if how.ends_on_all_rows else first


def _perturbed(start: Payload, untrained: Payload) -> bytes:
    """Move the start halfway back to the untrained weights, a step that is known as shrink and perturb.

    Training on all the groups has zeroed the weights of whatever they do not share, and those would learn slowly.
    """
    return bytes(((np.frombuffer(start, np.float32) + np.frombuffer(untrained, np.float32)) / 2).tobytes())


class _GroupFit:
    def __init__(
        self, job: Job, request: TrainGroups, plan: GroupPlan, schedule: GroupSchedule, buffers: _Buffers, rows: int
    ) -> None:
        self._job, self._schedule, self._buffers, self._seed = job, schedule, buffers, plan.seed
        self._recipe, encoding = request.definition.recipe, request.definition.encoding
        self._keeps = rows * sum(part.row_bytes for part in encoding.parts) <= MAX_KEPT_BYTES // 2
        self._is_regression = plan.group.target is not None
        job.use_encoding(replace(encoding, targets=[plan.group.target or encoding.targets[0]]), "records")
        recipe = replace(self._recipe, optimizer=schedule.optimizer or self._recipe.optimizer)
        job.definitions[_KEY] = replace(request.definition, recipe=recipe)
        job.select(job.definitions[_KEY])

    def find_best(self, start: Payload, perturbed: Payload, result: TrainedGroup) -> _Point:
        """Train until the rule stops. The start competes too, so a group keeps it unless its own rows improve on it."""
        job, schedule = self._job, self._schedule
        job.write_state(start)
        best, iterations = _Point(0, start, None), None
        # The validation rows may all have labels that training never saw.
        validates = "validation" in self._buffers and math.isfinite(first := self._scores(["validation"]).loss)
        losses = [first if validates else self._scores(["training"]).loss]
        penalty = schedule.gap_penalty * validates
        ranked = [with_gap_penalty(first, self._scores(["training"]).loss, penalty) if penalty else losses[0]]
        if schedule.patience is not None:  # A fixed number of epochs may be too few to recover from that.
            job.write_state(perturbed)
        for period in range(1, schedule.most_periods + 1):
            iterations, totals = self._train(["training"], period, iterations, schedule.epochs_in_period)
            losses.append((self._scores(["validation"]) if validates else summarise(self._recipe, [totals])).loss)
            trained = summarise(self._recipe, [totals]).loss if penalty else losses[-1]
            ranked.append(with_gap_penalty(losses[-1], trained, penalty))
            if schedule.patience is None or best_position(ranked, schedule.tolerance) == period:
                best = _Point(period, job.read_state().view(np.uint8).data, iterations)
            if schedule.patience and epochs_without_gain(losses[1:], schedule.least_gain) >= schedule.patience:
                break
        result.epochs = (len(losses) - 1) * schedule.epochs_in_period
        result.best_epoch = best.periods * schedule.epochs_in_period
        return best

    def finish(self, best: _Point, result: TrainedGroup) -> bytes:
        """Go on from the best period on all the group's rows, if the schedule says so. Return the weights."""
        schedule = self._schedule
        splits = [*self._buffers] if schedule.final_share else ["training"]
        periods = max(schedule.least_final_periods, schedule.final_share * best.periods) if splits[1:] else 0
        if periods:
            epochs = math.ceil(periods * schedule.epochs_in_period)
            self._train(splits, best.periods + 1, best.iterations, epochs, best.state)
        else:
            self._job.write_state(best.state)
        weights = self._job.section("weights").read(0)
        if not np.isfinite(weights).all():
            message, detail = "the loss of a group became NaN or infinite", "No model was stored."
            raise PgKerasError(OUT_OF_RANGE, message, detail, "Try a lower learning rate.")
        result.means = self._scores(splits).means if self._is_regression else []
        return weights.tobytes()

    def _train(
        self, splits: Sequence[str], period: int, iterations: int | None, epochs: int, state: Payload = b""
    ) -> tuple[int, Totals]:
        """Train for some epochs in one pass, so that a small group's epochs share one compiled call."""
        training = self._job.training_pass(_KEY, pass_seed(self._seed, period, 0, 0), iterations)
        if state:
            self._job.write_state(state)
        for buffer, name in self._named(splits) * epochs:
            training.feed(buffer, name)
        trained = training.finish()
        return trained.iterations, trained.totals

    def _scores(self, splits: Sequence[str]) -> Scores:
        scoring = self._job.scoring_pass(_KEY)
        for buffer, name in self._named(splits):
            scoring.feed(buffer, name)
        return summarise(self._recipe, [scoring.finish().totals])

    def _named(self, splits: Sequence[str]) -> list[tuple[bytes, str | None]]:
        return [
            (buffer, f"{split} {n}" if self._keeps else None)
            for split in splits
            for n, buffer in enumerate(self._buffers[split])
        ]


class _Scorer:
    """This scores rows as the stored model would, so that the totals of different groups add up."""

    def __init__(self, job: Job, request: TrainGroups, weights: Sequence[Payload]) -> None:
        definition = request.definition
        self._job, self._weights, self._recipe = job, weights, definition.recipe
        self._compiled = job.select(definition)
        self._network_of = functools.lru_cache(maxsize=1)(self._loaded)
        groups = [plan.group for plan in request.plans if plan.schedule or plan.adjustment]
        encoding = replace(definition.encoding, groups=groups)
        self._decoder = Decoder(encoding, "records")
        self._scale = encoding.targets[0].interval_scale
        self._dispatcher = Dispatcher(encoding)
        self._network = GroupedNetwork(self._dispatcher, self._network_of) if groups else self._network_of(0)

    def totals(self, buffers: Sequence[bytes]) -> Totals:
        return self._totals(self._network, self._decoder, buffers)

    def r2(self, group: Group, buffers: Sequence[bytes]) -> float:
        """Return a group's R², computed on its own scale."""
        assert group.target is not None
        decoder = Decoder(replace(self._decoder.encoding, targets=[group.target], groups=[]), "records")
        network = self._network_of(self._dispatcher.number_of(group.codes))
        return summarise(self._recipe, [self._totals(network, decoder, buffers)]).outputs[0]["r2"]

    def errors(self, buffer: bytes) -> list[float]:
        if self._scale is None:
            return []
        inputs, truths, _ = self._decoder.decode(buffer).taken(slice(_MOST_ERRORS))
        _, outputs = self._network.score(self._recipe, inputs, truths)
        return [*map(float, self._scale * np.abs(truths[0] - outputs)[:, 0])]

    def _totals(self, network: ScoredNetwork, decoder: Decoder, buffers: Sequence[bytes]) -> Totals:
        scoring = ScoringPass(network, self._recipe, decoder, detailed=False)
        for buffer in buffers:
            scoring.feed(buffer, None)
        return scoring.finish().totals

    def _loaded(self, number: int) -> ScoredNetwork:
        self._job.section("weights").write(0, self._weights[number])
        return self._compiled.scorer
