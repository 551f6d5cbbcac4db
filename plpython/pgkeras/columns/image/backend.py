"""Image files in bytea."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

from pgkeras.columns.backend import images
from pgkeras.columns.backend.kinds import CONSTANT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.image.spec import CHANNELS, Image
from pgkeras.db.catalog import Column
from pgkeras.db.hashing import hash_sql
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.site import lifecycle
from pgkeras.engine.survey.scans import Census
from pgkeras.spec.messages.tools import MeasureImage

_SAMPLE_FILES = 15
_MOST_PIXELS = 64 * 64
_LEAST_SIDE = 8
_MID_GREY, _SPREAD = 127.5, 64.0


class ImageKind(FeatureKind[Image]):
    CHOICES = ("image", "raw")

    def takes(self, candidate: Candidate) -> bool:
        return images.is_bytes(candidate.column)

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        return images.counts_sql(candidate.column)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        name, stated = candidate.column.name, candidate.stated_shape or ()
        has_input = len(stated) == 2 or (len(stated) == 3 and stated[2] in (None, *CHANNELS))
        if objection := images.objection_to(facts):
            return Verdict(None, objection)
        if not candidate.has_target:
            return Verdict(None, "a column of images, which anomaly detection reads only through an encoder")
        sample = _sample(session, candidate)
        height, width, channels = (*stated, 1)[:3] if has_input else (None, None, None)
        if not (height and width):
            usual = _usual_size(session, name, sample)
            height, width = height or usual[0], width or usual[1]
        image = Image(name, [height, width, channels or 3])
        if candidate.for_ensemble:
            image = replace(image, mean=_MID_GREY, scale=_SPREAD, apart=True)
        elif not has_input:
            objection = "images, for which the network has no input"
        if len(sample) == 1 and facts["files"] == candidate.rows:
            objection = CONSTANT
        return Verdict(image.unscaled() if candidate.choice == "raw" else image, objection)

    def field_sql(self, session: Session, part: Image, column: Column) -> str:
        return images.file_field(column)

    def check_type(self, part: Image, column: Column, relation: Relation) -> None:
        images.require_bytes(column, relation)

    def with_statistics(self, session: Session, part: Image, reports: Sequence[Report]) -> Image:
        session.notice(f'the images of "{part.name}" are read {part.shape[1]} pixels wide and {part.shape[0]} high')
        if not part.apart:
            return part
        flips, shifts = images.augmentation(session, part.name, reports)
        return replace(part, flips=flips, shifts=shifts)


def _sample(session: Session, candidate: Candidate) -> list[bytes]:
    """Return a few different files. Their hashes choose them, so the order of the rows does not matter."""
    column, rows = candidate.column, candidate.source.labelled
    digest = f"{hash_sql(session, f'{column.sql}::bytea')}::uuid"
    found = session.rows(
        f"""SELECT DISTINCT ON (digest) file FROM (
                SELECT {column.sql}::bytea AS file, {digest} AS digest {rows} AND {images.is_image_sql(column)}
            ) files ORDER BY digest LIMIT {_SAMPLE_FILES}"""
    )
    return [row["file"] for row in found]


def _usual_size(session: Session, name: str, sample: Sequence[bytes]) -> list[int]:
    """Return the median height and width, shrunk in proportion if they give too many pixels."""
    with lifecycle.borrowed(session) as worker:
        worker.collect(session)  # A fit's worker may still be importing Keras.
        shapes = [worker.ask(session, MeasureImage(name, file)).shape for file in sample]
    sides = [median_low(each) for each in zip(*shapes)]
    factor = min(1, math.sqrt(_MOST_PIXELS / math.prod(sides)))
    return [max(_LEAST_SIDE, round(side * factor)) for side in sides]


KIND = ImageKind()
