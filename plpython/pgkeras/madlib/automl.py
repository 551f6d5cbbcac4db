"""madlib_keras_automl and hyperband_schedule."""

from __future__ import annotations

import random
from typing import Any

from pgkeras.db.session import Session
from pgkeras.engine.driver import search
from pgkeras.engine.driver.search import Rung, Trial
from pgkeras.entry import entry
from pgkeras.madlib import architectures, outputs, results, selection
from pgkeras.madlib.fit import several_fit
from pgkeras.madlib.outputs import Record
from pgkeras.madlib.training import Arguments, Fit
from pgkeras.spec import params
from pgkeras.spec.grids import Space
from pgkeras.spec.params import invalid

_DEFAULTS = {
    "hyperband": {"R": "6", "eta": "3", "skip_last": "0"},
    "hyperopt": {"num_configs": "20", "num_iterations": "5", "algorithm": "tpe"},
}
_SAMPLE = 100


@entry
def automl(
    session: Session,
    model_selection_table: str | None,
    model_id_list: list[int | None] | None,
    compile_params_grid: str | None,
    fit_params_grid: str | None,
    automl_method: str | None,
    automl_params: str | None,
    random_state: int | None,
    **shared: Any,
) -> None:
    method = (automl_method or "hyperband").strip().lower()
    if method not in _DEFAULTS:
        raise invalid("automl_method", "'hyperband' or 'hyperopt'")
    defaults = _DEFAULTS[method]
    settings = {**defaults, **params.pairs(automl_params, "automl_params", list(defaults))}
    fit = several_fit(session, Arguments(**shared))
    choice = outputs.new_table(session, model_selection_table, "_summary")
    if choice in [fit.table.sibling(suffix) for suffix in ("", "_summary", "_info")]:
        raise invalid("model_selection_table", "another name than those of the model's tables")
    model_ids = architectures.require_ids(session, fit.architecture_table, model_id_list)
    for model_id in model_ids:
        fit.blueprint(model_id)
    space = Space(model_ids, compile_params_grid, fit_params_grid)

    trials = (_hyperband if method == "hyperband" else _hyperopt)(fit, space, settings, random_state or 0)
    stated = automl_params or ", ".join(f"{key}={value}" for key, value in defaults.items())
    results.write_automl(fit, trials, model_selection_table, method, stated, random_state)
    best = min(trials, key=lambda trial: (trial.loss, trial.key))
    outputs.write(session, choice, [selection.record(best.key, best.configuration, "text")])
    selection.write_summary(session, choice, fit.arguments.model_arch_table, fit.function_table)
    session.info(f"the best configuration is mst_key {best.key}, with a loss of {best.loss:.4g}")


@entry
def schedule(
    session: Session, schedule_table: str | None, r: int | None, eta: int | None, skip_last: int | None
) -> None:
    table = outputs.new_table(session, schedule_table)
    rungs = _schedule(r, 3 if eta is None else eta, skip_last or 0)
    rows = [Record().add("integer", **dict(zip(("s", "i", "n_i", "r_i"), rung))) for rung in rungs]
    outputs.write(session, table, rows, "UNIQUE (s, i)")


def _schedule(r: int | None, eta: int, skip_last: int) -> list[Rung]:
    if eta < 2:
        raise invalid("eta", "greater than 1")
    if r is None or r < eta:
        raise invalid("R", f"at least eta, which is {eta}")
    if not 0 <= skip_last <= search.top_bracket(r, eta):
        raise invalid("skip_last", f"from 0 to {search.top_bracket(r, eta)}")
    return search.hyperband_schedule(r, eta, skip_last)


def _hyperband(fit: Fit, space: Space, settings: dict[str, str], seed: int) -> list[Trial]:
    rungs = _schedule(*(params.whole_number(settings, key, 0) or 0 for key in ("R", "eta", "skip_last")))
    trials = _drawn(fit, space, sum(rung.configurations for rung in rungs if rung.round == 0), seed)
    with fit.arena(trials, at_once=rungs[0].configurations) as arena:
        search.hyperband(arena, rungs, trials)
    return trials


def _hyperopt(fit: Fit, space: Space, settings: dict[str, str], seed: int) -> list[Trial]:
    count, iterations = (params.whole_number(settings, key, 1) or 1 for key in ("num_configs", "num_iterations"))
    algorithm = settings["algorithm"].lower()
    if algorithm == "rand":
        trials = _drawn(fit, space, count, seed)
        with fit.arena(trials, at_once=count) as arena:
            arena.train_together(trials, iterations)
        return trials
    if algorithm != "tpe":
        raise invalid("algorithm", "tpe or rand")
    space.check_count(count)
    # The trials are not known yet, so a sample of the space stands in for them, and shows its faults early.
    with fit.arena(_drawn(fit, space, _SAMPLE, seed), at_once=1) as arena:
        return search.tree_of_parzen_estimators(arena, space, count, iterations, seed, fit.new_trial)


def _drawn(fit: Fit, space: Space, count: int, seed: int) -> list[Trial]:
    space.check_count(count)
    generator = random.Random(str(seed))
    return [fit.new_trial(key, space.draw(generator)) for key in range(1, count + 1)]
