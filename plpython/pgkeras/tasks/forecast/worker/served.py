"""A stored forecaster, loaded to forecast or to be backtested."""

from __future__ import annotations

import numpy as np
import orjson

from pgkeras import requests
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.serving import Applied, Form, Question
from pgkeras.spec.network.architecture import Architecture
from pgkeras.tasks.forecast.spec.encoding import forecast_of
from pgkeras.tasks.forecast.spec.forecast import wrong_use
from pgkeras.tasks.forecast.worker.aligned import Aligned
from pgkeras.tasks.forecast.worker.backtest import Totals
from pgkeras.tasks.forecast.worker.examples import folds
from pgkeras.tasks.forecast.worker.methods import Methods
from pgkeras.tasks.forecast.worker.numpy_network import NumpyNetwork
from pgkeras.tasks.forecast.worker.panel import Panel
from pgkeras.tasks.forecast.worker.reading import Records, Rows
from pgkeras.worker.model.served import ServedModel

_OVERHEAD_BYTES = 256 * 1024
_MAX_ANSWER_VALUES = 32 * 1024**2
_LARGEST = np.finfo(np.float64).max


class ServedForecaster(ServedModel):
    """A forecaster answers only for buffers of series."""

    def __init__(self, architecture: Architecture, encoding: Encoding) -> None:
        self._forecast = forecast_of(encoding)
        self._numpy = NumpyNetwork(self._forecast, architecture)
        super().__init__(4 * self._numpy.weight_count)

    @property
    def memory_bytes(self) -> int:
        return self.weight_bytes + _OVERHEAD_BYTES

    def prepare(self) -> None:
        self._numpy.load(self.weights)

    def predict_buffer(self, buffer: Payload, form: Form) -> Applied:
        """Return the text of an array with a text for each series, or the text of a Backtest."""
        if not isinstance(question := form, Question):
            raise wrong_use("the model")
        series = Records(self._forecast, buffer)
        if not 0 < question.coverage < 1 or len(series) * 4 * self._forecast.steps > _MAX_ANSWER_VALUES:
            raise requests.malformed("The coverage or the number of series is out of range.")
        aligned = Aligned(Rows(self._forecast, series))
        answer = self._forecasts(aligned, question) if question.purpose == "forecast" else self._test(aligned, question)
        warning = None if question.purpose == "validate" else aligned.checks.warning(question.source)
        return Applied(found=True, payload=answer, warning=warning)

    def _forecasts(self, aligned: Aligned, question: Question) -> bytes:
        """Return a float8[] text for each series.

        It has Aligned.times_ahead, the forecasts, the lower bounds and the upper bounds.
        """
        forecast, count = self._forecast, len(aligned.rows)
        if forecast.known:
            aligned.checks.require_future_rows(question.source, aligned.is_closed_ahead)
        values = np.empty((count, 3 * forecast.steps))
        for panel in aligned.panels(np.zeros(count, np.int64), np.ones(count, bool)):
            blended = self._methods(panel).blended(forecast.blend)
            middle = blended.median if question.statistic == "median" else blended.mean
            with np.errstate(over="ignore"):
                found = np.hstack([middle, *blended.bounds(forecast, question.coverage)]) * panel.magnitude[:, None]
            # Adding zero turns a negative zero into zero.
            values[panel.members] = np.clip(found, -_LARGEST, _LARGEST) + 0.0
        values[np.abs(values) < np.finfo(np.float64).tiny] = 0  # Older servers refuse to read subnormal numbers.
        text = orjson.dumps(np.hstack([aligned.times_ahead(), values]), option=orjson.OPT_SERIALIZE_NUMPY)
        return b"{%b}" % text[1:-1].replace(b"[", b'"{').replace(b"]", b'}"')

    def _test(self, aligned: Aligned, question: Question) -> bytes:
        forecast, lengths, validates = self._forecast, aligned.lengths, question.purpose == "validate"
        last_horizon = [(np.full_like(lengths, forecast.horizon), lengths > forecast.horizon)]
        tests = list(folds(forecast, lengths)) if validates else last_horizon
        totals = Totals(forecast, question.coverage, validates)
        for held, chosen in tests:
            for panel in aligned.panels(held, chosen):
                totals.add(panel, self._methods(panel))
        is_tested = tests[0][1]
        tested = int(is_tested.sum())
        seen = 0 if forecast.latest is None else int((aligned.last_times[is_tested] <= forecast.latest).sum())
        return codec.to_text(totals.result(tested, len(lengths) - tested, seen)).encode()

    def _methods(self, panel: Panel) -> Methods:
        return Methods(self._forecast, self._numpy if self._forecast.blend[0] else None, panel)
