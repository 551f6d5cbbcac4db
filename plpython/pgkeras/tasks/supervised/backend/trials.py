"""The argument `trials`: the same packed rows, trained on with other settings."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace

from pgkeras.db.session import Row
from pgkeras.engine.driver.driver import Driver, Run
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.search import best_in_turn
from pgkeras.engine.packing.pack import VALIDATION
from pgkeras.errors import DATA_EXCEPTION, INVALID_PARAMETER, PgKerasError
from pgkeras.networks import ensemble
from pgkeras.spec.calls import Call
from pgkeras.spec.learning_rates import peak_rate, with_peak_rate
from pgkeras.tasks.supervised.backend import defaults, pooling
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import Plan
from pgkeras.tasks.supervised.backend.space import SIZES, Settings, Space, draw, parse_space

_FEW_TRIALS = 8
_OF_THE_OPTIMIZER = ("learning_rate", "weight_decay")


def best_of_trials(
    driver: Driver, options: Options, plan: Plan, first: Learner
) -> Generator[Run, None, tuple[list[Learner], list[Row]]]:
    """Run the trials. Return the learners that make the model, the best first, and the rows of madlib_trials.

    `first` has the fit's own settings.
    """
    session = driver.cluster.session
    if not driver.packed.total(VALIDATION):
        message = "trials need validation rows to be compared on, and there are none"
        raise PgKerasError(DATA_EXCEPTION, message, hint="Pass a larger validation_split, or a validation_table.")
    first_settings = _settings_of(first)
    each_settings = draw(_space(options, first_settings), first_settings, options.trial_count, plan.seed)
    if len(each_settings) < options.trial_count:
        session.notice(f"search has only {len(each_settings)} different settings to try")
    learners = [first, *(_learner(options, plan, first_settings, settings) for settings in each_settings[1:])]
    pools = options.architecture is None and options.search is None and "members" in first_settings
    pools = pools and not plan.design.encoding.has_pixels  # Each pooled trial would add its own convolutions.
    for number, learner in enumerate(learners):
        learner.draw = number if pools else 0  # Different initial weights make pooled errors cancel.
        # A network that several trials share may repay compiling, though one fit would not.
        learner.is_brief = first.is_brief and (learner is first or len(learners) <= _FEW_TRIALS)

    rows: list[Row] = []

    def note(learner: Learner, outcome: str) -> None:
        settings, loss = each_settings[len(rows)], learner.ranking_loss
        history, best_epoch = learner.history, learner.kept and learner.kept.number
        rows.append({"trial": len(rows) + 1, "loss": loss, "outcome": outcome, **settings, "epochs": len(history)})
        rows[-1].update(best_epoch=best_epoch, seconds=round(sum(epoch.seconds for epoch in history), 3))
        listed = ", ".join(f"{name} {value:g}" for name, value in settings.items())
        session.notice(
            f"trial {len(rows)} of {len(learners)} ({listed}): validation loss {loss:.4g}, "
            f"{outcome} in epoch {len(history)}"
        )

    grace = plan.patience or math.ceil(plan.most_epochs / 4)
    grace = min(grace, defaults.MOST_GRACE_EPOCHS)
    best = yield from best_in_turn(driver, learners, plan.stopping, grace, note, pooling.MOST_TRIALS if pools else 1)
    chosen = pooling.worth_pooling(best)
    return chosen, [{**row, "chosen": learner in chosen} for row, learner in zip(rows, learners)]


def _settings_of(learner: Learner) -> Settings:
    sizes, given = ensemble.settings_of(learner.architecture), learner.recipe.optimizer.arguments
    optimizer = {
        "learning_rate": peak_rate(learner.recipe.optimizer),
        "weight_decay": given.get("weight_decay"),
    }
    return {
        **{name: getattr(sizes, name) for name in SIZES if sizes},
        **{name: value for name, value in optimizer.items() if value is not None},
        "batch_size": learner.recipe.batch_size,
    }


def _space(options: Options, first_settings: Settings) -> Space:
    """Return the search space, which by default has the settings that no argument has fixed."""
    if options.search is not None:
        space = parse_space(options.search)
        for name in sorted(space.keys() & SIZES - first_settings.keys()):
            message = f'search names "{name}", which only the default network has'
            raise PgKerasError(INVALID_PARAMETER, message, hint="Leave out either it or architecture.")
        return space
    fixed = {*SIZES} if options.architecture is not None else set()
    fixed |= {*_OF_THE_OPTIMIZER} if options.optimizer is not None else set()
    fixed |= {"batch_size"} if options.batch_size is not None else set()
    space = {name: values for name, values in defaults.search_space(first_settings).items() if name not in fixed}
    if not space:
        message = "the arguments fix every setting, so trials have nothing to vary"
        raise PgKerasError(INVALID_PARAMETER, message, hint="Name the settings to vary in search.")
    return space


def _learner(options: Options, plan: Plan, first_settings: Settings, settings: Settings) -> Learner:
    network, recipe = plan.design.network, plan.design.recipe
    if sizes := ensemble.settings_of(network):
        sizes = replace(sizes, members=int(settings["members"]), units=int(settings["units"]))
        network = sizes.architecture(plan.design.rows)
    rate = settings.get("learning_rate")
    arguments = dict((recipe.optimizer if rate is None else with_peak_rate(recipe.optimizer, rate)).arguments)
    if "weight_decay" in settings:
        arguments["weight_decay"] = settings["weight_decay"]
    # The moving average must span as many epochs at the trial's batch size.
    if options.optimizer is None and "ema_momentum" in arguments:
        forgotten = (1 - arguments["ema_momentum"]) * settings["batch_size"] / first_settings["batch_size"]
        arguments["ema_momentum"] = round(max(0, 1 - forgotten), 6)
    optimizer = Call(recipe.optimizer.name, arguments)
    recipe = replace(recipe, optimizer=optimizer, batch_size=int(settings["batch_size"]))
    return Learner(network, plan.scheduled(recipe))
