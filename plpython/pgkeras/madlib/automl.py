"""madlib_keras_automl and hyperband_schedule."""

from __future__ import annotations

import random
from typing import Any

from pgkeras.db.session import Session
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.search import Rung, hyperband_schedule, top_bracket
from pgkeras.entry import entry
from pgkeras.madlib import architectures, outputs, results, selection
from pgkeras.madlib.fit import several_fit
from pgkeras.madlib.outputs import OutputRow
from pgkeras.madlib.training import Arguments, Fit
from pgkeras.madlib.trials import Trial
from pgkeras.spec import params
from pgkeras.spec.grids import Configuration, Space
from pgkeras.spec.messages.tools import Suggest, Tried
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
    best_table = outputs.new_table(session, model_selection_table, "_summary")
    if best_table in [fit.table.sibling(suffix) for suffix in ("", "_summary", "_info")]:
        raise invalid("model_selection_table", "another name than those of the model's tables")
    model_ids = architectures.require_ids(session, fit.architecture_table, model_id_list)
    for model_id in model_ids:
        fit.blueprint(model_id)
    space = Space(model_ids, compile_params_grid, fit_params_grid)

    run_search = _hyperband if method == "hyperband" else _hyperopt
    trials = run_search(fit, space, settings, random_state or 0)
    stated = automl_params or ", ".join(f"{key}={value}" for key, value in defaults.items())
    results.write_automl(fit, trials, model_selection_table, method, stated, random_state)
    best = min(trials, key=lambda trial: (trial.loss, trial.key))
    outputs.write(session, best_table, [selection.as_row(best.key, best.configuration, "text")])
    selection.write_summary(session, best_table, fit.arguments.model_arch_table, fit.function_table)
    session.info(f"the best configuration is mst_key {best.key}, with a loss of {best.loss:.4g}")


@entry
def schedule(
    session: Session, schedule_table: str | None, r: int | None, eta: int | None, skip_last: int | None
) -> None:
    table = outputs.new_table(session, schedule_table)
    rungs = _schedule(r, 3 if eta is None else eta, skip_last or 0)
    rows = [
        OutputRow().add("integer", s=rung.bracket, i=rung.round, n_i=rung.learners, r_i=rung.epochs) for rung in rungs
    ]
    outputs.write(session, table, rows, "UNIQUE (s, i)")


def _schedule(r: int | None, eta: int, skip_last: int) -> list[Rung]:
    if eta < 2:
        raise invalid("eta", "greater than 1")
    if r is None or r < eta:
        raise invalid("R", f"at least eta, which is {eta}")
    if not 0 <= skip_last <= top_bracket(r, eta):
        raise invalid("skip_last", f"from 0 to {top_bracket(r, eta)}")
    return hyperband_schedule(r, eta, skip_last)


def _hyperband(fit: Fit, space: Space, settings: dict[str, str], seed: int) -> list[Trial]:
    rungs = _schedule(_setting(settings, "R", 0), _setting(settings, "eta", 0), _setting(settings, "skip_last", 0))
    trials = _drawn(fit, space, sum(rung.learners for rung in rungs if rung.round == 0), seed)
    with fit.search(trials, at_once=rungs[0].learners) as search:
        reached = search.hyperband([trial.learner for trial in trials], rungs)
    for trial in trials:
        trial.rung = reached[trial.learner]
    return trials


def _hyperopt(fit: Fit, space: Space, settings: dict[str, str], seed: int) -> list[Trial]:
    count = _setting(settings, "num_configs", 1)
    iterations = _setting(settings, "num_iterations", 1)
    algorithm = settings["algorithm"].lower()
    if algorithm == "tpe":
        return _tree_of_parzen_estimators(fit, space, count, iterations, seed)
    if algorithm != "rand":
        raise invalid("algorithm", "tpe or rand")
    trials = _drawn(fit, space, count, seed)
    with fit.search(trials, at_once=count) as search:
        search.train_all([trial.learner for trial in trials], iterations)
    return trials


def _tree_of_parzen_estimators(fit: Fit, space: Space, count: int, iterations: int, seed: int) -> list[Trial]:
    """Search with Optuna, which suggests a few configurations at a time from the losses of the earlier ones."""
    space.check_count(count)
    picks: dict[Trial, dict[str, float]] = {}
    # The trials are not known yet, so a sample of the space stands in for them, and shows its faults early.
    with fit.search(_drawn(fit, space, _SAMPLE, seed), at_once=1) as search:

        def propose(wanted: int) -> list[Learner]:
            tried = [Tried(its_picks, trial.loss) for trial, its_picks in picks.items()]
            request = Suggest(space.model_ids, space.compile_grid, space.fit_grid, tried, wanted, count, seed)
            learners = []
            for suggestion in search.driver.cluster.ask_here(request).suggestions:
                configuration = Configuration(suggestion.model_id, suggestion.compile_params, suggestion.fit_params)
                trial = fit.new_trial(len(picks) + 1, configuration)
                picks[trial] = suggestion.picks
                learners.append(trial.learner)
            return learners

        search.train_proposed(propose, count, iterations)
    return list(picks)


def _setting(settings: dict[str, str], key: str, least: int) -> int:
    return params.whole_number(settings, key, least) or least


def _drawn(fit: Fit, space: Space, count: int, seed: int) -> list[Trial]:
    space.check_count(count)
    generator = random.Random(str(seed))
    return [fit.new_trial(key, space.draw(generator)) for key in range(1, count + 1)]
