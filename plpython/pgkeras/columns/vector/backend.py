"""An array that the output should equal, as MADlib's functions and imported networks have it."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Answer, TargetKind
from pgkeras.columns.vector.spec import Vector
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session


class VectorKind(TargetKind[Vector]):
    def field_sql(self, session: Session, part: Vector, column: Column) -> str:
        return fields.elements_field(session, column, [part.width])

    def check_type(self, part: Vector, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "array", relation)

    def labels(self, session: Session, target: Vector) -> Sequence[str | None]:
        return [str(position) for position in range(target.width)]

    def answer(self, session: Session, target: Vector) -> Answer:
        """Return SQL for the answer, which is the position of the largest output, from 0."""
        return Answer("integer", "answer")

    def answer_text(self, target: Vector, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        return str(int(numbers[0]))


KIND = VectorKind()
