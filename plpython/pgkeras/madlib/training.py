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
from pgkeras.columns.spec import Target
from pgkeras.db import functions, models, names, store
from pgkeras.db.session import Session
from pgkeras.engine.driver.averaging import RowWeightedMean
from pgkeras.engine.driver.cluster import Cluster, cluster_job
from pgkeras.engine.driver.driver import Driver, Strategy
from pgkeras.engine.driver.evaluation import Rescoring
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.parallelism import threads_for
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.driver.schedules import Averaged
from pgkeras.engine.driver.search import Search
from pgkeras.engine.driver.stopping import FixedEpochs
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, packed_table
from pgkeras.engine.survey.shapes import fit_inputs
from pgkeras.errors import PgKerasError
from pgkeras.madlib import architectures
from pgkeras.madlib.packed import read_packed
from pgkeras.madlib.trials import Trial
from pgkeras.networks import families
from pgkeras.spec import params
from pgkeras.spec.grids import Configuration
from pgkeras.spec.messages.tools import CheckRecipe
from pgkeras.spec.network import architecture
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

_ACCURACY = ("accuracy", "acc", "categorical_accuracy")
_MAX_MODELS_PER_SITE = 4
"""A site trains this many at once. Each takes a worker, which holds TensorFlow and compiles every network it meets."""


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
    """One call's checked inputs, and their translation for the driver."""

    def __init__(self, session: Session, arguments: Arguments, suffixes: Sequence[str]) -> None:
        self.session = session
        self.arguments = arguments
        self.start_time = now(session)
        self.started = time.monotonic()
        self.source = read_packed(session, arguments.source_table)
        self.encoding = self.source.encoding
        self.validation = None
        if arguments.validation_table is not None:
            self.validation = read_packed(session, arguments.validation_table)
            self.validation.require_like(self.encoding, str(self.source.relation))
        if arguments.metrics_compute_frequency is not None:
            require_positive("metrics_compute_frequency", arguments.metrics_compute_frequency)
        hint = "Drop it first, or pass warm_start to train the model further."
        self.table = store.claim(session, arguments.model, False, suffixes, hint, resumes=bool(arguments.warm_start))
        self.architecture_table = architectures.architecture_table(session, arguments.model_arch_table)
        self.function_table = function_table_name(session, arguments.object_table)
        self._blueprints: dict[int, Blueprint] = {}
        self._trials: dict[Learner, Trial] = {}
        self._warned = False

    def blueprint(self, model_id: int) -> Blueprint:
        if model_id not in self._blueprints:
            text, weights = architectures.read(self.session, self.architecture_table, model_id)
            stated = families.read(architecture.parse(text))
            network = fit_inputs(stated, self.encoding)
            # The user's JSON is kept as it is, unless it needed an input to be of use.
            self._blueprints[model_id] = Blueprint(text if network is stated else json.dumps(network), network, weights)
        return self._blueprints[model_id]

    def new_trial(self, key: int, configuration: Configuration) -> Trial:
        self.session.check_interrupts()
        blueprint = self.blueprint(configuration.model_id)
        if not self._warned and (warning := params.warning_about(configuration.fit_params)):
            self.session.warning(warning)
            self._warned = True
        classes = self.encoding.targets[0].width
        recipe = params.read_recipe(
            configuration.compile_params, configuration.fit_params, self.function_table, blueprint.network, classes
        )
        learner = Learner(blueprint.network, self._without_accuracy(recipe), State(list(blueprint.weights)))
        self._trials[learner] = Trial(key, configuration, recipe, learner)
        return self._trials[learner]

    def resume(self, trials: Sequence[Trial], several: bool) -> None:
        """Give the trials the weights in the model table. If there are several, those with new keys start afresh."""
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
                self.source.require_like(stored.encoding, f"the model {table}")
                trial.learner.state = State(list(models.weight_parts(self.session, stored)))
                trial.learner.epochs = stored.training.epochs

    def train_alone(self, trial: Trial, iterations: int) -> None:
        evaluator = Rescoring(self.arguments.metrics_compute_frequency, refuses_divergence=True)
        strategy = Strategy(Averaged(RowWeightedMean()), evaluator, FixedEpochs(iterations), self._report)
        with self._driver([trial], at_once=1) as driver:
            driver.train([trial.learner], strategy)

    @contextmanager
    def search(self, trials: Sequence[Trial], at_once: int) -> Iterator[Search]:
        """Set up a search among trials like these, of which `at_once` can train side by side."""
        evaluator = Rescoring(self.arguments.metrics_compute_frequency, refuses_divergence=False)
        with self._driver(trials, at_once) as driver:
            yield Search(driver, evaluator, self._report)

    @contextmanager
    def _driver(self, trials: Sequence[Trial], at_once: int) -> Iterator[Driver]:
        """Set up the driver, with one shard for each site that has buffers of the packed table."""
        session, source = self.session, self.source
        sites = source.sites[: source.buffers]
        per_site = min(_MAX_MODELS_PER_SITE, math.ceil(at_once / len(sites)))
        networks = [blueprint.network for blueprint in self._blueprints.values()]
        recipes = [trial.learner.recipe for trial in trials]
        whole_buffers = any(recipe.buffer_repeats > 1 or recipe.buffer_steps for recipe in recipes)
        with watched(session), cluster_job(session, bool(self.arguments.use_gpus)) as cluster:
            cluster.sites = sites
            with packed_table(session, cluster.site_count) as packed:
                # A batch never held more than a buffer in MADlib.
                driver = Driver(cluster, packed, self.encoding, seed=0, most_rows=source.most_rows, layout="blocks")
                driver.start(trials[0].learner, threads_for(cluster, networks, per_site * cluster.site_count), per_site)
                packed.add_buffers(source.pieces(TRAINING, sites, whole_buffers))
                if self.validation:
                    packed.add_buffers(self.validation.pieces(VALIDATION, sites))
                if len(trials) > 1:
                    check_recipes(cluster, recipes)
                yield driver

    def _without_accuracy(self, recipe: Recipe) -> Recipe:
        """Remove accuracy from the recipe, since pgkeras always counts it, and more quickly than Keras would."""
        if recipe.function_table or not all(_has_several_classes(target) for target in self.encoding.targets):
            return recipe
        return replace(recipe, metrics=[call for call in recipe.metrics if str(call) not in _ACCURACY])

    def _report(self, learners: Sequence[Learner], last: bool) -> None:
        history = learners[0].history
        lines = [f"iteration {len(history)} took {history[-1].seconds:.2f} s"]
        if history[-1].evaluated:
            lines += [self._trials[learner].latest_scores() for learner in learners]
        self.session.info("\n".join(lines))


def check_recipes(cluster: Cluster, recipes: Sequence[Recipe]) -> None:
    """Refuse an unknown optimizer, loss or metric now, and not when its configuration's turn comes."""
    distinct = {repr((recipe.optimizer, recipe.loss, recipe.metrics)): recipe for recipe in recipes}
    for recipe in distinct.values():
        cluster.session.check_interrupts()
        cluster.ask_here(CheckRecipe(recipe), functions_of=recipe)


def function_table_name(session: Session, object_table: str | None) -> str | None:
    if object_table is None:
        return None
    table = functions.existing_table(session, object_table)
    functions.require_trusted(session, table)
    return str(names.Table(table.schema, table.name))


def require_packable(model: models.StoredModel) -> None:
    """Refuse a model whose features need more than division by one constant, which is all that packed rows get."""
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


def _has_several_classes(target: Target) -> bool:
    return target.IS_CLASS and target.width > 1
