"""From a table to a trained model that is not yet stored: plan, pack, measure, train and profile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from pgkeras import errors
from pgkeras.tasks.supervised.backend import pooling
from pgkeras.tasks.supervised.backend import trials
from pgkeras.tasks.anomaly.backend import task as unlabelled
from pgkeras.tasks.supervised.backend import warm_start
from pgkeras.tasks.supervised.backend.class_weights import SKEWED_PROBABILITIES
from pgkeras.tasks.supervised.backend.design import new_design, with_scales
from pgkeras.tasks.supervised.backend.fit_warnings import warn_about_fit
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import Plan, make_plan
from pgkeras.tasks.supervised.backend.selection import Selection
from pgkeras.db import catalog, names
from pgkeras.db.catalog import Column
from pgkeras.db.models import Model, StoredModel, Training
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import Cluster, cluster_job
from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.epochs import Outcome, outcome_of, run_epochs
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.driver.parallelism import likely_shard_count
from pgkeras.engine.driver.profiling import profiled
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.embedding.packed import embed_buffers
from pgkeras.engine.packing.holdout import held_out_sql
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, packed_table
from pgkeras.engine.packing.rows import record_bytes, record_sql
from pgkeras.engine.profile.source import Source, steady_source
from pgkeras.engine.profile.targets import count_rows, plural
from pgkeras.errors import PgKerasError

_SLOW_TO_PACK_BYTES = 1024**3


@dataclass(frozen=True)
class Fitted:
    model: Model
    learner: Learner
    plan: Plan
    outcome: Outcome
    rows: int
    validation_rows: int
    trials: list[Row]
    """These are the rows that madlib_trials shows."""


@contextmanager
def trained(
    session: Session, options: Options, relation: Relation, selection: Selection, previous: StoredModel | None = None
) -> Iterator[Fitted]:
    """Train a model. The workers are held until the block ends, so that it can store the weights."""
    by = options.validation_column(catalog.columns(session, relation), relation, selection.target)
    with watched(session), cluster_job(session, bool(options.use_gpus)) as cluster, ExitStack() as scratch:
        threads = options.threads or 1
        cluster.open(likely_shard_count(session, options.shards, relation), threads=threads)  # Workers import Keras.
        columns = selection.columns if previous else selection.worth_copying(relation)
        columns = list(dict.fromkeys([*columns, *filter(None, [by])]))
        held_still = unlabelled.steady_source if options.finds_anomalies else steady_source
        with held_still(session, relation, selection.target, columns) as source:
            plan, learner = _plan(cluster, options, source, selection, previous)
            learner.is_brief = plan.is_brief
            cluster.open(plan.shards, threads=threads)
            packed = scratch.enter_context(packed_table(session, plan.shards))
            driver = Driver(cluster, packed, plan.design.encoding, plan.seed, most_rows=plan.design.rows)
            _pack(driver, plan, learner, source, by)
            if options.validation_table is not None:
                _pack_validation_table(driver, plan, names.existing(session, options.validation_table), source)
        embed_buffers(packed, plan.design.encoding)
        if previous is None:
            plan = _measure(driver, plan, learner)
        driver.enrol(learner)
        if previous:
            warm_start.note_lost_state(session, previous, learner)
        if learner.recipe.class_weights:
            session.notice(SKEWED_PROBABILITIES)
        fitted = _train(driver, options, plan, learner, previous)
        scratch.close()
        yield fitted


def _plan(
    cluster: Cluster, options: Options, source: Source, selection: Selection, previous: StoredModel | None
) -> tuple[Plan, Learner]:
    session = cluster.session
    if previous is None:
        design = new_design(session, options, source, selection)
        return make_plan(cluster, options, design, None), Learner(design.network, design.recipe)
    design = warm_start.resumed_design(session, options, source, previous)
    plan = make_plan(cluster, options, design, warm_start.previous_seed(session, previous))
    return plan, warm_start.resumed_learner(session, previous, design.recipe)


def _pack(driver: Driver, plan: Plan, learner: Learner, source: Source, by: Column | None) -> None:
    """Pack the rows while the workers compile the network."""
    session, packed = driver.cluster.session, driver.packed
    encoding, rows, share = plan.design.encoding, plan.design.rows, plan.validation_share
    if not plan.design.may_be_skewed:
        driver.start(learner, plan.threads)
        if rows * record_bytes(encoding) > _SLOW_TO_PACK_BYTES:  # A faulty network should fail before a slow packing.
            driver.enrol(learner)

    records = f"SELECT {record_sql(session, encoding, source.steady, with_targets=True)} AS record {source.labelled}"
    if by and share:
        held_out = held_out_sql(session, source, by, share, plan.seed)
        held = int(session.value(f"SELECT count(*) {source.labelled} AND {held_out}"))
        packed.add_records(f"{records} AND NOT {held_out}", rows - held, plan.buffer_rows, plan.seed, 0)
        packed.add_records(f"{records} AND {held_out}", held, plan.buffer_rows, plan.seed, 1)
        which = "the latest" if by.kind == "time" else "whole groups"
        session.notice(f'held out {plural(held, "row")}, {which} by "{by.name}"')
    else:
        packed.add_records(records, rows, plan.buffer_rows, plan.seed, share)
    if not packed.total(TRAINING):
        raise PgKerasError(errors.DATA_EXCEPTION, "no rows are left to train on", hint="Lower validation_split.")
    if share and not packed.total(VALIDATION):
        session.notice("no row fell to the validation split, so every row is used for training")


def _pack_validation_table(driver: Driver, plan: Plan, table: Relation, source: Source) -> None:
    session, target = driver.cluster.session, source.target.name
    record = record_sql(session, plan.design.encoding, table, with_targets=True)
    rows = count_rows(session, table, table, target)
    records = f"SELECT {record} AS record FROM {table.sql} WHERE {identifier(target)} IS NOT NULL"
    driver.packed.add_records(records, rows, plan.buffer_rows, plan.seed, 1)


def _measure(driver: Driver, plan: Plan, learner: Learner) -> Plan:
    design = with_scales(plan.design, measured(driver.cluster, driver.packed, plan.design.encoding))
    driver.use_encoding(design.encoding)
    if plan.design.may_be_skewed:
        if design.recipe.loss != learner.recipe.loss:
            name = design.encoding.targets[0].name
            driver.cluster.session.notice(f'"{name}" is skewed and never negative, so its loss is {design.recipe.loss}')
        learner.architecture, learner.recipe = design.network, design.recipe
        driver.start(learner, plan.threads)
    return replace(plan, design=design)


def _train(driver: Driver, options: Options, plan: Plan, learner: Learner, previous: StoredModel | None) -> Fitted:
    session, encoding = driver.cluster.session, plan.design.encoding
    rows, validation_rows = driver.packed.total(TRAINING), driver.packed.total(VALIDATION)
    tried: list[Row] = []
    if options.trial_count > 1:
        chosen, tried = trials.best_of_trials(driver, options, plan, learner)
        learner, outcome = pooling.pooled(driver, chosen, plan.design.rows), outcome_of(chosen[0])
        if len(chosen) > 1:
            outcome.metrics = pooling.metrics_by_split(driver, learner)
            loss = outcome.metrics["validation"]["loss"]
            session.notice(f"the model is the mean of the best {len(chosen)} trials: validation loss {loss:.4g}")
        plan = replace(plan, design=replace(plan.design, network=learner.architecture, recipe=learner.recipe))
    else:
        outcome = run_epochs(driver, learner, plan.most_epochs, plan.patience, plan.least_gain)

    will_train_on_all = bool(tried) and options.validation_split is None and options.validation_table is None
    found = profiled(driver.ready_passes(), learner, encoding, will_train_on_all)
    if options.finds_anomalies:
        encoding = unlabelled.with_score_scale(encoding, found)
    else:
        warn_about_fit(session, encoding, found, "validation" if validation_rows else "training")
    if will_train_on_all:
        learner = pooling.pooled(driver, trials.again_on_every_row(driver, plan, chosen), plan.design.rows)
    encoding = replace(encoding, targets=[target.as_stored() for target in encoding.targets])
    training = Training(learner.recipe, learner.epochs, learner.state.iterations, profile=found.profile)
    model = Model(previous.architecture_json if previous else learner.keras_json, encoding, training)
    return Fitted(model, learner, plan, outcome, rows, validation_rows, tried)
