"""The rules of a fit with group_by: which groups train a network of their own, and how they train."""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import replace

from pgkeras.columns.spec import Target
from pgkeras.engine.driver.rounds import with_matched_rate
from pgkeras.networks import ensemble
from pgkeras.spec.messages.groups import GroupSchedule, MeasuredGroup
from pgkeras.tasks.supervised.backend import defaults
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import Plan

LEAST_ROWS = 20
TOO_FEW_ROWS, ONE_CLASS = "too few rows", "one class"

_LEAST_TRAINING_ROWS = 10
_LEAST_BATCH_SIZE = 64
"""Smaller batches would make the model of all the rows slow, which shares the groups' compiled step."""
_STEPS_IN_PERIOD = 24
"""Validating takes about as long as this many steps, so a small group is validated only every few epochs."""
_GUARDED_STEPS_IN_PERIOD = 6
"""A classifier learns a few dozen rows by heart within an ordinary period."""
_ROWS_FOR_USUAL_PENALTY = 320
_TINY_ROWS, _TINY_STRENGTH = 100, 1.5
"""A classifier of fewer rows gets a still stronger decay, since the prior must weigh more against them."""
_LEAST_PATIENCE = 3
_FINAL_SHARE = 0.5
_LEAST_VARIATION = 0.2
OWN_VALIDATION_SHARE = 0.2


def for_groups(plan: Plan, options: Options, group_rows: Collection[int]) -> Plan:
    """Fit the defaults that all the rows have chosen to the size of a typical group."""
    design = plan.design
    typical = statistics.median_low([rows for rows in group_rows if rows >= LEAST_ROWS] or [design.rows])
    sizes = ensemble.settings_of(design.network)
    if sizes and sizes.is_dense and options.optimizer is None and options.batch_size is None:
        size = min(design.recipe.batch_size, max(_LEAST_BATCH_SIZE, defaults.ensemble_batch_size(typical)))
        if size < design.recipe.batch_size:
            optimizer = defaults.ensemble_optimizer(design.rows, math.ceil(design.rows / size))
            recipe = replace(design.recipe, batch_size=size, optimizer=optimizer)
            recipe = with_matched_rate(recipe, size, design.rows, plan.shards)
            plan = replace(plan, design=replace(design, recipe=recipe))
    if options.validation_by is not None:
        return replace(plan, final_epochs=_FINAL_SHARE)
    if all(each is None for each in (options.epochs, options.validation_split, options.validation_table)):
        final_share = max(plan.final_epochs, _stop(plan, typical).final_epochs)
        share = defaults.validation_share(design.rows, bool(final_share))
        return replace(plan, final_epochs=final_share, validation_share=share)
    return plan


def fallback_reason(target: Target, rows: int, trained_on: Sequence[MeasuredGroup]) -> str | None:
    """Say why a group falls back, if it does. `trained_on` has the rows that it can train on, in each shard."""
    if rows < LEAST_ROWS or sum(each.rows for each in trained_on) < _LEAST_TRAINING_ROWS:
        return TOO_FEW_ROWS
    if target.IS_CLASS and len({label for each in trained_on for label, _ in each.classes}) < 2:
        return ONE_CLASS
    return None


def are_skewed(targets: Sequence[Target]) -> bool:
    """Tell whether the groups are skewed by themselves. Different levels alone make all the rows look so."""
    ranked = sorted(targets, key=lambda target: target.variation)
    return defaults.is_skewed(ranked[len(ranked) // 2]) and ranked[0].variation >= _LEAST_VARIATION


def is_guarded(plan: Plan, options: Options, training_rows: int) -> bool:
    """Tell whether a group gets the guard against overconfidence that a default classifier of its size has.

    It does not fade as the rows grow, since each strength of decay needs a compiled step of its own.
    """
    sizes = ensemble.settings_of(plan.design.network)
    is_default = options.optimizer is None and sizes is not None and not sizes.text_width
    is_classifier = plan.design.encoding.targets[0].IS_CLASS
    return is_default and is_classifier and defaults.shrinkage(training_rows) > 1 / 2


def schedule_for(plan: Plan, options: Options, training_rows: int, splits_again: bool) -> GroupSchedule:
    guarded = is_guarded(plan, options, training_rows)
    schedule = _stopping(plan, options, training_rows, _GUARDED_STEPS_IN_PERIOD if guarded else _STEPS_IN_PERIOD)
    schedule.own_validation_share = OWN_VALIDATION_SHARE * splits_again
    if guarded:  # The fewer the validation rows, the likelier they are to lack a confident error.
        schedule.gap_penalty = defaults.MOST_GAP_PENALTY * max(1, _ROWS_FOR_USUAL_PENALTY / training_rows)
        optimizer = defaults.ensemble_optimizer(training_rows, _GUARDED_STEPS_IN_PERIOD // 2)
        schedule.optimizer = defaults.with_strong_decay(optimizer, _TINY_STRENGTH if training_rows < _TINY_ROWS else 1)
    return schedule


def _stopping(plan: Plan, options: Options, training_rows: int, steps_in_period: int) -> GroupSchedule:
    """Return the stopping rule that a table of the group's size has, or else the one that the arguments give."""
    # The latest rows matter most, so a group that was validated on them always trains on them.
    final = plan.final_epochs, int(options.validation_by is not None)
    if plan.patience is None:
        return GroupSchedule(plan.most_epochs, 1, None, 0, 0, *final)
    stop = _stop(plan, training_rows)
    if options.patience:
        most_epochs = options.epochs or stop.most_epochs
        return GroupSchedule(1, most_epochs, options.patience, stop.least_gain, stop.tolerance, *final)
    epochs = math.ceil(steps_in_period * plan.design.recipe.batch_size / training_rows)
    patience = max(min(_LEAST_PATIENCE, stop.patience), math.ceil(stop.patience / epochs))
    return GroupSchedule(
        epochs, math.ceil(stop.most_epochs / epochs), patience, stop.least_gain, stop.tolerance, *final
    )


def _stop(plan: Plan, rows: int) -> defaults.Stop:
    averages_weights = bool(plan.design.recipe.optimizer.arguments.get("use_ema"))
    return defaults.stop(rows, averages_weights and ensemble.settings_of(plan.design.network) is not None)
