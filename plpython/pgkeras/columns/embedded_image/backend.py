"""Image files that a pretrained encoder reads."""

from __future__ import annotations

from pgkeras.columns.backend import images
from pgkeras.columns.backend.kinds import Candidate, Verdict
from pgkeras.columns.embedded.backend import EmbeddedKind
from pgkeras.columns.embedded.spec import Embedded
from pgkeras.columns.embedded_image.spec import EmbeddedImage
from pgkeras.db import encoders
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census


class EmbeddedImageKind(EmbeddedKind):
    def takes(self, candidate: Candidate) -> bool:
        return candidate.choice is not None and images.is_bytes(candidate.column)

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        return images.counts_sql(candidate.column)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        name, encoder = candidate.column.name, encoders.named(session, candidate.encoder)
        encoder.require_input(is_file=True)
        if objection := images.objection_to(facts):
            return Verdict(None, objection)
        session.notice(f'column "{name}" is read by the encoder {encoder.table}')
        means = [0.0] * encoder.settings.dimensions
        return Verdict(EmbeddedImage(name, encoder.name, means, apart=candidate.for_ensemble))

    def field_sql(self, session: Session, part: Embedded, column: Column) -> str:
        return images.file_field(column)

    def check_type(self, part: Embedded, column: Column, relation: Relation) -> None:
        images.require_bytes(column, relation)


KIND = EmbeddedImageKind()
