"""A forecaster's network in numpy, so that a forecast never loads TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.spec import serialiser
from pgkeras.spec.network.architecture import Architecture
from pgkeras.tasks.forecast.spec.forecast import MEMBERS, QUANTILES, Forecast
from pgkeras.tasks.forecast.spec.network import dense_shapes
from pgkeras.worker.model.numpy_graph import NumpyGraph
from pgkeras.worker.model.numpy_layers import NeedsKerasError, require


class NumpyNetwork:
    def __init__(self, forecast: Forecast, architecture: Architecture) -> None:
        shapes = dense_shapes(forecast).values()
        try:
            self._graph = NumpyGraph(architecture, row_by_row=True)
            require(self._graph.input_shapes == [*map(tuple, forecast.input_shapes.values())])
            require(self._graph.output_shape == (MEMBERS * len(QUANTILES) * forecast.steps,))
            require(self._graph.weight_count == sum((rows + 1) * units for rows, units in shapes))
        except NeedsKerasError:
            raise serialiser.damaged("Its architecture is not a forecaster's.") from None
        self.weight_count, self.load = self._graph.weight_count, self._graph.load

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return an array of the shape (windows, members, quantiles, steps)."""
        return self._graph(*inputs).reshape(len(inputs[0]), MEMBERS, len(QUANTILES), -1)
