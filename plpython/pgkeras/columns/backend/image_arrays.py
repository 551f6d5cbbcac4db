"""Telling an array that is an image from one that only has two or three axes."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from pgkeras.columns.array.spec import Array
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Candidate
from pgkeras.columns.pixels.spec import Pixels
from pgkeras.db.hashing import hash_sql
from pgkeras.db.session import Session
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import shape_text

_LEAST_SIDE = 16
_LEAST_NAMED_SIDE = 4
_MOST_CHANNELS = 4
_SAMPLE_VALUES = 64 * 1024
_MOST_ROUGHNESS = 0.6
"""Neighbouring pixels differ by less than this share of what two distant ones do, in mean square."""


def as_image(session: Session, candidate: Candidate, array: Array) -> Array:
    """Return the array as pixels if the default network should convolve it, and otherwise as it is."""
    shape, is_asked_for = array.shape, candidate.choice == "image"
    if not (candidate.for_ensemble and candidate.has_target) or not (is_asked_for or candidate.choice is None):
        return array
    pixels = Pixels(array.name, shape, channels_first=len(shape) == 3 and shape[0] <= _MOST_CHANNELS < shape[2])
    has_sides = len(shape) in (2, 3) and min(pixels.image_shape[:2]) >= (
        _LEAST_NAMED_SIDE if is_asked_for else _LEAST_SIDE
    )
    if is_asked_for and not has_sides:
        message = f'column "{array.name}" cannot have the encoding "image", since its shape is {shape_text(shape)}'
        detail = f"An image has a height and a width of at least {_LEAST_NAMED_SIDE}, and may have channels."
        raise PgKerasError(INVALID_PARAMETER, message, detail)
    if is_asked_for or (
        has_sides and pixels.image_shape[2] <= _MOST_CHANNELS and _is_smooth(session, candidate, pixels)
    ):
        return pixels
    return array


def _is_smooth(session: Session, candidate: Candidate, pixels: Pixels) -> bool:
    """Return whether the values vary smoothly on both axes. Sensor readings do so over time, but not across sensors."""
    column, (height, width, channels) = candidate.column, pixels.image_shape
    elements = fields.elements_field(session, column, pixels.shape)
    sample = session.rows(
        f"""SELECT elements FROM (
                SELECT {elements} AS elements {candidate.source.labelled} AND {column.sql} IS NOT NULL OFFSET 0
            ) arrays ORDER BY {hash_sql(session, "elements")}::uuid LIMIT {1 + _SAMPLE_VALUES // pixels.width}"""
    )
    across, down = [], []
    for row in sample:
        values = struct.unpack(f"={pixels.width}f", row["elements"])
        plane = values[: height * width] if pixels.channels_first else values[::channels]
        across += [plane[start : start + width] for start in range(0, len(plane), width)]
        down += [plane[start::width] for start in range(width)]
    return all(
        _roughness(lines, 1) < _MOST_ROUGHNESS * _roughness(lines, len(lines[0]) // 3) for lines in (across, down)
    )


def _roughness(lines: Sequence[Sequence[float]], distance: int) -> float:
    """Return the mean squared difference of the values that lie so far apart on a line."""
    total = sum((first - second) ** 2 for line in lines for first, second in zip(line, line[distance:]))
    return total / (len(lines) * (len(lines[0]) - distance))
