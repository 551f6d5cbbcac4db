"""madlib_fit."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pgkeras import errors, requests
from pgkeras.api import history
from pgkeras.api.fitting import defaults, design, warm_start
from pgkeras.api.fitting.options import Options
from pgkeras.db import catalog, names, store
from pgkeras.db.catalog import Column
from pgkeras.db.models import Model, StoredModel, Training
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Row, Session
from pgkeras.engine.columns.base import Candidate
from pgkeras.engine.columns.choosing import choose_features, choose_target
from pgkeras.engine.driver import measuring
from pgkeras.engine.driver.cluster import Cluster, cluster_job
from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.epochs import Outcome, run_epochs
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.driver.threads import threads_for
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, Packed, packed_table, rows_per_buffer
from pgkeras.engine.packing.rows import record_bytes, record_sql
from pgkeras.engine.profile.source import Source, steady_source
from pgkeras.engine.profile.targets import count_rows
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.recipe import Recipe

_SLOW_TO_PACK_BYTES = 1024**3
_SKEWED_PROBABILITIES = (
    "class_weight raises the probabilities of the heavier classes, so they rank rows but are not frequencies"
)
_EXISTS_HINT = "Pass replace := true to overwrite the model, or warm_start := true to train it further."


@dataclass
class Plan:
    """What will be trained, once the table has been profiled."""

    learner: Learner
    encoding: Encoding
    rows: int


@entry
def fit(session: Session, **arguments: Any) -> Row:
    started = time.monotonic()
    options = requests.apply(Options, **arguments)
    design.check_spelling(options)
    relation = names.existing(session, options.source)
    validation = None if options.validation_table is None else names.existing(session, options.validation_table)
    columns = catalog.columns(session, relation)
    target = catalog.pick(columns, options.target, relation, "target")
    candidates = _candidates(options, columns, target, relation)
    overwrite = bool(options.replace or options.warm_start)
    table = store.claim(session, options.model, overwrite, ["_summary", "_state"], _EXISTS_HINT)
    previous = warm_start.previous_model(session, options, target, candidates) if options.warm_start else None
    if previous:
        candidates = [column for column in columns if column.name in {each.name for each in previous.encoding.features}]
    if options.seed is None:
        options.seed = (warm_start.previous_seed(session, previous) if previous else None) or 0

    with watched(session), cluster_job(session, bool(options.use_gpus)) as cluster:
        shards = options.shards = options.shards or cluster.site_count
        cluster.open(shards, threads=options.threads or 1)
        with packed_table(session, shards) as packed:
            with steady_source(session, relation, target, candidates) as source:
                plan = _plan(session, options, source, candidates, previous)
                driver = _pack(cluster, options, plan, source, validation, packed, measured=previous is not None)
            if previous:
                warm_start.note_lost_state(session, previous, plan.learner)
            if plan.learner.recipe.class_weights:
                session.notice(_SKEWED_PROBABILITIES)
            outcome = _train(driver, options, plan.learner, plan.rows)

        learner, state = plan.learner, plan.learner.state
        result = _result(table, plan.encoding, packed, outcome, time.monotonic() - started)
        epochs_so_far = [*(history.stored_history(session, previous.table) if previous else []), *outcome.history]
        stored_json = previous.architecture_json if previous else learner.keras_json
        model = Model(stored_json, plan.encoding, Training(learner.recipe, learner.epochs, state.iterations))
        store.clear(session, table)
        store.add(session, table, model, state.weights, state.optimizer)
        used = {**asdict(options), "architecture": None, "optimizer": str(learner.recipe.optimizer)}
        used.update(loss=str(learner.recipe.loss), batch_size=learner.recipe.batch_size)
        history.write_summary(session, table, str(relation), target.name, result, used, epochs_so_far)
    return result


def _candidates(options: Options, columns: Sequence[Column], target: Column, relation: Relation) -> list[Column]:
    excluded = {catalog.pick(columns, name, relation) for name in options.exclude or []}
    if options.features is None:
        return [column for column in columns if column != target and column not in excluded]
    named = dict.fromkeys(catalog.pick(columns, name, relation) for name in options.features)
    if target in named:
        raise PgKerasError(errors.INVALID_PARAMETER, f'the target "{target.name}" cannot also be a feature')
    if excluded.issuperset(named):
        raise PgKerasError(errors.INVALID_PARAMETER, "every column in features is also in exclude")
    return [column for column in named if column not in excluded]


def _plan(
    session: Session, options: Options, source: Source, columns: Sequence[Column], previous: StoredModel | None
) -> Plan:
    if previous:
        profile = warm_start.profile_again(session, source, previous)
        recipe = design.recipe_for(options, previous.training.recipe, profile, previous.architecture)
        return Plan(warm_start.resumed(session, previous, recipe), previous.encoding, profile.rows)
    profile = choose_target(session, source, options.task)
    candidates = [Candidate(column, source, profile.rows, named=options.features is not None) for column in columns]
    features = choose_features(session, source, candidates)
    network, encoding, loss = design.new_network(options, features, profile)
    base = Recipe(defaults.optimizer(encoding.width, profile, own_network=options.architecture is not None), loss)
    return Plan(Learner(network, design.recipe_for(options, base, profile, network)), encoding, profile.rows)


def _pack(
    cluster: Cluster,
    options: Options,
    plan: Plan,
    source: Source,
    validation: Relation | None,
    packed: Packed,
    measured: bool,
) -> Driver:
    """Pack the rows while the workers compile the network."""
    session, encoding, seed = cluster.session, plan.encoding, options.seed or 0
    options.threads = options.threads or threads_for(cluster, [plan.learner.architecture], packed.shards)
    buffer_rows = options.buffer_size = rows_per_buffer(encoding, options.buffer_size)
    validation_record = validation and record_sql(session, encoding, validation, with_targets=True)
    driver = Driver(cluster, packed, encoding, seed, most_rows=plan.rows)
    driver.start(plan.learner, options.threads)
    slow_to_pack = plan.rows * record_bytes(encoding) > _SLOW_TO_PACK_BYTES
    if slow_to_pack:  # Then it is worth waiting to hear of a faulty network first.
        driver.enrol(plan.learner)

    share = _validation_share(options, plan.rows)
    record = record_sql(session, encoding, source.steady, with_targets=True)
    packed.add_records(f"SELECT {record} AS record {source.labelled}", plan.rows, buffer_rows, seed, share)
    if not packed.total(TRAINING):
        raise PgKerasError(errors.DATA_EXCEPTION, "no rows are left to train on", hint="Lower validation_split.")
    if share and not packed.total(VALIDATION):
        session.notice("no row fell to the validation split, so every row is used for training")
    if not measured:
        encoding = plan.encoding = measuring.measured(cluster, packed, encoding)
        design.keep_target_in_reach(encoding.targets[0], plan.learner.architecture, plan.learner.recipe.loss)
        driver.use_encoding(encoding)
    if validation:
        rows = count_rows(session, validation, validation, source.target.name)
        labelled = f"FROM {validation.sql} WHERE {identifier(source.target.name)} IS NOT NULL"
        packed.add_records(f"SELECT {validation_record} AS record {labelled}", rows, buffer_rows, seed, 1)
    driver.enrol(plan.learner)
    return driver


def _validation_share(options: Options, rows: int) -> float:
    if options.validation_split is None:
        stops_early = options.epochs is None or options.patience is not None
        wanted = stops_early and options.validation_table is None
        options.validation_split = defaults.validation_share(rows) if wanted else 0
    return options.validation_split


def _train(driver: Driver, options: Options, learner: Learner, rows: int) -> Outcome:
    if options.epochs is not None:
        return run_epochs(driver, learner, options.epochs, options.patience)
    most, patience = defaults.epoch_cap_and_patience(rows)
    options.patience = options.patience or patience
    return run_epochs(driver, learner, most, options.patience)


def _result(table: names.Table, encoding: Encoding, packed: Packed, outcome: Outcome, seconds: float) -> Row:
    return {
        "model": str(table),
        "task": encoding.targets[0].TASK,
        "features": [feature.name for feature in encoding.features],
        "rows": packed.total(TRAINING),
        "validation_rows": packed.total(VALIDATION),
        "epochs": outcome.epochs,
        "best_epoch": outcome.best_epoch,
        "metrics": outcome.metrics["training"],
        "validation_metrics": outcome.metrics.get("validation"),
        "seconds": round(seconds, 3),
    }
