"""Training a forecaster: first without the ends of the series, which validate and calibrate it, and then on all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from pgkeras.db import store
from pgkeras.db.models import Model, Training
from pgkeras.db.names import Destination, Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.averaging import RowWeightedMean
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Driver, Run, Strategy
from pgkeras.engine.driver.epochs import history_rows
from pgkeras.engine.driver.evaluation import EpochScores
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.passes import Passes
from pgkeras.engine.driver.progress import Notices, metrics_of
from pgkeras.engine.driver.schedules import Averaged
from pgkeras.engine.driver.stopping import FixedEpochs, Patience, Stopping
from pgkeras.engine.fitting.trainer import Fitted, Trainer
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.engine.serving.scoring import scorer_on
from pgkeras.errors import OUT_OF_RANGE, PgKerasError
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.messages.serving import Question
from pgkeras.spec.serialiser import to_json
from pgkeras.tasks.forecast.backend import applying, calibration, fill, steps, wording
from pgkeras.tasks.forecast.backend.columns import first_forecast
from pgkeras.tasks.forecast.backend.options import Options
from pgkeras.tasks.forecast.backend.packing import BUFFER_BYTES, dealt_series, series_records
from pgkeras.tasks.forecast.backend.plan import PATIENCE, default_shards, is_enough, make_plan
from pgkeras.tasks.forecast.backend.surveying import surveyed
from pgkeras.tasks.forecast.spec import network
from pgkeras.tasks.forecast.spec.encoding import encoding_of
from pgkeras.tasks.forecast.spec.forecast import METHOD_VERSION, Forecast
from pgkeras.tasks.forecast.spec.messages import Backtest

_LAST_EPOCHS = 0.4
"""The second run, on the whole series, has this share of the first run's epochs."""
_LEAST_GAIN = 0.002
_VALIDATED_BUFFERS = 2
"""Validation reads this many buffers of each shard."""
_EXISTS_HINT = "Pass replace := true to overwrite the model."


