"""The plan of a fit: every argument with its default worked out, once."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from pgkeras.db.session import Row
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.parallelism import shard_count, threads_for
from pgkeras.engine.driver.stopping import FixedEpochs, Patience, Stopping
from pgkeras.engine.packing.pack import rows_per_buffer
from pgkeras.networks import ensemble
from pgkeras.spec.learning_rates import plateau_of
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.backend import defaults, image_defaults
from pgkeras.tasks.supervised.backend.design import Design
from pgkeras.tasks.supervised.backend.options import Options

_FEW_STEPS_IN_EPOCH = 40
"""XLA takes as long to compile an ensemble as it saves in two thousand steps, or fifty such epochs."""


@dataclass(frozen=True)
class Plan:
    design: Design
    seed: int
    shards: int
    threads: int
    buffer_rows: int
    validation_share: float
    most_epochs: int
    patience: int | None
    """None turns early stopping off."""
    least_gain: float
    final_epochs: float
    """This is Stop.final_epochs, or 0 if the arguments fix the epochs or the validation rows."""
    tolerance: float

    @property
    def stopping(self) -> Stopping:
        if self.patience is None:
            return FixedEpochs(self.most_epochs)
        shrinkage = self.validation_share and self.design.shrinkage  # A validation table may be of any size.
        gap_penalty = defaults.MOST_GAP_PENALTY * (shrinkage or 0)
        return Patience(self.most_epochs, self.patience, self.least_gain, self.tolerance, gap_penalty)

    @property
    def is_brief(self) -> bool:
        """Tell whether XLA would not repay compiling. `epochs` is ignored, so a resumed fit gives the same bits."""
        target = self.design.encoding.targets[0]
        rows = self.design.rows * target.examples_per_row
        steps = rows / self.shards / self.design.recipe.batch_size
        return steps < _FEW_STEPS_IN_EPOCH and ensemble.settings_of(self.design.network) is not None

    def scheduled(self, recipe: Recipe) -> Recipe:
        """Return the recipe with a schedule for this fit's steps, if it asks for one."""
        return image_defaults.scheduled(recipe, self.design.rows * (1 - self.validation_share), self.most_epochs)

    def arguments(self, options: Options) -> Row:
        """Return the arguments with their defaults filled in, so that the summary can repeat the fit."""
        recipe = self.design.recipe
        return {
            **asdict(options),
            "task": options.stated_task,
            "architecture": None,
            "optimizer": str(recipe.optimizer),
            "loss": str(recipe.loss),
            "batch_size": recipe.batch_size,
            "seed": self.seed,
            "shards": self.shards,
            "threads": self.threads,
            "buffer_size": self.buffer_rows,
            "validation_split": self.validation_share,
            "patience": self.patience,
        }


def make_plan(
    cluster: Cluster, options: Options, design: Design, earlier_seed: int | None, stop: defaults.Stop | None
) -> Plan:
    shards = shard_count(cluster.session, options.shards, design.rows)
    if (sizes := ensemble.settings_of(design.network)) and not sizes.is_dense:
        stop = stop or image_defaults.stop(design.rows)
    averages_weights = bool(design.recipe.optimizer.arguments.get("use_ema"))
    stop = stop or defaults.stop(design.rows, averages_weights and ensemble.settings_of(design.network) is not None)
    if plateau := plateau_of(design.recipe.optimizer):  # The rate gets two chances to fall before the fit gives up.
        stop = stop._replace(patience=max(stop.patience, 3 * max(1, plateau.patience) + 2 * plateau.cooldown))
    patience = options.patience or (None if options.epochs else stop.patience)
    fixing = (options.epochs, options.validation_split, options.validation_table, options.validation_by)
    final_epochs = stop.final_epochs if all(argument is None for argument in fixing) else 0
    validation_share = options.validation_split
    if validation_share is None:
        validates = patience is not None and stop.validates
        validation_share = _default_share(options, design.rows, validates, bool(final_epochs))
    plan = Plan(
        design=design,
        seed=(earlier_seed or 0) if options.seed is None else options.seed,
        shards=shards,
        threads=options.threads or threads_for(cluster, [design.network], shards),
        buffer_rows=rows_per_buffer(design.encoding, options.buffer_size),
        validation_share=validation_share,
        most_epochs=options.epochs or stop.most_epochs,
        patience=patience,
        least_gain=stop.least_gain,
        final_epochs=final_epochs,
        tolerance=stop.tolerance,
    )
    return replace(plan, design=replace(design, recipe=plan.scheduled(design.recipe)))


def _default_share(options: Options, rows: int, validates: bool, ends_on_all_rows: bool) -> float:
    if options.validation_by is not None:
        return defaults.VALIDATION_SHARE
    compares = validates or options.trial_count > 1
    return defaults.validation_share(rows, ends_on_all_rows) if compares and options.validation_table is None else 0
