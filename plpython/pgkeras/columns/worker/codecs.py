"""What the worker needs of every kind of column. A kind's module has one class, named CODEC.

A *column* is an array with an entry for each row. Only the methods for an export may import Keras, and only when
they are called, since a worker that serves a dense network never loads it.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from pgkeras.columns.registry import kind_module
from pgkeras.columns.spec import Extra, Feature, Part, Target
from pgkeras.networks.inputs.registry import GROUPS

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFeature = TypeVar("AnyFeature", bound=Feature)
AnyTarget = TypeVar("AnyTarget", bound=Target)

Tensor = Any
Metric = Any
"""This stands for the class of that name in worker/metrics/metric.py."""
Metrics = dict[str, float]

NULL_INTEGER = -(2**63)
"""This value stands for NULL in an export's input of the type int64."""


_Shares: Any = functools.partial(namedtuple, defaults=[None] * len(GROUPS))("Shares", [each.KIND for each in GROUPS])


class Slots(_Shares):
    """A feature's share of each group of inputs, under the group's name, such as `values` or `codes`.

    A share is a float32 array or Keras tensor of the shape (rows, the feature's width in that group), or None.
    """


class Measurer(Protocol):
    def add(self, column: np.ndarray) -> None: ...

    def report(self) -> dict[str, Any]:
        """Return the statistics as JSON, for the kind's `with_statistics` in the backend."""


@runtime_checkable
class SupervisedMeasurer(Protocol):
    """A measurer that has this method gets the target's column too, and its `add` is not called."""

    def add_with_target(self, column: np.ndarray, target: np.ndarray) -> None: ...


class Codec(ABC, Generic[AnyPart]):
    def __init__(self, part: AnyPart) -> None:
        self.part = part

    @property
    @abstractmethod
    def field_type(self) -> np.dtype:
        """Return the type of the field that `field_sql` writes.

        With `object`, its length varies and `field_end` finds it.
        """

    def field_end(self, buffer: bytes, start: int) -> int:
        return start + self.field_type.itemsize

    def prepared(self, field: np.ndarray) -> np.ndarray:
        """Convert fields of varying length to a form that is quicker to read. A fit does this once."""
        return field

    @abstractmethod
    def read(self, field: np.ndarray) -> np.ndarray:
        """Convert the field of some records to a column, and check its values."""

    def step_counts(self, column: np.ndarray) -> np.ndarray:
        """For an array, return the length of each row's first axis."""
        return np.full(len(column), self.part.row_shape[0])

    def cropped(self, column: np.ndarray) -> np.ndarray:
        """Return the column without any steps beyond those of the longest training row."""
        return column

    def measurer(self) -> Measurer | None:
        return None


