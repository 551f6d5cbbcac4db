"""What `Normalization.adapt()` learnt lies among a file's weights. An import moves it into the architecture."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pgkeras.spec.network.values import Config
from pgkeras.worker.files import archive

_MARK = -1.0
"""No true variance is negative. The mean of a marked layer is its number."""


class AdaptedLayers:
    """The adapted layers of an untrusted config, which are marked there and later get their statistics written in."""

    def __init__(self, document: Any) -> None:
        self._configs: list[Config] = []
        waiting = [document]
        while waiting:
            item = waiting.pop()
            if isinstance(item, dict):
                config: Any = item.get("config")
                is_normalisation = item.get("class_name") == "Normalization" and isinstance(config, dict)
                if is_normalisation and config.get("mean") is None and config.get("variance") is None:
                    config.update(mean=len(self._configs), variance=_MARK)
                    self._configs.append(config)
                waiting.extend(item.values())
            elif isinstance(item, list):
                waiting.extend(item)

    def listen(self, model: Any) -> None:
        """Have Keras hand the marked layers' stored values over when it loads the model's weights."""
        from pgkeras.worker import keras_private  # Keras is loaded only for a file that has passed the checks.

        for layer in keras_private.nested_layers(model):
            if self.is_marked(layer):
                layer.load_own_variables = partial(self._take, layer, keras_private.statistics_shape(layer))

    def is_marked(self, layer: Any) -> bool:
        return np.array_equal(getattr(layer, "input_variance", 0), _MARK)

    def _take(self, layer: Any, shape: tuple[int, ...], store: Any) -> None:
        mean, variance = (np.asarray(store[key], np.float32) for key in "01")
        if not mean.shape == variance.shape == shape:
            raise ValueError(f'the statistics of "{layer.name}" have the wrong shape')
        if not (np.isfinite([mean, variance]).all() and (variance >= 0).all()):
            raise archive.invalid_file(f'The statistics of "{layer.name}" are negative, NaN or infinite.')
        self._configs[int(layer.input_mean)].update(mean=mean.tolist(), variance=variance.tolist())
