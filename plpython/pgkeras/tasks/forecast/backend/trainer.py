"""Training a forecaster: first without the ends of the series, which judge and calibrate it, and then on all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pgkeras.tasks.forecast.backend import applying
from pgkeras.tasks.forecast.backend import calibration
from pgkeras.tasks.forecast.backend.plan import PATIENCE, Plan
from pgkeras.tasks.forecast.backend.surveying import encoding_of
from pgkeras.db.models import Model, Training
from pgkeras.db.session import Row
from pgkeras.db.store import scratch_model
from pgkeras.engine.driver.averaging import RowWeightedMean
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Driver, Strategy
from pgkeras.engine.driver.evaluation import EpochScores
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.passes import Passes
from pgkeras.engine.driver.progress import Notices, metrics_of
from pgkeras.engine.driver.schedules import Averaged
from pgkeras.engine.driver.stopping import FixedEpochs, Patience, Stopping
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.engine.serving.scoring import scorer_on
from pgkeras.errors import OUT_OF_RANGE, PgKerasError
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.messages.serving import Question
from pgkeras.spec.records import to_json
from pgkeras.tasks.forecast.spec import network
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import Backtest

_LAST_EPOCHS = 0.4
"""Those on the whole series, as a share of those before."""
_LEAST_GAIN = 0.002
_VALIDATED_BUFFERS = 2
"""Of each shard."""


@dataclass
class Trained:
    model: Model
    weights: list[bytes]
    validation: Backtest
    best_epoch: int | None
    history: list[Row]
    metrics: dict[str, float] | None


@dataclass
class Trainer:
    cluster: Cluster
    packed: Packed
    plan: Plan
    seed: int

    def train(self, forecast: Forecast, stops_early: bool) -> Trained:
        plan = self.plan
        forecast = replace(forecast, units=plan.units, folds=plan.folds)
        first = Learner(network.architecture(forecast), plan.recipe)
        if plan.most_epochs:
            patient = Patience(plan.most_epochs, PATIENCE, _LEAST_GAIN)
            self._run(forecast, first, patient if stops_early else FixedEpochs(plan.most_epochs), holds_out=True)
        else:
            first.keras_json = to_json(first.architecture)
            shapes = network.dense_shapes(forecast).values()
            first.state.weights = [bytes(sum(4 * (rows + 1) * units for rows, units in shapes))]

        has_network = plan.most_epochs > 0
        forecast = replace(forecast, blend=calibration.usual_blend(has_network))
        forecast = replace(forecast, blend=calibration.chosen_blend(self._validate(forecast, first), has_network))
        validation = self._validate(forecast, first)
        forecast = replace(forecast, stretches=calibration.chosen_stretches(validation, has_network))

        last = Learner(first.architecture, plan.recipe, first.state, first.epochs, keras_json=first.keras_json)
        if first.kept and forecast.blend[0]:
            self._run(forecast, last, FixedEpochs(math.ceil(_LAST_EPOCHS * first.kept.number)), holds_out=False)
        kept = last.kept or first.kept
        history = [
            {"epoch": epoch.number, "split": split, "metric": name, "value": value, "seconds": epoch.seconds}
            for epoch in [*first.history, *last.history]
            for split, metrics in metrics_of(epoch).items()
            for name, value in metrics.items()
        ]
        best_epoch = first.kept.number if first.kept else None
        metrics = metrics_of(kept)["training"] if kept else None
        return Trained(_model(forecast, last), last.state.weights, validation, best_epoch, history, metrics)

    def _run(self, forecast: Forecast, learner: Learner, stopping: Stopping, holds_out: bool) -> None:
        layout = self.plan.sampling(holds_out)
        driver = Driver(
            self.cluster, self.packed, encoding_of(forecast), self.seed, self.plan.recipe.batch_size, layout
        )
        if holds_out:
            driver.start(learner, threads=1)
        else:
            self.cluster.session.notice("training on, with the ends of the series that were held out")
        notices = Notices(self.cluster.session, stopping)
        driver.train([learner], Strategy(Averaged(RowWeightedMean()), _Ends(holds_out), stopping, notices.report))

    def _validate(self, forecast: Forecast, learner: Learner) -> Backtest:
        """Through the code that will forecast."""
        buffers = f"SELECT buffer FROM {self.packed.table.sql} WHERE n < {_VALIDATED_BUFFERS}"
        session, model = self.cluster.session, _model(forecast, learner)
        with scratch_model(session, model, learner.state.weights) as stored, scorer_on(self.cluster, stored) as scorer:
            return applying.backtest(scorer, buffers, Question("validate", applying.USUAL_COVERAGE, ""))


@dataclass(frozen=True)
class _Ends:
    """Evaluates an epoch by the held-out ends of the series in each shard's first buffer."""

    are_held_out: bool

    def evaluate(self, passes: Passes, trained: Mapping[Learner, Scores], epoch: int, most_epochs: int) -> EpochScores:
        ((learner, scores),) = trained.items()
        if not math.isfinite(scores.loss):
            raise PgKerasError(
                OUT_OF_RANGE, f"the loss became NaN or infinite in epoch {epoch}", "No model was stored."
            )
        evaluated = {"training": scores}
        if self.are_held_out:
            (ends,) = passes.score([learner], TRAINING, sample=True)
            if ends.rows and ends.outputs[0]:
                evaluated["validation"] = ends
        return {learner: evaluated}

    def conclude(self, passes: Passes, learners: Sequence[Learner]) -> None:
        pass


def _model(forecast: Forecast, learner: Learner) -> Model:
    training = Training(learner.recipe, learner.epochs, learner.state.iterations)
    return Model(learner.keras_json, encoding_of(forecast), training)
