"""The steps of madlib_fit, from a table to a trained model."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property

from pgkeras.columns.backend.kinds import TargetSurvey, is_named_like_a_key, target_kind_of
from pgkeras.columns.spec import REGRESSION, Feature
from pgkeras.db import catalog, history, store
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.models import Model, StoredModel, Training
from pgkeras.db.names import Destination, Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Driver, Run
from pgkeras.engine.driver.epochs import Outcome, ordinary_run, outcome_of
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.driver.parallelism import likely_shard_count
from pgkeras.engine.driver.profiling import Sample
from pgkeras.engine.driver.stopping import FixedEpochs
from pgkeras.engine.embedding.packed import embed_buffers
from pgkeras.engine.fitting.trainer import Fitted, Snapshot, Trainer
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.engine.survey.source import Source, steady_source
from pgkeras.sources import holding
from pgkeras.spec.calls import plain_name
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Profiled
from pgkeras.spec.network import topology
from pgkeras.tasks.supervised.backend import (
    fine_tuning,
    growth,
    pooling,
    reading,
    sequences,
    splitting,
    trials,
    warm_start,
)
from pgkeras.tasks.supervised.backend.defaults import Stop
from pgkeras.tasks.supervised.backend.design import new_design, survey_target, with_scales
from pgkeras.tasks.supervised.backend.fit_warnings import warn_about_fit
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import make_plan
from pgkeras.tasks.supervised.backend.related import fitting
from pgkeras.tasks.supervised.backend.screening import screened, without_other_files
from pgkeras.tasks.supervised.backend.selection import Selection, select_columns

_EXISTS_HINT = "Pass replace := true to overwrite the model, or warm_start := true to train it further."
_SLOW_TO_PACK_BYTES = 1024**3
_SHIFTED_LOSS = 1.5
_LOSSES_FOR_MEAN = ("mse", "meansquarederror", "poisson", "poissondeviance")


class SupervisedTrainer(Trainer):
    """The steps of a supervised fit. A task that learns from single rows overrides the methods after `finish`."""

    STOP: Stop | None = None
    """This is the task's stopping rule, if it does not follow the number of rows."""

    def __init__(self, session: Session, options: Options, relation: Relation) -> None:
        self._given, plain = options, fitting.prepared(session, options, relation)
        self.session, self.options, self.relation, self._related = session, plain.options, plain.rows, plain.related
        self.use_gpus = bool(options.use_gpus)
        table = options.validation_table
        self._validation = None if table is None else fitting.validation_rows(session, table, self._related)
        self.selection = self.select_columns()
        self._previous: StoredModel | None = None
        self._trials: list[Row] = []
        self._stopped: State | None = None
        """This is the state at the best epoch, if training went on from there on all the rows."""

    def claim(self) -> Destination:
        session, options = self.session, self.options
        replaces, resumes = bool(options.replace), bool(options.warm_start)
        table = store.claim(session, options.model, replaces, ["_summary", "_state"], _EXISTS_HINT, resumes)
        if resumes:
            self._previous = previous = warm_start.previous_model(session, options, self.selection)
            self.selection = warm_start.model_columns(session, previous, self.relation, self.selection)
            self.options = warm_start.with_earlier_split(options, history.stored_arguments(session, previous.table))
        return table

    def survey(self, cluster: Cluster, until_packed: ExitStack) -> int:
        session, options, relation, selection = self.session, self.options, self.relation, self.selection
        previous, threads = self._previous, options.threads or 1
        self._cluster = cluster
        self._by = options.validation_column(catalog.columns(session, relation), relation, selection.target)
        # The workers import Keras while the rows are surveyed.
        cluster.open(likely_shard_count(session, options.shards, relation), threads=threads)
        if self._related and isinstance(relation, Subquery):
            self.relation = until_packed.enter_context(holding.in_table(session, relation))
        if not previous and options.features is None:
            selection = without_other_files(session, self.relation, selection)
        columns = selection.columns if previous else selection.worth_copying(relation)
        columns = [*dict.fromkeys([*columns, *filter(None, [self._by, selection.weights])])]
        source = self.steady_source(columns, until_packed)
        if not previous:
            selection = screened(cluster, options, source, selection)
            columns = [each for each in columns if each.name not in selection.left_out or each == self._by]
        read = until_packed.enter_context(reading.read(session, options, source, selection, columns, previous))
        self._source, self.selection, self._by = read.source, read.selection, read.column(self._by)
        source, selection = read.source, read.selection
        if previous:
            sequences.lengthened(session, source, selection.columns, previous.encoding)
            design = warm_start.resumed_design(session, options, source, previous)
            tuned = fine_tuning.with_trainable(options, design)
            is_tuned, design = tuned is not design, growth.grown_design(session, source, selection, tuned)
            self._plan = make_plan(cluster, options, design, warm_start.previous_seed(session, previous), self.STOP)
            self._plan = warm_start.within_earlier_split(session, previous, options, self._plan)
            self._learner = warm_start.resumed_learner(session, previous, self._plan.design.recipe, self._plan.shards)
            self._learner.architecture = design.network
            if is_tuned:
                self._learner.state = fine_tuning.restarted(cluster, previous, self._learner.state)
        else:
            design = new_design(session, options, source, selection, self.survey_target(source))
            design = replace(design, encoding=read.completed(design.encoding))
            self._plan = make_plan(cluster, options, design, None, self.STOP)
            self._learner = Learner(design.network, self._plan.design.recipe)
        self._learner.is_brief = self._plan.is_brief
        cluster.open(self._plan.shards, threads=threads)
        return self._plan.shards

    def pack(self, packed: Packed) -> None:
        """Pack the rows while the workers compile the network."""
        plan, design = self._plan, self._plan.design
        self._driver = Driver(self._cluster, packed, design.encoding, plan.seed, most_rows=design.rows)
        if not design.awaits_measuring:
            self._driver.start(self._learner, plan.threads)
            if not self._previous and design.rows * record_bytes(design.encoding) > _SLOW_TO_PACK_BYTES:
                self._driver.enrol(self._learner)  # A faulty network should fail before a slow packing.
        self._grouped_by = splitting.pack_source(self._cluster, packed, plan, self._source, self._by, self.options)
        if self._validation:
            splitting.pack_validation_table(packed, plan, self._validation)

    def measure(self) -> None:
        embed_buffers(self._driver.packed, self._plan.design.encoding, self._plan.buffer_rows)
        if self._previous is None:
            self._measure_scales()
        else:
            self._learner.state = self._grown(self._previous, self._learner.state)
        self._driver.enrol(self._learner)
        if self._previous:
            warm_start.note_lost_state(self.session, self._previous, self._learner)

    def runs(self) -> Iterator[Run]:
        driver, options, learner = self._driver, self.options, self._learner
        chosen, start = [learner], learner.state if self._previous else None
        encoding, rows = self._plan.design.encoding, self._plan.design.rows
        self._rows = {"rows": driver.packed.total(TRAINING), "validation_rows": driver.packed.total(VALIDATION)}
        if options.trial_count > 1:
            chosen, self._trials = yield from trials.best_of_trials(driver, options, self._plan, learner)
            learner, self._outcome = pooling.pooled(driver, chosen, rows), outcome_of(chosen[0])
            if len(chosen) > 1:
                self._outcome.metrics = pooling.metrics_by_split(driver, learner)
                loss = self._outcome.metrics["validation"]["loss"]
                self.session.notice(
                    f"the model is the mean of the best {len(chosen)} trials: validation loss {loss:.4g}"
                )
            design = replace(self._plan.design, network=learner.architecture, recipe=learner.recipe)
            self._plan = replace(self._plan, design=design)
        else:
            yield ordinary_run(driver, learner, self._plan.stopping)
            self._outcome = outcome_of(learner)

        retrains = self._retrains_on_all_rows()
        goes_on = not retrains and bool(self._plan.final_epochs and self._rows["validation_rows"])
        if not (retrains or goes_on) and self._make_add_up(learner):
            encoding = self._plan.design.encoding
            if self._rows["validation_rows"]:
                self._outcome.metrics["validation"] = pooling.metrics_on(driver, learner, VALIDATION)
        sample = self._sample
        found = sample.profiled(driver.ready_passes(), learner, encoding)
        self._learns_only_ids = found.guesses_as_well and any(map(self._is_grouping_id, encoding.features))
        if retrains or goes_on:
            self._stopped = learner.state if goes_on else None
            final = yield from (self._continued(chosen) if goes_on else self._retrained(chosen, start))
            learner = pooling.pooled(driver, final, rows)
            self._make_add_up(learner)
            encoding = self._plan.design.encoding
            again = sample.profiled(driver.ready_passes(), learner, encoding, trained_on_all=True)
            # Only the first model has rows that it never saw, so the intervals and the warnings stay its own.
            profile = replace(again.profile, intervals=found.profile.intervals)
            found = replace(found, profile=profile, output_landmarks=again.output_landmarks)
        self._found, self._encoding = found, self.final_encoding(encoding, found)
        self._learner = learner

    def finish(self) -> Fitted:
        learner, stopped = self._learner, self._stopped
        if stopped:  # A warm start goes on from the best epoch, so that its validation rows are still unseen.
            learner = replace(learner, state=replace(stopped, weights=learner.state.weights))
        fitted = self._fitted(learner, self._outcome, self._encoding, self._found)
        return replace(fitted, best_weights=stopped.weights if stopped else [])

    def interim(self, snapshot: Snapshot) -> Fitted:
        learner, passes = snapshot.learner, self._driver.ready_passes()
        found = self._sample.profiled(passes, learner, snapshot.encoding, state=snapshot.state)
        with self.session.settings(client_min_messages="error"):  # The warnings wait for the finished model.
            encoding = self.final_encoding(snapshot.encoding, found)
        learner = replace(learner, state=snapshot.state, kept=snapshot.epoch)
        return self._fitted(learner, outcome_of(learner), encoding, found)

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self._driver.packed, self._plan.design.encoding)

    def _fitted(self, learner: Learner, outcome: Outcome, encoding: Encoding, found: Profiled) -> Fitted:
        previous = self._previous
        encoding = replace(encoding, targets=[target.as_stored() for target in encoding.targets])
        encoding.related = fitting.used_by(self._related, encoding.columns_of(encoding.features))
        training = Training(learner.recipe, learner.epochs, learner.state.iterations, profile=found.profile)
        model = Model(
            previous.architecture_json
            if previous and previous.architecture is self._plan.design.network
            else learner.keras_json,
            encoding,
            training,
        )
        result = {
            "features": [feature.name for feature in encoding.features],
            **self._rows,
            "epochs": outcome.epochs,
            "best_epoch": outcome.best_epoch,
            "metrics": outcome.metrics["training"],
            "validation_metrics": outcome.metrics.get("validation"),
        }
        if self._trials:
            result["best_trial"] = min((trial["loss"], trial["trial"]) for trial in self._trials if trial["chosen"])[1]
        given = {name: value for name, value in asdict(self._given).items() if value is not None}
        arguments = {
            **self._plan.arguments(self.options),
            "given": given,
            "tried": self._trials,
            "grouped_by": self._grouped_by,
        }
        earlier = history.stored_history(self.session, previous.table) if previous else []
        return Fitted(model, learner.state, str(self.relation), result, arguments, [*earlier, *outcome.history])

    def select_columns(self) -> Selection:
        return select_columns(self.session, self.options, self.relation)

    def steady_source(self, columns: Sequence[Column], until_packed: ExitStack) -> Source:
        return until_packed.enter_context(steady_source(self.session, self.relation, self.selection.target, columns))

    def survey_target(self, source: Source) -> TargetSurvey:
        return survey_target(self.session, self.options, source, self.selection)

    def final_encoding(self, encoding: Encoding, found: Profiled) -> Encoding:
        """Return the encoding to store, given the trained model's outputs on a sample."""
        warn_about_fit(self.session, encoding, found, "validation" if self._rows["validation_rows"] else "training")
        return encoding

    def _make_add_up(self, learner: Learner) -> bool:
        """Rescale a default regression, so that its predictions for the training rows add up to their targets.

        Return whether it did. A fit of so many epochs is left alone, so that a warm start continues it exactly.
        """
        options, driver, design = self.options, self._driver, self._plan.design
        (target,) = design.encoding.targets
        is_default = options.epochs is None and options.architecture is None
        if not (is_default and target.TASK == REGRESSION and plain_name(learner.recipe.loss.name) in _LOSSES_FOR_MEAN):
            return False
        (scores,) = driver.ready_passes().score([learner], TRAINING)
        target = target_kind_of(target).adding_up(target, scores.means, topology.outputs(learner.architecture)[0])
        self._plan = replace(self._plan, design=replace(design, encoding=replace(design.encoding, targets=[target])))
        driver.use_encoding(self._plan.design.encoding)
        return True

    def _retrains_on_all_rows(self) -> bool:
        """Return whether the validation rows only find the stopping point, for a new training on all the rows."""
        options = self.options
        if not self._rows["validation_rows"] or options.validation_table is not None:
            return False
        if options.validation_by is not None:
            return True
        has_trials = bool(self._trials) and not self._plan.final_epochs
        return options.validation_split is None and bool(has_trials or self._grouped_by)

    def _continued(self, chosen: Sequence[Learner]) -> Generator[Run, None, list[Learner]]:
        """Train each learner further from its best epoch, on all the rows."""
        driver = self._driver
        self.session.notice("training on from the best epoch, on the validation rows too")
        driver.packed.train_on_validation_rows()
        driver.use_encoding(self._plan.design.encoding)  # The workers drop the buffers that they have kept.
        learners = [replace(first, history=[]) for first in chosen]
        for learner, first in zip(learners, chosen):
            epochs = self._stopping_point(first) - (first.epochs - len(first.history))
            yield ordinary_run(driver, learner, FixedEpochs(math.ceil(self._plan.final_epochs * epochs)))
            learner.epochs = first.epochs
        return learners

    def _retrained(self, chosen: Sequence[Learner], start: State | None) -> Generator[Run, None, list[Learner]]:
        """Train each learner again on all the rows, up to its best epoch. A warm start goes from the state `start`."""
        driver, design = self._driver, self._plan.design
        self.session.notice("training once more, on the validation rows too")
        driver.packed.train_on_validation_rows()
        if self._previous is None:  # The validation rows may have new categories and later dates.
            with self.session.settings(client_min_messages="warning"):
                features = measured(driver.cluster, driver.packed, self._unmeasured).features
            design = replace(design, encoding=replace(design.encoding, features=features))
            self._plan = replace(self._plan, design=design)
        elif start:
            start = self._grown(self._previous, start)
            design = self._plan.design
        driver.use_encoding(design.encoding)
        learners = []
        for first in chosen:
            before = first.epochs - len(first.history)
            learner = Learner(first.architecture, first.recipe, start or State(), before, first.is_brief, first.draw)
            yield ordinary_run(driver, learner, FixedEpochs(self._stopping_point(first) - before))
            learner.epochs = first.epochs  # A warm start numbers its epochs on from the history, which is the first's.
            learners.append(learner)
        return learners

    def _stopping_point(self, learner: Learner) -> int:
        """Return the best epoch. Return the last if the validation rows are too unlike the others to tell.

        The latest rows may be so. Held-out ids are too, if there is nothing to learn but each id's own target.
        """
        best = learner.kept
        assert best is not None
        has_shifted = (
            self._by is not None and self._by.type_class == "time" and best.loss > _SHIFTED_LOSS * best.trained.loss
        )
        return learner.epochs if has_shifted or self._learns_only_ids else best.number

    def _is_grouping_id(self, feature: Feature) -> bool:
        return self._grouped_by == [feature.name] and (feature.IS_CATEGORICAL or is_named_like_a_key(feature.name))

    def _grown(self, previous: StoredModel, state: State) -> State:
        """Measure a warm start's training rows, and return the state to start from. That is `state` if nothing grew."""
        driver, design = self._driver, self._plan.design
        design = replace(design, encoding=growth.remeasured(driver, design))
        self._plan = replace(self._plan, design=design)
        driver.use_encoding(design.encoding)
        return (
            state
            if design.encoding.features == previous.encoding.features
            else growth.grown_state(driver, previous, design)
        )

    def _measure_scales(self) -> None:
        driver, plan, learner = self._driver, self._plan, self._learner
        self._unmeasured = plan.design.encoding
        design = with_scales(plan.design, measured(driver.cluster, driver.packed, plan.design.encoding))
        driver.use_encoding(design.encoding)
        if plan.design.awaits_measuring:
            if design.recipe.loss != learner.recipe.loss:
                name = design.encoding.targets[0].name
                self.session.notice(f'"{name}" is skewed and never negative, so its loss is {design.recipe.loss}')
            learner.architecture, learner.recipe = design.network, design.recipe
            driver.start(learner, plan.threads)
        self._plan = replace(plan, design=design)
