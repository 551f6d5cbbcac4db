"""Training a stored model further: its architecture and encoding stay, and its optimizer carries on."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.api.fitting.options import Options
from pgkeras.db import catalog, companions, models
from pgkeras.db.catalog import Column
from pgkeras.db.models import StoredModel
from pgkeras.db.names import find
from pgkeras.db.session import Session
from pgkeras.engine.columns.base import TargetProfile
from pgkeras.engine.columns.classes import class_counts
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.targets import count_rows
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import have_same_slots, plain_name
from pgkeras.spec.columns.base import CLASSIFICATION, REGRESSION
from pgkeras.spec.encoding import Classes, Quantity
from pgkeras.spec.recipe import Recipe


def previous_model(session: Session, options: Options, target: Column, candidates: Sequence[Column]) -> StoredModel:
    model = models.read_model(session, models.model_table(session, options.model))
    companions.require_own(session, model.table, "_summary", "_state")
    known, *others = model.encoding.targets
    if model.mst_key is not None or others or not isinstance(known, (Classes, Quantity)):
        raise _unchangeable(
            f"{model.table} holds several models or outputs", "Use the MADlib function that trained it."
        )
    if options.task not in (None, CLASSIFICATION if isinstance(known, Classes) else REGRESSION):
        raise _unchangeable("a warm start cannot change the task")
    if known.name != target.name:
        if model.training.epochs:
            raise _unchangeable(f'a warm start cannot change the target from "{known.name}" to "{target.name}"')
        known.name = target.name  # An imported model has not met a table yet.
    used, offered = [feature.name for feature in model.encoding.features], [column.name for column in candidates]
    if (options.features is not None and set(used) != set(offered)) or set(used).intersection(options.exclude or []):
        raise _unchangeable(f"a warm start cannot change the features, which are: {', '.join(used)}")
    if options.architecture is not None:
        session.notice("a warm start keeps the model's architecture, so the one given is not used")
    return model


def previous_seed(session: Session, model: StoredModel) -> int | None:
    """With another seed, rows that were trained on would fall to the validation split."""
    summary = find(session, model.table.sibling("_summary"))
    if summary is None or "arguments" not in catalog.column_names(session, summary):
        return None
    seed = session.value(f"SELECT (arguments ->> 'seed')::integer FROM {summary.sql}")
    return None if seed is None else int(seed)


def profile_again(session: Session, source: Source, model: StoredModel) -> TargetProfile:
    target = model.encoding.targets[0]
    assert isinstance(target, (Classes, Quantity))
    record_sql(session, model.encoding, source.relation, with_targets=True)  # Reports a missing or changed column.
    rows = count_rows(session, source.relation, source.steady, target.name)
    if isinstance(target, Quantity):
        return TargetProfile(target, rows, [])
    value = catalog.label_key(source.target, target.base_type)
    counts = {value(label): count for label, count in class_counts(session, source).items()}
    labels = [None if label is None else value(label) for label in target.labels]
    new = sorted(str(label) for label in counts.keys() - set(labels))
    if new:
        raise _unchangeable(f'a warm start cannot add classes, and "{target.name}" has new ones: {", ".join(new[:10])}')
    return TargetProfile(target, rows, [counts.get(label, 0) if label is not None else 0 for label in labels])


def resumed(session: Session, model: StoredModel, recipe: Recipe) -> Learner:
    state = State(list(models.weight_parts(session, model)))
    earlier = model.training.recipe.optimizer
    if plain_name(recipe.optimizer.name) == plain_name(earlier.name):
        state.iterations = model.training.iterations
    if have_same_slots(recipe.optimizer, earlier):
        state.optimizer = list(models.state_parts(session, model, "optimizer"))
    return Learner(model.architecture, recipe, state, model.training.epochs)


def note_lost_state(session: Session, model: StoredModel, learner: Learner) -> None:
    """For an enrolled learner. It has a step count only if madlib_fit trained it with this kind of optimizer."""
    if learner.state.iterations and learner.sizes["optimizer"] and not learner.state.optimizer:
        state = model.table.sibling("_state")
        session.notice(f"found no state for this optimizer in {state}, so the optimizer starts afresh")


def _unchangeable(message: str, hint: str = "Train a new model, with replace := true.") -> PgKerasError:
    return PgKerasError(errors.INVALID_PARAMETER, message, hint=hint)
