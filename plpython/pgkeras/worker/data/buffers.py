"""Reading buffers into columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgkeras.columns.weight.spec import Weight
from pgkeras.columns.worker.codecs import Codec, extra_codec, feature_codec, target_codec
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import RowLayout
from pgkeras.spec.serialiser import Message


class Pass(Protocol):
    """One reading of a shard's buffers."""

    def feed(self, buffer: Payload, name: str | None) -> None: ...

    def finish(self) -> Message: ...


class Columns(NamedTuple):
    features: list[np.ndarray]
    targets: list[np.ndarray]
    scaled: bool = False
    """This says whether the features' scaling has been applied already."""
    extras: Mapping[str, np.ndarray] = MappingProxyType({})
    """This has the column of each of the encoding's extras, by its kind."""

    def __len__(self) -> int:
        return len(self.features[0])

    @property
    def weights(self) -> np.ndarray | None:
        return self.extras.get(Weight.KIND)

    def taken(self, rows: np.ndarray | slice) -> Columns:
        features, targets = ([column[rows] for column in side] for side in (self.features, self.targets))
        return Columns(features, targets, self.scaled, {kind: column[rows] for kind, column in self.extras.items()})


class BufferReader:
    """A reader of buffers.

    They hold one record after another in the layout `records`, and otherwise blocks (blocks.py).
    """

    def __init__(self, encoding: Encoding, layout: RowLayout, with_targets: bool = True) -> None:
        self._holds_records = layout == "records"
        self._features = [feature_codec(feature) for feature in encoding.features]
        self._targets = [target_codec(target) for target in encoding.targets] if with_targets else []
        self._extras = [extra_codec(extra) for extra in encoding.extras] if with_targets else []
        self.codecs: list[Codec[Any]] = [*self._features, *self._targets, *self._extras]
        types = {f"f{number}": codec.field_type for number, codec in enumerate(self.codecs)}
        self._record = np.dtype([(name, each) for name, each in types.items() if not each.hasobject])
        self.varying = VaryingRecords(self.codecs)

    def read(self, buffer: Payload) -> Columns:
        columns = self._read_records(buffer) if self._holds_records else self._read_blocks(buffer)
        start, end = len(self._features), len(self._features) + len(self._targets)
        extras = {codec.part.KIND: column for codec, column in zip(self._extras, columns[end:], strict=True)}
        return Columns(columns[:start], columns[start:end], not self._holds_records, extras)

    def fields(self, buffer: Payload) -> list[np.ndarray]:
        """Return each field of a buffer's records, as it was packed."""
        texts: Iterator[np.ndarray] = iter(())
        if self.varying.codecs:
            pieces = self.varying.split(bytes(buffer))
            buffer, texts = b"".join(pieces[:, ::2].flat), iter(pieces.T[1::2])
        size = self._record.itemsize
        table: Any = np.frombuffer(buffer, self._record, _row_count(len(buffer), size)) if size else None
        return [
            next(texts) if codec.field_type.hasobject else table[f"f{number}"]
            for number, codec in enumerate(self.codecs)
        ]

    def _read_records(self, buffer: Payload) -> list[np.ndarray]:
        return [codec.read(field) for codec, field in zip(self.codecs, self.fields(buffer), strict=True)]

    def _read_blocks(self, buffer: Payload) -> list[np.ndarray]:
        """Read a buffer of blocks. Its last bytes, one for each target, give the size of that target's elements."""
        end = max(0, len(buffer) - len(self._targets))
        types: list[np.dtype] = [np.dtype(np.float32)] * len(self._features)
        types += [np.dtype(np.float32 if size == 4 else np.int16) for size in bytes(buffer[end:])]
        widths = [codec.part.width for codec in self.codecs]
        rows = _row_count(end, sum(width * element.itemsize for width, element in zip(widths, types, strict=False)))
        blocks, offset = [], 0
        for width, element in zip(widths, types, strict=True):
            blocks.append(np.frombuffer(buffer, element, rows * width, offset).reshape(rows, width))
            offset += blocks[-1].nbytes
        for number, codec in enumerate(self._targets, len(self._features)):
            if codec.HOLDS_CLASS_NUMBERS:
                blocks[number] = blocks[number].argmax(axis=1)
        return [codec.read(block) for codec, block in zip(self.codecs, blocks, strict=True)]


class VaryingRecords:
    """Records of varying length.

    Each is a run of fixed fields, then for each text its field and another run, which may be empty.
    """

    def __init__(self, codecs: Sequence[Codec[Any]]) -> None:
        self.codecs: list[Codec[Any]] = []
        """These are the codecs of the texts."""
        self._runs = [0]
        for codec in codecs:
            if codec.field_type.hasobject:
                self.codecs.append(codec)
                self._runs.append(0)
            else:
                self._runs[-1] += codec.field_type.itemsize

    def split(self, buffer: bytes) -> np.ndarray:
        """Return the bytes of each run and text in turn, in the shape (rows, pieces)."""
        pieces, end = [], 0
        try:
            while end < len(buffer):
                start, end = end, end + self._runs[0]
                pieces.append(buffer[start:end])
                for codec, run in zip(self.codecs, self._runs[1:], strict=True):
                    start, middle = end, codec.field_end(buffer, end)
                    end = middle + run
                    pieces += buffer[start:middle], buffer[middle:end]
        except ValueError:
            end = -1
        if not 0 < end == len(buffer):
            raise PgKerasError(DATA_EXCEPTION, f"a buffer of {len(buffer)} bytes does not hold whole rows")
        return np.array(pieces, object).reshape(-1, 2 * len(self.codecs) + 1)

    def prepared(self, buffer: bytes) -> bytes:
        pieces = self.split(buffer)
        for codec, field in zip(self.codecs, pieces.T[1::2], strict=True):
            field[:] = codec.prepared(field)
        return b"".join(pieces.flat)


def _row_count(size: int, row_bytes: int) -> int:
    rows, rest = divmod(size, row_bytes)
    if rest or not rows:
        raise PgKerasError(DATA_EXCEPTION, f"a buffer of {size} bytes does not hold whole rows of {row_bytes} bytes")
    return rows
