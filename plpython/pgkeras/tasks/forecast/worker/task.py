"""In forecasting, a record is a whole series, and the examples are windows cut from it."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import requests
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Layout, Sampling
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker.examples import SeriesDecoder
from pgkeras.tasks.forecast.worker.served import ServedForecaster
from pgkeras.tasks.forecast.worker.survey import survey_pass
from pgkeras.tasks.worker import RowLosses, Task
from pgkeras.worker.data.buffers import Pass


class ForecastTask(Task):
    def measuring_pass(self, encoding: Encoding) -> Pass:
        forecast = encoding.targets[0]
        assert isinstance(forecast, Forecast)
        return survey_pass(forecast)

    def training_data(self, encoding: Encoding, layout: Layout) -> SeriesDecoder:
        if not isinstance(layout, Sampling):
            raise requests.malformed("The layout is not one of series.")
        return SeriesDecoder(encoding, layout)

    def loss_function(self, recipe: Recipe, units: Sequence[int]) -> RowLosses:
        from pgkeras.tasks.forecast.worker.loss import pinball_losses

        return pinball_losses

    def served(
        self, architecture: Architecture, encoding: Encoding, recipe: Recipe, with_keras: bool
    ) -> ServedForecaster:
        return ServedForecaster(architecture, encoding)


TASK = ForecastTask()
