"""Image files that a pretrained encoder reads. Their column holds the vectors, with zeros for a missing image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pgkeras.columns.embedded.worker import EmbeddedCodec
from pgkeras.columns.worker import files
from pgkeras.worker.encoders import loaded


class EmbeddedImageCodec(EmbeddedCodec):
    @property
    def export_guide(self) -> dict[str, Any]:
        return {**super().export_guide, "takes": "the vector that madlib_embed gives for the image, or zeros for NULL"}

    def _input_end(self, buffer: bytes, start: int) -> int:
        return files.field_end(buffer, start)

    def _read_input(self, field: bytes) -> bytes | None:
        return files.read_file(field)

    def _parse_input(self, value: Any) -> bytes | None:
        return files.parse_file(self.part.name, value)

    def _embed(self, inputs: Sequence[bytes]) -> Any:
        return loaded.get(self.part.encoder.digest).embed(inputs, self.part.name)


CODEC = EmbeddedImageCodec
