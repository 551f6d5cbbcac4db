"""What madlib_keras_fit, madlib_keras_fit_multiple_model and madlib_keras_automl share: inputs, trials and workers."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pgkeras import errors
from pgkeras.db import functions, models, names, store
from pgkeras.db.names import Table
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster, cluster_job
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.driver.search import Arena, Trial
from pgkeras.engine.driver.training import Learner, Scores, State, Trainer, threads_for
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, packed_table
from pgkeras.engine.profile.shapes import fit_inputs
from pgkeras.errors import PgKerasError
from pgkeras.madlib import architectures
from pgkeras.madlib.packed import read_packed
from pgkeras.spec import params
from pgkeras.spec.encoding import Classes
from pgkeras.spec.grids import Configuration
from pgkeras.spec.messages.tools import CheckRecipe
from pgkeras.spec.network import architecture
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

_ACCURACY = ("accuracy", "acc", "categorical_accuracy")
_MAX_MODELS_PER_SITE = 4
"""At once. Each takes a worker, which holds TensorFlow and compiles every network that it meets."""


@dataclass
class Arguments:
    source_table: str | None
    model: str | None
    use_gpus: bool | None
    validation_table: str | None
    metrics_compute_frequency: int | None
    name: str | None
    description: str | None
    warm_start: bool | None = False
    model_arch_table: str | None = None
    object_table: str | None = None


class Blueprint(NamedTuple):
    json: str
    network: Architecture
    weights: list[bytes]


class Fit:
    """One call's checked inputs."""

    def __init__(self, session: Session, arguments: Arguments, suffixes: Sequence[str]) -> None:
        self.session = session
        self.arguments = arguments
        self.start_time = now(session)
        self._started = time.monotonic()
        self.source = read_packed(session, arguments.source_table)
        self.encoding = self.source.encoding
        self.validation = None
        if arguments.validation_table is not None:
            self.validation = read_packed(session, arguments.validation_table)
            self.validation.require_like(session, self.encoding, str(self.source.relation))
        if arguments.metrics_compute_frequency is not None:
            require_positive("metrics_compute_frequency", arguments.metrics_compute_frequency)
        hint = "Drop it first, or pass warm_start to train the model further."
        self.table: Table = store.claim(session, arguments.model, bool(arguments.warm_start), suffixes, hint)
        self.architecture_table = architectures.architecture_table(session, arguments.model_arch_table)
        self.function_table = function_table_name(session, arguments.object_table)
        self._blueprints: dict[int, Blueprint] = {}
        self._warned = False

    def blueprint(self, model_id: int) -> Blueprint:
        if model_id not in self._blueprints:
            text, weights = architectures.read(self.session, self.architecture_table, model_id)
            stated = architecture.normalise(architecture.parse(text))
            network = fit_inputs(stated, self.encoding)
            # The user's JSON is kept as it is, unless it needed an input to be of use.
            self._blueprints[model_id] = Blueprint(text if network is stated else json.dumps(network), network, weights)
        return self._blueprints[model_id]

    def recipe(self, configuration: Configuration) -> Recipe:
        model_id, compile_params, fit_params = configuration
        network, classes = self.blueprint(model_id).network, self.encoding.targets[0].width
        if not self._warned and (warning := params.warning_about(fit_params)):
            self.session.warning(warning)
            self._warned = True
        return params.read_recipe(compile_params, fit_params, self.function_table, network, classes)

    def new_trial(self, key: int, configuration: Configuration) -> Trial:
        self.session.check_interrupts()
        recipe, blueprint = self.recipe(configuration), self.blueprint(configuration.model_id)
        if not recipe.function_table and all(_has_several_classes(target) for target in self.encoding.targets):
            # Accuracy is always counted, and more quickly than Keras would count it.
            recipe = replace(recipe, metrics=[call for call in recipe.metrics if str(call) not in _ACCURACY])
        return Trial(key, configuration, Learner(blueprint.network, recipe, State(list(blueprint.weights))))

    def resume(self, trials: Sequence[Trial], several: bool) -> None:
        """Give the trials the weights in the model table. Of several, those with new keys start afresh."""
        table = models.model_table(self.session, self.arguments.model)
        if models.holds_several(self.session, table) != several:
            function = "madlib_keras_fit" if several else "madlib_keras_fit_multiple_model"
            message = f"{table} holds {'one model' if several else 'several models'}"
            raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint=f"Train it further with {function}.")
        keys = {row["mst_key"] for row in self.session.rows(f"SELECT mst_key FROM {table.sql}")} if several else None
        for trial in trials:
            if keys is None or trial.key in keys:
                stored = models.read_model(self.session, table, trial.key if several else None)
                require_packable(stored)
                self.source.require_like(self.session, stored.encoding, f"the model {table}")
                trial.learner.state = State(list(models.weight_parts(self.session, stored)))
                trial.learner.epochs = stored.training.epochs

    @contextmanager
    def arena(self, trials: Sequence[Trial], at_once: int) -> Iterator[Arena]:
        """Workers and shards for trials like these, of which `at_once` can train side by side."""
        session, source = self.session, self.source
        sites = source.sites[: source.buffers]
        whole = any(each.learner.recipe.buffer_repeats > 1 or each.learner.recipe.buffer_steps for each in trials)
        with watched(session), cluster_job(session, bool(self.arguments.use_gpus)) as cluster:
            cluster.sites = sites
            per_site = min(_MAX_MODELS_PER_SITE, math.ceil(at_once / len(sites)))
            networks = [each.network for each in self._blueprints.values()]
            threads = threads_for(cluster, networks, per_site * cluster.site_count)
            # A batch never held more than a buffer in MADlib.
            trainer = Trainer(cluster, self.encoding, seed=0, most_rows=source.most_rows, layout="madlib")
            trainer.start(trials[0].learner, threads, cluster.site_count, per_site)
            with packed_table(session, cluster.site_count) as packed:
                packed.add_buffers(source.pieces(TRAINING, sites, whole))
                if self.validation:
                    packed.add_buffers(self.validation.pieces(VALIDATION, sites))
                if len(trials) > 1:
                    check_recipes(cluster, [trial.learner.recipe for trial in trials])
                trainer.share_encoding()
                yield Arena(trainer, packed, self.arguments.metrics_compute_frequency, self._report, self._started)

    def _report(self, trials: Sequence[Trial], seconds: float) -> None:
        lines = [f"iteration {trials[0].iterations} took {seconds:.2f} s"]
        for trial in trials:
            if trial.measurements and trial.measurements[-1].iteration == trial.iterations:
                recipe, splits = self.recipe(trial.configuration), trial.measurements[-1].scores
                facts = [
                    f"{split} loss {scores.loss:.4g}"
                    + "".join(f", {call} {metric_value(recipe, scores):.4g}" for call in recipe.metrics)
                    for split, scores in splits.items()
                ]
                lines.append((f"mst_key {trial.key}: " if trial.key else "") + "; ".join(facts))
        self.session.info("\n".join(lines))


