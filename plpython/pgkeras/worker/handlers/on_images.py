"""Looking at image files."""

from __future__ import annotations

from pgkeras.spec.messages.images import ImageShape, MeasureImage
from pgkeras.worker.handlers.context import Context


def measure_image(context: Context, request: MeasureImage) -> ImageShape:
    from pgkeras.worker.images import upright_shape

    return ImageShape(upright_shape(bytes(request.payload), request.column))
