"""Arrays that the default network reads as images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pgkeras.columns.array.backend import ArrayKind
from pgkeras.columns.backend import images
from pgkeras.columns.backend.kinds import Candidate, Report
from pgkeras.db.session import Session


class PixelsKind(ArrayKind):
    """The kind `array` proposes the feature, since only the values tell an image from another array."""

    CHOICES = ("image",)

    def takes(self, candidate: Candidate) -> bool:
        return candidate.choice is not None and super().takes(candidate)

    def with_statistics(self, session: Session, part: Any, reports: Sequence[Report]) -> Any:
        flips, shifts = images.augmentation(session, part.name, reports)
        return super().with_statistics(session, replace(part, flips=flips, shifts=shifts), reports)


KIND = PixelsKind()
