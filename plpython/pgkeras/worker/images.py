"""Decoding untrusted image files with Pillow."""

from __future__ import annotations

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.spec.images import FORMATS_IN_WORDS, SIGNATURES
from pgkeras.worker.complaints import complaint

_BACKGROUND = (128, 128, 128, 255)
"""Grey shows both a black drawing and a white one, where the rest is transparent."""

warnings.filterwarnings("ignore", module="PIL")  # Pillow's warnings would go to the server's log.


def upright_shape(file: bytes, column: str) -> list[int]:
    """Return the height and the width."""
    image = decoded(file, column)
    return [image.height, image.width]


def decoded(file: bytes, column: str | None, least_side: int | None = None) -> Image.Image:
    """Return the first frame, upright and with 8 bits in each channel. A JPEG may shrink down to `least_side`."""
    with _opened(file, column) as image:
        if least_side:
            image.draft(None, (least_side, least_side))
        ImageOps.exif_transpose(image, in_place=True)  # This also decodes the pixels.
        if image.mode == "P":  # A damaged palette fails only when it is applied.
            return image.convert("RGBA" if image.has_transparency_data else "RGB")
        return _with_8_bits(image)


def resized_pixels(file: bytes, column: str, shape: list[int]) -> np.ndarray:
    """Return the whole image as uint8, stretched to a height and a width, with 1, 3 or 4 channels."""
    height, width, channels = shape
    image = decoded(file, column, 2 * max(height, width))
    if image.has_transparency_data and channels < 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, _BACKGROUND), image.convert("RGBA"))
    image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


@contextmanager
def _opened(file: bytes, column: str | None) -> Iterator[Image.Image]:
    """Open an image, of which only the header is read when the block begins. Pillow's other formats are never tried."""
    too_large = errors.LIMIT_EXCEEDED, f"has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(file), formats=[*SIGNATURES])
        if image.height * image.width > limits.MAX_IMAGE_PIXELS:
            raise _refusal(file, column, *too_large)
        yield image
    except (PgKerasError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise _refusal(file, column, *too_large) from None
    except UnidentifiedImageError:
        raise _refusal(file, column, errors.DATA_EXCEPTION, f"is not a {FORMATS_IN_WORDS} image") from None
    except Exception as error:  # Each of Pillow's decoders has exceptions of its own.
        raise _refusal(file, column, errors.DATA_EXCEPTION, "is damaged", complaint(error)) from None


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Scale the image to 8 bits. Pillow would clip deeper values at 255, which turns nearly all of them white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = (0.0, 65535.0) if image.mode.startswith("I;16") else (float(values.min()), float(values.max()))
    return Image.fromarray(np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8))


def _refusal(file: bytes, column: str | None, sqlstate: str, fault: str, detail: str | None = None) -> PgKerasError:
    """Return an error that has the file's digest and none of its content, since the server logs errors."""
    name = "the_column" if column is None else '"' + column.replace('"', '""') + '"'
    digest = hashlib.md5(file, usedforsecurity=False).hexdigest()
    hint = f"Find its row with: WHERE octet_length({name}) = {len(file)} AND md5({name}) = '{digest}'"
    return PgKerasError(
        sqlstate, f"{'the file' if column is None else f'a file in column {name}'} {fault}", detail, hint
    )
