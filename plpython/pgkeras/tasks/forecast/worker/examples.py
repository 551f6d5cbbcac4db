"""Buffers of series as examples: random windows to train on, and the held-out ends to score."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.protocol import MAX_KEPT_BYTES, Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Sampling
from pgkeras.tasks.forecast.spec.encoding import forecast_of
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker.adjustments import Adjusted
from pgkeras.tasks.forecast.worker.aligned import Aligned
from pgkeras.tasks.forecast.worker.reading import Records, Rows
from pgkeras.tasks.forecast.worker.windows import Windows
from pgkeras.worker.data.examples import Examples

_WINDOWS_PER_SERIES = 8
"""Reading a series costs more than cutting it, so an epoch takes at least so many windows from each that it reads."""
_VALUES_AT_ONCE = 128 * 1024
_MAX_EXAMPLE_VALUES = 64 * 1024**2


class SeriesDecoder:
    """A decoder that gives each series' held-out end. It keeps raw buffers, since every epoch cuts other windows."""

    def __init__(self, encoding: Encoding, sampling: Sampling) -> None:
        self.encoding = encoding
        self.forecast = forecast_of(encoding)
        self.sampling = sampling
        self._kept: dict[str, Records] = {}
        self._kept_bytes = 0

    def for_training(self, seed: int) -> _Sampler:
        return _Sampler(self, np.random.default_rng([seed, 1]))

    def decode(self, buffer: Payload, name: str | None = None) -> Examples:
        aligned = Aligned(Rows(self.forecast, self.records(buffer, name)))
        parts = []
        for held, chosen in folds(self.forecast, aligned.lengths):
            for panel in aligned.panels(held, chosen):
                windows = Windows(self.forecast, Adjusted(self.forecast, panel).panel)
                rows = np.arange(len(panel.members))
                parts.append(_examples(windows, rows, np.full_like(rows, panel.end), True))
        return _joined(self.forecast, parts)

    def records(self, buffer: Payload, name: str | None) -> Records:
        if name is None:
            return Records(self.forecast, buffer)
        if name not in self._kept:
            self._kept_bytes += len(buffer)
            if self._kept_bytes > MAX_KEPT_BYTES:
                raise PgKerasError(LIMIT_EXCEEDED, f"a worker keeps at most {MAX_KEPT_BYTES} bytes of rows")
            self._kept[name] = Records(self.forecast, bytes(buffer))
        return self._kept[name]


class _Sampler:
    """A sampler of windows that draws every series equally often, since all count equally in MASE."""

    def __init__(self, decoder: SeriesDecoder, random: np.random.Generator) -> None:
        self.encoding = decoder.encoding
        self._decoder, self._random = decoder, random

    def decode(self, buffer: Payload, name: str | None = None) -> Examples:
        forecast, sampling = self._decoder.forecast, self._decoder.sampling
        records = self._decoder.records(buffer, name)
        wanted = min(sampling.windows_per_series * len(records), _MAX_EXAMPLE_VALUES / self.encoding.width)
        count = min(len(records), max(1, math.ceil(wanted / _WINDOWS_PER_SERIES)))
        aligned = Aligned(Rows(forecast, records, np.sort(self._random.choice(len(records), count, False)).tolist()))
        held = np.zeros_like(aligned.lengths)
        if sampling.holds_out:
            held = np.max([each * chosen for each, chosen in folds(forecast, aligned.lengths)], axis=0)
        parts = []
        for unadjusted in aligned.panels(held, ~aligned.is_empty):
            panel = Adjusted(forecast, unadjusted).panel
            rows, cuts = self._cuts(panel.past, max(1, round(wanted * len(panel.members) / count)))
            windows, at_once = Windows(forecast, panel), max(1, _VALUES_AT_ONCE // (forecast.window + forecast.steps))
            for start in range(0, len(rows), at_once):
                parts.append(_examples(windows, rows[start : start + at_once], cuts[start : start + at_once], False))
        return _joined(forecast, parts)

    def _cuts(self, past: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw the series and the cuts of some windows. Each cut follows a value, as a forecast does."""
        first = max(0, past.shape[1] - 1 - self._decoder.sampling.reach)
        lines, columns = np.nonzero(~np.isnan(past[:, first:-1]))
        sizes = np.unique_counts(lines).counts
        if not len(sizes):
            return lines, columns
        series = np.sort(self._random.integers(len(sizes), size=count))
        recency = np.sqrt(self._random.random(count))
        drawn = (np.cumsum(sizes) - sizes)[series] + (recency * sizes[series]).astype(np.intp)
        return lines[drawn], first + columns[drawn] + 1


def folds(forecast: Forecast, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield for each fold the number of steps to hold out of each series, and the series that can spare them."""
    last = np.minimum(forecast.horizon, lengths // 2)
    for fold in range(forecast.folds):
        held = last + fold * forecast.horizon
        yield held, (held > 0) & (held <= np.maximum(last, lengths // 4))


def _examples(windows: Windows, rows: np.ndarray, cuts: np.ndarray, with_future: bool) -> Examples:
    cut = windows.cut(rows, cuts)
    return Examples(cut.inputs, [windows.truths(rows, cuts, cut, with_future)])


def _joined(forecast: Forecast, parts: Sequence[Examples]) -> Examples:
    """Join the examples. A pass needs a row, so series that are too short give one row of no weight."""
    if not parts:
        inputs = [np.zeros((1, *shape), np.float32) for shape in forecast.input_shapes.values()]
        return Examples(inputs, [np.zeros((1, forecast.width), np.float32)])
    inputs = [np.concatenate(each) for each in zip(*(part.inputs for part in parts), strict=True)]
    return Examples(inputs, [np.concatenate([part.truths[0] for part in parts])])