class FeatureCodec(Codec[AnyFeature]):
    @abstractmethod
    def parse(self, value: Any) -> Any:
        """Convert a JSON value to an entry of the column."""

    def needs_all_digits(self) -> bool:
        """Return whether `parse` wants a Decimal in the place of a float, which may have lost digits."""
        return False

    @abstractmethod
    def encode(self, column: np.ndarray, out: Slots) -> None:
        """Fill every one of the slots."""

    def encode_one(self, entry: Any, out: Slots) -> None:
        """Encode one row. A kind may avoid numpy here, since each numpy call costs a microsecond."""
        self.encode(np.array([entry]), out)

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        """Return the column, with a few numbers in the place of each text, and NaN for a missing text."""
        return column

    def id_counts(self, column: np.ndarray) -> np.ndarray | None:
        """If the column's numbers are also ids, count the rows of each, and then those of all unknown ids."""
        return None

    def stand_in(self, value: float, rounded: float) -> float:
        """Return the number that a model stores in a reference row, in the place of a real row's `value`."""
        return rounded

    def put_mean(self, given: Slots, group: np.ndarray, made: Slots, rows: slice) -> None:
        """For a column of texts, fill some reference `rows` with the mean of a `group` of encoded rows."""

    def corrupted(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return the values with some made unusual, for anomaly detection. The caller moves floats by itself."""
        return values

    def rarities(self, column: np.ndarray, real_rows: int) -> np.ndarray:
        """Return what each value adds to its row's anomaly score. The first `real_rows` are not corrupted."""
        return np.zeros(len(column))

    def coordinates(self, slots: Slots) -> list[np.ndarray]:
        """Return the encoded values in which anomaly detection measures the distance between rows."""
        return [each for each in (slots.values, slots.vectors) if each is not None]

    @property
    @abstractmethod
    def export_guide(self) -> dict[str, Any]:
        """Return how to feed an exported model: the `dtype`, and the `shape` or what stands for `null`."""

    @abstractmethod
    def export(self, column: Tensor) -> Slots:
        """Do what `encode` does, in standard Keras layers and operations.

        A number comes as a float, with NaN for NULL.
        """


class Counts(Protocol):
    """What the metrics of one output need, in a form that adds up across shards."""

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count rows with these weights. Return their predictions, in any form that tells different ones apart."""

    def totals(self) -> dict[str, Any]:
        """Return JSON for the codec's `summarise`. The key `unknown` counts the rows whose label training never saw."""


class TargetCodec(Codec[AnyTarget]):
    HOLDS_CLASS_NUMBERS: ClassVar[bool] = False
    """This says whether the truths are int32 class numbers, rather than float32 rows as wide as the output."""
    TAKES_CLASS_METRICS: ClassVar[bool] = True
    scales: np.ndarray | None = None
    """A regression has a scale for each element, which turns an error into the target's units."""

    def truths(self, column: np.ndarray) -> np.ndarray:
        """Return the values that the loss compares the outputs with."""
        return column

    def exact_truths(self, column: np.ndarray) -> np.ndarray:
        """Return the truths, without rounding a regression's to float32."""
        return self.truths(column)

    @property
    def of_example(self) -> TargetCodec[Any]:
        """Return the codec of the unit that the metrics count, which is a row or one of its steps."""
        return self

    def examples(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the truths, the outputs and the weights of what the metrics count."""
        return truth, output, weights

    def inliers(self, truth: np.ndarray) -> np.ndarray | None:
        """Return a mask of the rows that are not outliers, or None to keep every row."""
        return None

    def values(self, output: np.ndarray) -> np.ndarray:
        """Return the output as probabilities, or in the target's units."""
        return output

    def limited(self, output: np.ndarray) -> np.ndarray:
        """Return the output within the target's limits, still on the network's scale."""
        return output

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the position of each row's label."""
        return np.asarray(probabilities.argmax(axis=1))

    def answers(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one number for each row, and its probability or NaN."""
        values = self.values(output)
        chosen = self.chosen(values)
        return chosen, values[np.arange(len(chosen)), chosen]

    @abstractmethod
    def export(self, output: Tensor) -> Tensor:
        """Do what `values` does, in standard Keras layers and operations."""

    @abstractmethod
    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        """Return new counts for the metrics, which also feed Keras's `metrics`.

        `detailed` adds what only an evaluation reports.
        """

    @staticmethod
    @abstractmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        """Return the metrics that come before Keras's, and those that come after. `rows` is the total weight."""


def feature_codec(feature: Feature) -> FeatureCodec[Any]:
    codec_class: type[FeatureCodec[Any]] = kind_module(feature.KIND, "worker").CODEC
    return codec_class(feature)


def extra_codec(extra: Extra) -> Codec[Any]:
    codec_class: type[Codec[Any]] = kind_module(extra.KIND, "worker").CODEC
    return codec_class(extra)


def target_codec(target: Target) -> TargetCodec[Any]:
    return target_codec_class(target.KIND)(target)


def target_codec_class(kind: str) -> type[TargetCodec[Any]]:
    codec_class: type[TargetCodec[Any]] = kind_module(kind, "worker").CODEC
    return codec_class