def metric_value(recipe: Recipe, scores: Scores) -> float:
    """The recipe's one metric, averaged over the outputs."""
    name = str(recipe.metrics[0])
    return sum(output[name if name in output else "accuracy"] for output in scores.outputs) / len(scores.outputs)


def check_recipes(cluster: Cluster, recipes: Sequence[Recipe]) -> None:
    """Refuse an unknown optimizer, loss or metric now, and not when its configuration's turn comes."""
    for recipe in {repr((each.optimizer, each.loss, each.metrics)): each for each in recipes}.values():
        cluster.session.check_interrupts()
        cluster.ask_here(CheckRecipe(recipe), functions_of=recipe)


def function_table_name(session: Session, object_table: str | None) -> str | None:
    if object_table is None:
        return None
    table = functions.existing_table(session, object_table)
    functions.require_trusted(session, table)
    return str(names.Table(table.schema, table.name))


def require_packable(model: models.StoredModel) -> None:
    """Packed rows are divided by one constant, which does not reproduce what madlib_fit does to its features."""
    if model.encoding.joined or any(feature.divisor is None for feature in model.encoding.features):
        raise PgKerasError(
            errors.WRONG_OBJECT_TYPE,
            f"{model.table} encodes its own features, so it cannot take a packed table",
            hint="Use madlib_evaluate and madlib_fit on the unpacked table.",
        )


def require_positive(name: str, value: Any) -> int:
    if value is None or value < 1:
        raise params.invalid(name, "at least 1")
    return int(value)


def now(session: Session) -> str:
    return str(session.value("SELECT to_json(clock_timestamp()::timestamp) #>> '{}'"))


def _has_several_classes(target: object) -> bool:
    return isinstance(target, Classes) and target.width > 1
