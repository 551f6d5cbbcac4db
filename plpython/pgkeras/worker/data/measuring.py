"""The pass that tells each kind of column what a shard's training rows are like."""

from __future__ import annotations

from pgkeras.columns.worker.codecs import SupervisedMeasurer
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.passes import Measured
from pgkeras.worker.data.buffers import BufferReader


class MeasuringPass:
    def __init__(self, encoding: Encoding) -> None:
        self._reader = BufferReader(encoding, "records")
        self._measurers = [codec.measurer() for codec in self._reader.codecs]

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._reader.read(buffer)
        in_order = [*columns.features, *columns.targets, *columns.extras.values()]
        for measurer, column in zip(self._measurers, in_order, strict=True):
            if isinstance(measurer, SupervisedMeasurer):
                measurer.add_with_target(column, columns.targets[0])
            elif measurer:
                measurer.add(column)

    def finish(self) -> Measured:
        return Measured([measurer.report() if measurer else {} for measurer in self._measurers])
