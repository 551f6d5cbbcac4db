"""An image file, as the vector that a pretrained encoder gives for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.embedded.spec import Embedded


@dataclass
class EmbeddedImage(Embedded):
    KIND: ClassVar[str] = "embedded_image"
    IS_TEXT: ClassVar[bool] = False
    IS_FILE: ClassVar[bool] = True

    @property
    def shown_type(self) -> str:
        return "image"
