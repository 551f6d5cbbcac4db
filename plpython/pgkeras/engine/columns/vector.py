"""An array that the output should equal, as MADlib's functions and imported networks have it."""

from __future__ import annotations

from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.columns import fields
from pgkeras.engine.columns.base import TargetKind
from pgkeras.spec.columns.vector import Vector


class VectorKind(TargetKind[Vector]):
    def field_sql(self, session: Session, part: Vector, column: Column) -> str:
        return fields.elements_field(session, column, [part.width])

    def check_type(self, part: Vector, column: Column, relation: Relation) -> None:
        fields.require_kind(column, "array", relation)


KIND = VectorKind()
