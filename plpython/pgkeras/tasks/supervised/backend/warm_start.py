"""Training a stored model further: its columns and classes stay, and its optimizer carries on."""

from __future__ import annotations

from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.db import catalog, companions, history, models
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, find
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import count_rows
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import have_same_slots, plain_name
from pgkeras.spec.learning_rates import has_run_out, schedule_of
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.backend.defaults import VALIDATION_SHARE
from pgkeras.tasks.supervised.backend.design import Design, with_options
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import Plan
from pgkeras.tasks.supervised.backend.selection import Selection


def previous_model(session: Session, options: Options, selection: Selection) -> StoredModel:
    model = models.read_model(session, models.model_table(session, options.model))
    companions.require_matching(session, model.table, "_summary", "_state")
    model.require_one_network("trained further", "Train it anew with madlib_refit.")
    known, *others = model.encoding.targets
    target = selection.target
    if model.mst_key is not None:
        raise _unchangeable(f"{model.table} holds several models", "Use the MADlib function that trained it.")
    if others:
        raise _unchangeable(
            f"{model.table} has {len(model.encoding.targets)} outputs, and madlib_fit trains one",
            "madlib_keras_fit trains a network with several outputs.",
        )
    if known.IS_ARRAY and not known.texts and target.type_class != "array":
        raise _unchangeable(
            f'{model.table} gives {known.width} numbers with no labels, but "{target.name}" is not an array',
            "For classes, import it again with their labels in the order of its units: labels := ARRAY['a', 'b', ...]. "
            f"For regression, the target must be an array of {known.width} numbers.",
        )
    if options.stated_task not in (None, known.TASK):
        raise _unchangeable("a warm start cannot change the task")
    if known.name != target.name:
        if model.training.epochs:
            raise _unchangeable(f'a warm start cannot change the target from "{known.name}" to "{target.name}"')
        known.name = target.name  # An imported model has not met a table yet.
    used = model.encoding.columns_of(model.encoding.features)
    offered = [column.name for column in selection.columns]
    if (options.features is not None and set(used) != set(offered)) or set(used).intersection(options.exclude or []):
        raise _unchangeable(f"a warm start cannot change the features, which are: {', '.join(used)}")
    if selection.weights and selection.weights.name not in [extra.name for extra in model.encoding.extras]:
        raise _unchangeable("a warm start cannot change the column of weights")
    if options.architecture is not None:
        session.notice("a warm start keeps the model's architecture, so the one given only says which layers to freeze")
    for name, given in ("encoding", options.encoding), ("inputs", options.inputs):
        if given is not None:
            session.notice(f"a warm start keeps the model's {name}, so that argument is not used")
    return model


def model_columns(session: Session, model: StoredModel, relation: Relation, selection: Selection) -> Selection:
    """Select the model's features, which must all be there with types that it can read."""
    record_sql(session, model.encoding, relation, with_targets=True)
    features = model.encoding.features
    used = {*model.encoding.columns_of(features), *(feature.name for feature in features)}
    columns, extras = catalog.columns(session, relation), [extra.name for extra in model.encoding.extras]
    weights = next((column for column in columns if column.name in extras), None)
    return replace(selection, columns=[column for column in columns if column.name in used], weights=weights)


def previous_seed(session: Session, model: StoredModel) -> int | None:
    """Return the last fit's seed. With another, rows that were trained on would move to the validation split."""
    summary = find(session, model.table.sibling("_summary"))
    if summary is None or "arguments" not in catalog.column_names(session, summary):
        return None
    seed = session.value(f"SELECT (arguments ->> 'seed')::integer FROM {summary.sql}")
    return None if seed is None else int(seed)


def with_earlier_split(options: Options, earlier: Row) -> Options:
    """Keep the last fit's `validation_by`, from its arguments `earlier`, unless this call names a split."""
    column = earlier.get("validation_by")
    if options.validation_by is None and options.validation_table is None and isinstance(column, str):
        return replace(options, validation_by=column)
    return options


def within_earlier_split(session: Session, model: StoredModel, options: Options, plan: Plan) -> Plan:
    """Hold out no larger a share by default than the last fit did, since it trained on the other rows."""
    share = history.stored_arguments(session, model.table).get("validation_split")
    if (
        options.validation_split is None
        and isinstance(share, float)
        and VALIDATION_SHARE <= share < plan.validation_share
    ):
        return replace(plan, validation_share=share)
    return plan


def resumed_design(session: Session, options: Options, source: Source, model: StoredModel) -> Design:
    (target,) = model.encoding.targets
    rows = count_rows(session, source.relation, source.steady, source.target)
    surveyed = target_kind_of(target).survey_again(session, source, target, rows)
    if surveyed.new_labels:
        listed = ", ".join(surveyed.new_labels[:10])
        raise _unchangeable(f'a warm start cannot add classes, and "{target.name}" has new ones: {listed}')
    return with_options(
        session, options, Design(model.architecture, model.encoding, model.training.recipe, rows), surveyed
    )


def resumed_learner(session: Session, model: StoredModel, recipe: Recipe, shards: int) -> Learner:
    state = State(list(models.state_parts(session, model, "best_weights")) or list(models.weight_parts(session, model)))
    if recipe.schedule_is_automatic or has_run_out(recipe.optimizer, shards * model.training.iterations):
        # The last fit's rate ended at zero, so the optimizer begins again.
        return Learner(model.architecture, recipe, state, model.training.epochs)
    earlier = model.training.recipe.optimizer
    # A new schedule begins at its step 0.
    has_new_schedule = schedule_of(recipe.optimizer) not in (None, schedule_of(earlier))
    if plain_name(recipe.optimizer.name) == plain_name(earlier.name) and not has_new_schedule:
        state.iterations = model.training.iterations
    elif model.training.iterations:
        session.notice(f"the stored state is that of {earlier}, so {recipe.optimizer} starts afresh")
    if have_same_slots(recipe.optimizer, earlier) and not has_new_schedule:
        state.optimizer = list(models.state_parts(session, model, "optimizer"))
        state.previous_mean = list(models.state_parts(session, model, "previous_mean"))
    return Learner(model.architecture, recipe, state, model.training.epochs)


def note_lost_state(session: Session, model: StoredModel, learner: Learner) -> None:
    """Give notice if the optimizer has a stored step count but its state is missing. Call it after enrolling."""
    if learner.state.iterations and learner.sizes["optimizer"] and not learner.state.optimizer:
        state = model.table.sibling("_state")
        session.notice(f"found no state for this optimizer in {state}, so the optimizer starts afresh")


def _unchangeable(message: str, hint: str = "Train a new model, with replace := true.") -> PgKerasError:
    return PgKerasError(errors.INVALID_PARAMETER, message, hint=hint)
