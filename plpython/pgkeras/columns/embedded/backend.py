"""Text that a pretrained encoder reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import NO_TEXT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.embedded.spec import Embedded
from pgkeras.db import encoders
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey import prose
from pgkeras.engine.survey.scans import Census


class EmbeddedKind(FeatureKind[Embedded]):
    CHOICES = ("encoder",)

    def takes(self, candidate: Candidate) -> bool:
        return candidate.choice is not None and is_text(candidate.column)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column, encoder = candidate.column, encoders.named(session, candidate.encoder)
        encoder.require_input(is_file=False)
        if not prose.measure_lengths(session, candidate.source, column).total:
            return Verdict(None, NO_TEXT)
        tokens = encoder.settings.max_tokens
        session.notice(f'column "{column.name}" is read by the encoder {encoder.table}, up to {tokens} tokens a value')
        means = [0.0] * encoder.settings.dimensions
        return Verdict(Embedded(column.name, encoder.name, means, apart=candidate.for_ensemble))

    def field_sql(self, session: Session, part: Embedded, column: Column) -> str:
        return fields.text_field(session, column, part.encoder.truncation_side)

    def check_type(self, part: Embedded, column: Column, relation: Relation) -> None:
        fields.require_text(column, relation)

    def with_statistics(self, session: Session, part: Embedded, reports: Sequence[Report]) -> Embedded:
        """Return the feature with its means and one scale for all elements.

        That keeps the angles that the encoder learnt.
        """
        texts = max(1, sum(report["texts"] for report in reports))
        means = [math.fsum(sums) / texts for sums in zip(*(report["sums"] for report in reports))]
        size = math.fsum(report["squares"] for report in reports) / texts
        spread = size - math.fsum(mean**2 for mean in means)
        is_constant = spread <= 1e-9 * size
        return replace(part, means=means, scale=1.0 if is_constant else math.sqrt(spread / len(means)))


KIND = EmbeddedKind()