class ForecastTrainer(Trainer):
    def __init__(self, session: Session, options: Options, source: Relation) -> None:
        self._session, self._options, self._source = session, options, source
        self._seed = options.seed or 0

    def claim(self) -> Destination:
        options = self._options
        return store.claim(self._session, options.model, bool(options.replace), ["_summary", "_state"], _EXISTS_HINT)

    def survey(self, cluster: Cluster, until_packed: ExitStack) -> int:
        session, options = self._session, self._options
        forecast, self._rows, self._zone = first_forecast(session, options, self._source)
        self._stated = None if options.step is None else steps.stated_clock(session, options.step, forecast.time_type)
        seasons = None if options.seasons is None else sorted(set(options.seasons))
        self._forecast = replace(forecast, seasons=seasons, method_version=METHOD_VERSION)
        self._cluster, shards = cluster, options.shards or default_shards(self._rows)
        # The workers import Keras while the rows are packed.
        cluster.open(shards, import_keras=is_enough(self._rows, forecast.horizon))
        return shards

    def pack(self, packed: Packed) -> None:
        forecast, self._packed = self._forecast, packed
        records = series_records(self._session, forecast, self._source, self._zone)
        buffers = math.ceil(self._rows * forecast.row_bytes / packed.shards / BUFFER_BYTES) if forecast.series else 1
        packed.add_buffers(dealt_series(self._session, records, packed.shards, buffers, self._seed))

    def measure(self) -> None:
        forecast, extent = surveyed(self._cluster, self._packed, self._forecast, self._zone, self._stated)
        fill.refuse_outlying_end(self._session, forecast, self._source)
        if extent.doubtful_steps and self._options.fill is None:
            raise fill.missing_argument(forecast.name, extent.doubtful_steps)
        self._session.notice(wording.overview(forecast, extent))
        if extent.closed:
            self._session.notice(wording.skipped_values(extent))
        if extent.gaps:
            self._session.notice(wording.gaps(extent))
        if extent.outliers:
            self._session.notice(wording.outliers(extent))
        self._extent, self._plan = extent, make_plan(forecast, extent, self._packed.shards, self._options.epochs)
        self._forecast = replace(forecast, units=self._plan.units, folds=self._plan.folds)

    def runs(self) -> Iterator[Run]:
        plan, forecast = self._plan, self._forecast
        self._first = first = Learner(network.architecture(forecast), plan.recipe)
        if plan.most_epochs:
            patient, fixed = Patience(plan.most_epochs, PATIENCE, _LEAST_GAIN), FixedEpochs(plan.most_epochs)
            yield self._run(forecast, first, patient if self._options.epochs is None else fixed, holds_out=True)
        else:
            first.keras_json = to_json(first.architecture)
            shapes = network.dense_shapes(forecast).values()
            first.state.weights = [bytes(sum(4 * (rows + 1) * units for rows, units in shapes))]

        has_network = plan.most_epochs > 0
        forecast = replace(forecast, blend=calibration.usual_blend(has_network))
        forecast = replace(forecast, blend=calibration.chosen_blend(self._validate(forecast, first), has_network))
        self._validation = self._validate(forecast, first)
        self._forecast = replace(forecast, stretches=calibration.chosen_stretches(self._validation, has_network))

        self._last = Learner(first.architecture, plan.recipe, first.state, first.epochs, keras_json=first.keras_json)
        if first.kept and forecast.blend[0]:
            epochs = FixedEpochs(math.ceil(_LAST_EPOCHS * first.kept.number))
            yield self._run(self._forecast, self._last, epochs, holds_out=False)

    def finish(self) -> Fitted:
        forecast, first, last, validation = self._forecast, self._first, self._last, self._validation
        self._session.notice(wording.outcome(forecast, self._extent, has_network=bool(first.history)))
        kept, metrics = last.kept or first.kept, applying.metrics(validation)
        del metrics["coverage"]  # The intervals were calibrated on those very values.
        result = {
            "features": [column.name for column in forecast.known],
            "series": self._extent.series,
            "step": str(forecast.clock),
            "seasons": forecast.seasons,
            "horizon": forecast.horizon,
            "blend": dict(zip(("network", "smoothing", "seasonal_naive"), forecast.blend)),
            "rows": self._extent.rows,
            "validation_rows": int(validation.counts.get("mae", 0)),
            "epochs": last.epochs,
            "best_epoch": first.kept.number if first.kept else None,
            "metrics": metrics_of(kept)["training"] if kept else None,
            "validation_metrics": metrics if validation.series else None,
        }
        arguments = {**asdict(self._options), "seed": self._seed, "shards": self._packed.shards}
        arguments["given"] = asdict(self._options)
        history = history_rows([*first.history, *last.history])
        return Fitted(
            _model(forecast, last),
            State(last.state.weights),
            str(self._source),
            result,
            arguments,
            history,
            can_train_on=False,
        )

    def _run(self, forecast: Forecast, learner: Learner, stopping: Stopping, holds_out: bool) -> Run:
        batch_size, layout = self._plan.recipe.batch_size, self._plan.sampling(holds_out)
        driver = Driver(self._cluster, self._packed, encoding_of(forecast), self._seed, batch_size, layout)
        if holds_out:
            driver.start(learner, threads=1)
        else:
            self._session.notice("training on, with the ends of the series that were held out")
        report = Notices(self._session, stopping).report
        return Run(driver, [learner], Strategy(Averaged(RowWeightedMean()), _Ends(holds_out), stopping, report))

    def _validate(self, forecast: Forecast, learner: Learner) -> Backtest:
        """Score the held-out ends with the same code that will later forecast."""
        buffers = f"SELECT buffer FROM {self._packed.table.sql} WHERE n < {_VALIDATED_BUFFERS}"
        session, model = self._session, _model(forecast, learner)
        with (
            store.scratch_model(session, model, learner.state.weights) as stored,
            scorer_on(self._cluster, stored) as scorer,
        ):
            return applying.backtest(scorer, buffers, Question("validate", applying.USUAL_COVERAGE, ""))


@dataclass(frozen=True)
class _Ends:
    """Evaluation of an epoch by the held-out ends of the series in each shard's first buffer."""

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
