"""A Keras metric or a custom function on one output, kept as a state that adds up across shards."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError
from pgkeras.spec.calls import Call, plain_name
from pgkeras.spec.row_formulas import is_plain_accuracy
from pgkeras.worker import custom
from pgkeras.worker.complaints import complaint
from pgkeras.worker.metrics.metric import Metric
from pgkeras.worker.model import choices

# These keep running means or whole columns, which do not add up across shards.
_UNMERGEABLE = ("pearsoncorrelation", "concordancecorrelation")
_EVALUATED_ANYWAY = ("f1", "f1_macro", "macro_f1", "macro_precision", "macro_recall")
_MAX_THRESHOLDS = 100_000
_MAX_CLASSES = 1000


class KerasMetric(Metric):
    def __init__(self, call: Call, units: int, of_classes: bool, function_table: str | None = None) -> None:
        self._class_count = max(2, units) if of_classes else None
        function = custom.find(function_table, call.name)
        found = function or find_metric(call, units)
        # Of a custom function's name, only a leading "sparse" says anything about what it takes.
        custom_name = "sparse" if call.name.lower().startswith("sparse") else "custom"
        super().__init__(call, custom_name if function else found.__name__, units)
        self._check_arguments(found)
        self._metric = self._create(found)
        self._rehearse()

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> None:
        sample_weight = None if (weights == 1).all() else weights.astype(np.float32)
        self._metric.update_state(truth.astype(np.float32), output.astype(np.float32), sample_weight)

    def state(self) -> list[Any]:
        return [variable.numpy().tolist() for variable in self._metric.variables]

    def value_of(self, states: Sequence[list[Any]]) -> float:
        for variable, parts in zip(self._metric.variables, zip(*states, strict=True), strict=True):
            variable.assign(np.sum(np.array(parts), axis=0))
        return float(np.asarray(self._metric.result()).item())

    def _check_arguments(self, found: Any) -> None:
        choices.check_keywords(self.call, "metric", choices.keywords(found) - {"dtype"})
        ranges = {
            "num_thresholds": (2, _MAX_THRESHOLDS),
            "num_labels": (1, self._units),
            "num_classes": (self._class_count or 1, _MAX_CLASSES),  # Keras passes over the rows of further classes.
        }
        for key, (least, most) in ranges.items():
            value = self.call.arguments.get(key)
            if isinstance(value, (int, float)) and not least <= value <= most:
                raise choices.wrong_value(self.call, "metric", key, f"at least {least} and at most {most}")

    def _create(self, found: Any) -> keras.metrics.Metric:
        arguments = {"name": self.call.name, **self.call.arguments}
        if self._class_count:
            arguments.pop("from_logits", None)
        if inspect.isclass(found):
            return choices.create(found, arguments, self.call, "metric")
        return keras.metrics.MeanMetricWrapper(found, **arguments)

    def _rehearse(self) -> None:
        """Feed the metric two dummy rows.

        That creates any variables that depend on the width and shows any mismatch.
        """
        width = self._class_count or self._units
        output = np.full((2, width), 1 / width)
        try:
            if self._class_count:
                self.add_classes(np.zeros(2, np.int32), output, np.ones(2))
            else:
                self.add(np.zeros_like(output), output, np.ones(2))
            result = self._metric.result()
        except Exception as error:  # Keras checks few arguments, so a wrong one can raise anything.
            message = f'metric "{self.call}" does not fit an output of width {self._units}'
            raise PgKerasError(INVALID_PARAMETER, message, complaint(error)) from None
        if keras.ops.size(result) != 1:
            raise PgKerasError(
                INVALID_PARAMETER,
                f'metric "{self.call}" gives several numbers instead of one',
                hint="Give it one threshold, or an average such as F1Score(average='macro').",
            )
        self._metric.reset_state()


def find_metric(call: Call, units: int) -> Any:
    """Return the Keras class or function that the call names."""
    if is_plain_accuracy(call):
        return keras.metrics.BinaryAccuracy if units == 1 else keras.metrics.CategoricalAccuracy
    if call.name.lower() in _EVALUATED_ANYWAY:
        hint = (
            "madlib_evaluate always gives macro_f1, macro_precision and macro_recall for classes. "
            "To follow F1 in each epoch, use F1Score(average='macro'), which on one sigmoid unit is the second label's."
        )
        raise PgKerasError(INVALID_PARAMETER, f'unknown metric "{call.name}"', hint=hint)
    if plain_name(call.name) in _UNMERGEABLE:
        raise PgKerasError(
            FEATURE_NOT_SUPPORTED,
            f'metric "{call.name}" is not supported',
            "It correlates the values within a batch or a row, so its parts cannot be added up across shards.",
        )
    return choices.resolve(call.name, keras.metrics, "metric", also=["accuracy"])
