"""A fit with group_by. It trains the model of all the rows as any fit does, and each group from a shared start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from pgkeras import limits
from pgkeras.columns.backend.kinds import Candidate, target_kind_of
from pgkeras.columns.group_key import backend as group_key
from pgkeras.columns.spec import REGRESSION, UNKNOWN
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.epochs import ordinary_run
from pgkeras.engine.driver.groups import GroupRun, GroupWork, measured_groups
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.fitting.trainer import Fitted
from pgkeras.engine.packing.files import rows_with_files
from pgkeras.engine.packing.groups import Batches, Codes, count_groups
from pgkeras.engine.packing.pack import GAP, TRAINING, VALIDATION, Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.groups import Group
from pgkeras.spec.messages.groups import Adjustment, GroupPlan, MeasuredGroup
from pgkeras.spec.messages.passes import Summarise
from pgkeras.spec.messages.profiling import Profiled
from pgkeras.spec.messages.training import Definition
from pgkeras.spec.network import topology
from pgkeras.spec.seeds import derived_seed
from pgkeras.tasks.supervised.backend.groups import planning, shrinking
from pgkeras.tasks.supervised.backend.groups.outcomes import GroupOutcome, calibrated, metrics_of
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.trainer import SupervisedTrainer

_MOST_LISTED = 100
_CLEAR_GAIN = 0.95
"""Groups whose loss is below this share of that of the model of all the rows have learnt something."""


def trainer_for(session: Session, options: Options, relation: Relation) -> SupervisedTrainer:
    return (GroupedTrainer if options.group_by else SupervisedTrainer)(session, options, relation)


class GroupedTrainer(SupervisedTrainer):
    def __init__(self, session: Session, options: Options, relation: Relation) -> None:
        super().__init__(session, options, relation)
        self._outcomes: dict[Codes, GroupOutcome] = {}
        self._runs_for_groups: list[Run] = []
        self._metrics: dict[str, dict[str, float]] = {}
        """These are the metrics of all the groups together, by split, once they are trained."""

    def survey(self, cluster: Cluster, until_packed: ExitStack) -> int:
        shards = super().survey(cluster, until_packed)
        session, source, design = self.session, self._source, self._plan.design
        if self._by and self._by.name in [column.name for column in self.selection.group_keys]:
            message = f'column "{self._by.name}" cannot be in both group_by and validation_by'
            raise PgKerasError(INVALID_PARAMETER, message, "A group that was held out whole would have no model.")
        keys = [
            group_key.KIND.key_for(
                session, Candidate(column, source, design.rows, True, self.selection.choices.get(column.name))
            )
            for column in self.selection.group_keys
        ]
        encoding = replace(design.encoding, features=[*keys, *design.encoding.features])
        rows, count = count_groups(session, encoding, source, limits.MAX_GROUPS)
        _check_groups(encoding, rows, count)
        self._batches = Batches.of(encoding.group_keys, rows, cluster.site_count)
        plan = replace(self._plan, design=replace(design, encoding=encoding))
        self._plan = planning.for_groups(plan, self.options, rows.values())
        self._learner.recipe, self._learner.is_brief = self._plan.design.recipe, self._plan.is_brief
        return shards

    def pack(self, packed: Packed) -> None:
        encoding, buffer_rows = self._plan.design.encoding, self._plan.buffer_rows
        packed.second_deal = self._batches.deal(
            rows_with_files(self.session, encoding, self._source.steady, buffer_rows)
        )
        super().pack(packed)

    def measure(self) -> None:
        super().measure()
        self._initial = self._learner.state
        size, networks = self._learner.sizes["weights"], 1 + len(self._known)
        if size > limits.MAX_GROUP_WEIGHT_BYTES or size * networks > limits.MAX_GROUP_WEIGHT_BYTES_IN_ALL:
            raise PgKerasError(
                LIMIT_EXCEEDED,
                f"{networks} networks of {size} bytes are too large for group_by",
                f"The limits are {limits.MAX_GROUP_WEIGHT_BYTES // 1024**2} MB for each, "
                f"and {limits.MAX_GROUP_WEIGHT_BYTES_IN_ALL // 1024**2} MB in all.",
                "Leave out columns of many values, or fit one model with the key as a feature.",
            )

    def gives_model(self, run: Run) -> bool:
        return not any(run is each for each in self._runs_for_groups)

    def final_encoding(self, encoding: Encoding, found: Profiled) -> Encoding:
        """Warn as for any model, unless the groups have learnt what the model of all the rows could not."""
        split = "validation" if "validation" in self._metrics else "training"
        has_learnt = self._metrics and self._metrics[split]["loss"] < _CLEAR_GAIN * self._outcome.metrics[split]["loss"]
        return super().final_encoding(
            encoding, replace(found, guesses_as_well=found.guesses_as_well and not has_learnt)
        )

    def finish(self) -> Fitted:
        fitted, outcomes = super().finish(), self._outcomes.values()
        model, keys = fitted.model, fitted.model.encoding.group_keys
        groups, errors = calibrated(self._known)
        groups = [replace(group, target=group.target and group.target.as_stored()) for group in groups]
        targets = [target.keeping_outliers() for target in model.encoding.targets]  # A whole group may lie far out.
        model.encoding = replace(model.encoding, targets=targets, groups=groups)
        if model.training.profile and model.training.profile.intervals:
            model.training.profile.intervals.group_errors = errors
        fallbacks = [each.as_fallback(keys) for each in outcomes if each.fallback]
        result = {
            **fitted.result,
            "features": [feature.name for feature in model.encoding.network_features],
            "metrics": self._metrics["training"],
            "validation_metrics": self._metrics.get("validation"),
            "groups": len(outcomes),
            "fallback_groups": len(fallbacks),
            "fallbacks": fallbacks[:_MOST_LISTED],
        }
        rows = [each.table_row(keys) for each in outcomes]
        return replace(fitted, result=result, groups=rows, best_weights=(), can_train_on=False)

    @property
    def _own(self) -> list[GroupOutcome]:
        return [each for each in self._outcomes.values() if not each.fallback]

    @property
    def _known(self) -> list[GroupOutcome]:
        return [each for each in self._outcomes.values() if each.gets_weights]

    def _measure_scales(self) -> None:
        measured = self._measure_groups()
        design, targets = self._plan.design, [each.group.target for each in self._own if each.group.target]
        if design.may_be_skewed and targets and not planning.are_skewed(targets):
            self._plan = replace(self._plan, design=replace(design, may_be_skewed=False))
            if not self._plan.design.awaits_measuring:
                self._driver.start(self._learner, self._plan.threads)
        super()._measure_scales()
        self._plan_adjustments(measured)
        design = self._plan.design
        for each in self._known:
            if target := each.group.target:
                output = topology.outputs(design.network)[0]
                each.group.target = target_kind_of(target).in_reach(target, output, design.recipe.loss)
        with self._cluster.widened(len(self._batches.groups), self._plan.threads):
            self._cluster.prepare(self._plan.threads, self._definition())  # The other workers compile meanwhile.

    def _measure_groups(self) -> dict[Codes, list[MeasuredGroup]]:
        """Decide which groups train a network, and find the scale of each one's target. Return what was measured."""
        cluster, packed, encoding = self._cluster, self._driver.packed, self._plan.design.encoding
        (target,) = encoding.targets
        training = measured_groups(cluster, packed, encoding, TRAINING)
        # An outlier among a group's validation rows would decide a regression's loss, so those are measured too.
        uses_all = self._validation is None and (target.TASK == REGRESSION or self._plan.final_epochs)
        held_out = [measured_groups(cluster, packed, encoding, split) for split in (VALIDATION, GAP) if uses_all]
        usual_share, measured = packed.total(TRAINING) / sum(self._batches.rows.values()), {}
        with self.session.settings(client_min_messages="warning"):
            for codes, rows in self._batches.rows.items():
                own = measured[codes] = [*training[codes], *(each for split in held_out for each in split[codes])]
                reason = planning.fallback_reason(target, rows, training[codes])
                outcome = self._outcomes[codes] = GroupOutcome(Group([*codes]), rows, _rows(training[codes]), reason)
                # A group that began lately may have most of its rows among those that validation_by holds out.
                is_held_out = reason or outcome.training_rows < usual_share * _rows(own) / 2
                if is_held_out and self._plan.final_epochs:
                    outcome.fallback, outcome.splits_again = planning.fallback_reason(target, rows, own), True
                    outcome.training_rows = int(_rows(own) * (1 - planning.OWN_VALIDATION_SHARE))
                if reports := [each.report for each in own if each.report]:
                    unmeasured = target.keeping_outliers() if outcome.fallback else target
                    outcome.group.target = target_kind_of(target).of_group(self.session, unmeasured, reports)
        reasons = [each.fallback for each in self._outcomes.values() if each.fallback]
        counted = ", ".join(f"{reasons.count(reason)} with {reason}" for reason in sorted({*reasons}))
        if not self._own:
            raise PgKerasError(
                INVALID_PARAMETER,
                "no group of group_by can get a model of its own",
                f"There are {counted}. A group needs {planning.LEAST_ROWS} rows, and two classes if it has any.",
                "Group by fewer or coarser columns, or leave out group_by, which makes the key a feature.",
            )
        others = f"; a model of all the rows is adjusted to {counted}" if reasons else ""
        self.session.notice(f"a model for each of {plural(len(self._own), 'group')}{others}")
        return {codes: own for codes, own in measured.items() if own}

    def _plan_adjustments(self, measured: dict[Codes, list[MeasuredGroup]]) -> None:
        """Decide how far the rows of each group that falls back, or is a small classifier, are believed."""
        (shared,) = self._plan.design.encoding.targets
        outcomes, rows = [self._outcomes[codes] for codes in measured], [*map(_rows, measured.values())]
        peers = [*map(sorted, zip(*(each.group.target.moments for each in self._own if each.group.target)))]
        for each, count in zip(outcomes, rows):
            if each.fallback and each.group.target:  # So few rows say nothing of outliers, a floor or a ceiling.
                moments = shrinking.with_shrunken_scales(each.group.target.moments, count, peers)
                each.group.target, each.deviation = shared.keeping_outliers().with_moments(moments), moments[0][1]
        if peers:
            trusts = shrinking.trust_in_means(
                [each.group.target.moments for each in outcomes if each.group.target], rows
            )
        else:
            trusts = shrinking.trust_in_rates([*map(_class_counts, measured.values())], rows)
        is_for_mean = not peers or self._predicts_mean(self._learner)
        for each, trust in zip(outcomes, trusts):
            if each.fallback or planning.is_guarded(self._plan, self.options, each.training_rows):
                each.adjustment = Adjustment(trust if is_for_mean else None, bool(self._plan.final_epochs))

    def _first_runs(self) -> Generator[Run, None, tuple[Learner, list[Learner]]]:
        """Train the groups now, while no network has seen the validation rows."""
        learner, chosen = yield from super()._first_runs()
        start = yield from self._shared_start(learner)
        batches = [[self._plan_of(self._outcomes[codes]) for codes in batch] for batch in self._batches.groups]
        weights = b"".join([*learner.state.weights, *start.weights, *self._initial.weights])
        work = GroupWork(self._definition(), batches, weights, self._plan.buffer_rows, self._plan.threads)
        run = GroupRun(self._driver, learner, work)
        self._runs_for_groups.append(run)
        yield run
        self._take_results(run, learner)
        return learner, chosen

    def _shared_start(self, of_all_rows: Learner) -> Generator[Run, None, State]:
        """Return the state that every group starts from.

        A regression's groups may differ so much in level and scale that the model of all the rows has learnt little
        else. So it trains on, on targets that are standardised within each group.
        """
        driver, encoding = self._driver, self._plan.design.encoding
        if not any(each.group.target for each in self._own):
            return of_all_rows.state
        targets = [target.keeping_outliers() for target in encoding.targets]
        driver.use_encoding(replace(encoding, targets=targets, groups=[each.group for each in self._own]))
        state = State(of_all_rows.state.weights)
        learner = Learner(of_all_rows.architecture, of_all_rows.recipe, state, is_brief=of_all_rows.is_brief)
        run = ordinary_run(driver, learner, self._plan.stopping)
        run = replace(run, strategy=replace(run.strategy, report=lambda learners, last: None), stage="shared start")
        self._runs_for_groups.append(run)
        yield run
        driver.use_encoding(encoding)
        return learner.state

    def _plan_of(self, outcome: GroupOutcome) -> GroupPlan:
        seed = derived_seed(self._plan.seed, outcome.key_json(self._batches.keys))
        if outcome.fallback:
            return GroupPlan(outcome.group, seed, None, outcome.adjustment)
        schedule = planning.schedule_for(self._plan, self.options, outcome.training_rows, outcome.splits_again)
        return GroupPlan(outcome.group, seed, schedule, outcome.adjustment)

    def _definition(self) -> Definition:
        """Define the groups' network. It trains without shards, so with one shard it shares the fit's compiled step."""
        design, learner = self._plan.design, self._learner
        batch_size = min(learner.recipe.batch_size, design.rows)
        targets = [target.keeping_outliers() for target in design.encoding.targets]
        encoding = replace(design.encoding, targets=targets)
        return Definition(learner.architecture, learner.recipe, encoding, self._plan.seed, batch_size, learner.is_brief)

    def _take_results(self, run: GroupRun, learner: Learner) -> None:
        results, size, output = run.results, learner.sizes["weights"], topology.outputs(learner.architecture)[0]
        for batch, result in zip(self._batches.groups, results):
            start = 0
            for codes, trained in zip(batch, result.groups):
                outcome = self._outcomes[codes]
                outcome.trained = trained
                if outcome.gets_weights:
                    outcome.weights, start = bytes(result.payload[start : start + size]), start + size
                if (target := outcome.group.target) and trained.means and self._adds_up(learner):
                    outcome.group.target = target_kind_of(target).adding_up(target, trained.means, output)
        for split in ("training", "validation"):
            if totals := [
                each.trained.totals[split] for each in self._outcomes.values() if split in each.trained.totals
            ]:
                scores = self._cluster.ask_here(Summarise(learner.recipe, totals), functions_of=learner.recipe)
                self._metrics[split] = metrics_of(scores)
        losses = ", ".join(f"{split} loss {metrics['loss']:.4g}" for split, metrics in self._metrics.items())
        self.session.notice(f"trained {plural(len(self._own), 'group')}; with each row's own group's model: {losses}")

    def _retrains_on_all_rows(self) -> bool:
        """Never measure the features again, since the groups' weights depend on their encoding."""
        return False


def _rows(measured: Sequence[MeasuredGroup]) -> int:
    return sum(each.rows for each in measured)


def _class_counts(measured: Sequence[MeasuredGroup]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for label, rows in (pair for each in measured for pair in each.classes):
        counts[label] += rows
    return counts


def _check_groups(encoding: Encoding, rows: dict[Codes, int], count: int) -> None:
    if count > limits.MAX_GROUPS:
        raise group_key.too_many_groups(count)
    for key, codes in zip(encoding.group_keys, zip(*rows)):
        if UNKNOWN in codes:
            raise group_key.unusable_key(key.name)
    if (largest := max(rows.values())) * record_bytes(encoding) > limits.MAX_GROUP_BYTES:
        raise PgKerasError(
            LIMIT_EXCEEDED,
            f"a group of {largest} rows is too large for group_by",
            f"One worker holds a group's rows, up to {limits.MAX_GROUP_BYTES // 1024**3} GB.",
            "Fit such a group by itself, with a WHERE clause in the source.",
        )
