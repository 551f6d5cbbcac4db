"""The first steps of madlib_fit: from a source to packed rows, a measured encoding and a network to train."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from pgkeras.columns.backend.kinds import TargetSurvey
from pgkeras.db import catalog, history, store
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Destination, Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.driver.parallelism import likely_shard_count
from pgkeras.engine.embedding.packed import embed_buffers
from pgkeras.engine.fitting.trainer import Trainer
from pgkeras.engine.packing.pack import Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.engine.survey.source import Source, steady_source
from pgkeras.sources import holding
from pgkeras.tasks.supervised.backend import (
    fine_tuning,
    growth,
    reading,
    sequences,
    splitting,
    warm_start,
)
from pgkeras.tasks.supervised.backend.defaults import Stop
from pgkeras.tasks.supervised.backend.design import new_design, shrunk, survey_target, with_scales
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import make_plan
from pgkeras.tasks.supervised.backend.related import fitting
from pgkeras.tasks.supervised.backend.screening import screened, without_other_files
from pgkeras.tasks.supervised.backend.selection import Selection, select_columns

_EXISTS_HINT = "Pass replace := true to overwrite the model, or warm_start := true to train it further."
_SLOW_TO_PACK_BYTES = 1024**3


class Preparation(Trainer):
    """These steps leave a plan, a driver and a learner for the runs of SupervisedTrainer."""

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
        self._cluster, threads = cluster, options.threads or 1
        self._by = options.validation_column(catalog.columns(session, relation), relation, selection.target)
        # The workers import Keras while the rows are surveyed.
        cluster.open(likely_shard_count(session, options.shards, relation), threads=threads)
        read = self._read_source(until_packed)
        self._source, self.selection, self._by = read.source, read.selection, read.column(self._by)
        if self._previous:
            self._plan_warm_start(self._previous)
        else:
            design = new_design(session, options, read.source, read.selection, self.survey_target(read.source))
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
        if self._grouped_by and design.shrinkage is not None:
            groups = splitting.count_groups(self.session, design.encoding, self._source, self._grouped_by)
            self._plan = replace(plan, design=shrunk(design, groups))
            self._learner.recipe = self._plan.design.recipe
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

    def select_columns(self) -> Selection:
        return select_columns(self.session, self.options, self.relation)

    def steady_source(self, columns: Sequence[Column], until_packed: ExitStack) -> Source:
        return until_packed.enter_context(steady_source(self.session, self.relation, self.selection.target, columns))

    def survey_target(self, source: Source) -> TargetSurvey:
        return survey_target(self.session, self.options, source, self.selection)

    def _read_source(self, until_packed: ExitStack) -> reading.ReadSource:
        """Hold the rows still, leave out the misleading columns, and decide how the others are read."""
        session, options, relation, selection = self.session, self.options, self.relation, self.selection
        cluster, previous = self._cluster, self._previous
        if self._related and isinstance(relation, Subquery):
            self.relation = until_packed.enter_context(holding.in_table(session, relation))
        if not previous and options.features is None:
            selection = without_other_files(session, self.relation, selection)
        columns = selection.columns if previous else selection.worth_copying(relation)
        columns = [*dict.fromkeys([*columns, *selection.group_keys, *filter(None, [self._by, selection.weights])])]
        source = self.steady_source(columns, until_packed)
        if not previous:
            selection = screened(cluster, options, source, selection)
            columns = [each for each in columns if each.name not in selection.left_out or each == self._by]
        return until_packed.enter_context(reading.read(session, options, source, selection, columns, previous))

    def _plan_warm_start(self, previous: StoredModel) -> None:
        session, options, cluster = self.session, self.options, self._cluster
        source, selection = self._source, self.selection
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
