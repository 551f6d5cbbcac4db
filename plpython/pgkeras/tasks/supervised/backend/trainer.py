"""The last steps of madlib_fit: the runs that find the best epoch and then train on all the rows, and their model."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property

from pgkeras.columns.backend.kinds import is_named_like_a_key, target_kind_of
from pgkeras.columns.spec import REGRESSION, Feature
from pgkeras.db import history
from pgkeras.db.models import Model, Training
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.epochs import Outcome, ordinary_run, outcome_of
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.driver.profiling import Sample
from pgkeras.engine.driver.stopping import FixedEpochs
from pgkeras.engine.fitting.trainer import Fitted, Snapshot
from pgkeras.engine.packing.pack import TRAINING, VALIDATION
from pgkeras.spec.calls import plain_name
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Profiled
from pgkeras.spec.network import topology
from pgkeras.tasks.supervised.backend import (
    pooling,
    trials,
)
from pgkeras.tasks.supervised.backend.fit_warnings import warn_about_fit
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.preparation import Preparation
from pgkeras.tasks.supervised.backend.related import fitting

_SHIFTED_LOSS = 1.5
_LOSSES_FOR_MEAN = ("mse", "meansquarederror", "poisson", "poissondeviance")


class SupervisedTrainer(Preparation):
    """Another task may override `select_columns`, `steady_source`, `survey_target` and `final_encoding`."""

    def __init__(self, session: Session, options: Options, relation: Relation) -> None:
        super().__init__(session, options, relation)
        self._trials: list[Row] = []
        self._stopped: State | None = None
        """This is the state at the best epoch, if training went on from there on all the rows."""

    def runs(self) -> Iterator[Run]:
        driver, start = self._driver, self._learner.state if self._previous else None
        encoding, rows = self._plan.design.encoding, self._plan.design.rows
        self._rows = {"rows": driver.packed.total(TRAINING), "validation_rows": driver.packed.total(VALIDATION)}
        learner, chosen = yield from self._first_runs()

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

    def final_encoding(self, encoding: Encoding, found: Profiled) -> Encoding:
        """Return the encoding to store, given the trained model's outputs on a sample."""
        warn_about_fit(self.session, encoding, found, "validation" if self._rows["validation_rows"] else "training")
        return encoding

    def _first_runs(self) -> Generator[Run, None, tuple[Learner, list[Learner]]]:
        """Find the best epoch, of each trial if there are several. Return the model, and the learners that it pools."""
        driver, options, learner, rows = self._driver, self.options, self._learner, self._plan.design.rows
        chosen = [learner]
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
        return learner, chosen

    def _make_add_up(self, learner: Learner) -> bool:
        """Rescale a default regression, so that its predictions for the training rows add up to their targets.

        Return whether it did. A fit of so many epochs is left alone, so that a warm start continues it exactly.
        """
        driver, design = self._driver, self._plan.design
        (target,) = design.encoding.targets
        if not self._adds_up(learner):
            return False
        (scores,) = driver.ready_passes().score([learner], TRAINING)
        target = target_kind_of(target).adding_up(target, scores.means, topology.outputs(learner.architecture)[0])
        self._plan = replace(self._plan, design=replace(design, encoding=replace(design.encoding, targets=[target])))
        driver.use_encoding(self._plan.design.encoding)
        return True

    def _adds_up(self, learner: Learner) -> bool:
        is_default = self.options.epochs is None and self.options.architecture is None
        is_regression = self._plan.design.encoding.targets[0].TASK == REGRESSION
        return is_default and is_regression and self._predicts_mean(learner)

    def _predicts_mean(self, learner: Learner) -> bool:
        return plain_name(learner.recipe.loss.name) in _LOSSES_FOR_MEAN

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
