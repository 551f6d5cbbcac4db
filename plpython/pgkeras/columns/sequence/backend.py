"""Arrays of numbers that differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.array.backend import KIND as ARRAY_KIND
from pgkeras.columns.array.backend import usual_shape
from pgkeras.columns.array.spec import Array
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.sequence.spec import Ragged
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census

_WORD = "sequence"
_SAMPLE_ROWS = 1000


class SequenceKind(FeatureKind[Ragged]):
    CHOICES = (_WORD, *ARRAY_KIND.CHOICES)

    def takes(self, candidate: Candidate) -> bool:
        """Take arrays of numbers. An array that proves to have one length goes on to the kind `array`."""
        column = candidate.column
        is_wanted = candidate.least_ragged_share is not None
        return is_wanted and column.type_class == "array" and column.is_array

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column, source, is_asked_for = candidate.column, candidate.source, candidate.choice == _WORD
        rows = f"SELECT array_length({column.sql}, 1) AS steps {source.labelled}"
        if candidate.for_ensemble and not is_asked_for:  # A table of images or vectors is spared the scan.
            sample = f"SELECT count(DISTINCT steps) FROM ({rows} LIMIT {_SAMPLE_ROWS}) sample"
            if session.value(sample) < 2:
                return ARRAY_KIND.propose(session, candidate, facts, census)
        found = session.rows(f"SELECT steps, count(*) AS total FROM ({rows}) lengths GROUP BY 1")
        counts = {row["steps"]: row["total"] for row in found if row["steps"]}
        unusual_share = 1 - max(counts.values(), default=0) / max(1, sum(counts.values()))
        is_ragged = len(counts) > 1 and unusual_share >= (candidate.least_ragged_share or 0)
        if not (counts and (is_asked_for or is_ragged)):
            return ARRAY_KIND.propose(session, candidate, facts, census)
        step_shape = (usual_shape(session, source, column) or [0])[1:]
        if len(step_shape) > 1 and not is_asked_for:  # These are images of different heights.
            return ARRAY_KIND.propose(session, candidate, facts, census)
        session.notice(f'"{column.name}" is a sequence of up to {max(counts)} steps, so it is padded and masked')
        step = Array(column.name, step_shape or [1], raw=candidate.choice == "raw")
        return Verdict(Ragged(column.name, [max(counts), *step_shape], step))

    def field_sql(self, session: Session, part: Ragged, column: Column) -> str:
        return fields.steps_field(session, column, part.shape[1:])

    def check_type(self, part: Ragged, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "array", relation)

    def with_statistics(self, session: Session, part: Ragged, reports: Sequence[Report]) -> Ragged:
        reports = [report for report in reports if report]  # A shard may have only empty sequences.
        return replace(part, step=ARRAY_KIND.with_statistics(session, part.step, reports)) if reports else part


KIND = SequenceKind()
