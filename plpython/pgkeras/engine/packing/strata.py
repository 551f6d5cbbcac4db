"""A stratified random split, which can keep groups of rows together.

Each row or group has a draw, which is a slice of its hash. It is held out if the draw is below its stratum's threshold.
"""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras.columns.backend.fields import position_of_text
from pgkeras.db.hashing import hash_sql, slice_sql
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.engine.packing.pack import hash_slice, hashed, threshold_for
from pgkeras.spec.messages.grouping import LARGEST_GROUP

_LARGE_STRATUM_ROWS = 2000
"""Chance alone gives a larger stratum nearly its share, so its draws need not be ranked."""


@dataclass(frozen=True)
class StratifiedSplit:
    session: Session
    labelled: str
    """These are the FROM and WHERE clauses of the rows."""
    record: str
    stratum: str
    """This SQL gives a text that is never NULL."""
    share: float
    seed: int
    group: str | None = None
    """This SQL gives bytes that the rows of a group share."""

    def rows(self) -> str:
        """Return a query with the columns record, hash and split."""
        counts = self.session.rows(f"SELECT {self.stratum} AS stratum, count(*) AS total {self.labelled} GROUP BY 1")
        most_in_group = LARGEST_GROUP * sum(row["total"] for row in counts)
        small = [row["stratum"] for row in counts if self.group or row["total"] < _LARGE_STRATUM_ROWS]
        exact = self._thresholds(small, most_in_group) if small else {}
        thresholds = [threshold_for(self.share), *exact.values()]
        threshold = f"(ARRAY{thresholds})[{position_of_text('stratum', [*exact])} + 2]"
        return f"SELECT record, hash, (draw < {threshold})::int AS split FROM ({self._drawn(most_in_group)}) drawn"

    def _thresholds(self, strata: list[str], most_in_group: float) -> dict[str, int]:
        """Find each stratum's threshold.

        Its count is rounded at random, but never to all, nor to none from a half or more.
        """
        drawn = self._drawn(most_in_group, f"{self.stratum} IN ({', '.join(map(literal, strata))})")
        held_out = f"greatest(floor({self.share} * total + lowest % 1000 / 1000.0), ({self.share} * total >= 0.5)::int)"
        rows = self.session.rows(
            f"""SELECT stratum, draw FROM (
                    SELECT *, row_number() OVER (PARTITION BY stratum ORDER BY draw) AS place,
                           count(*) OVER (PARTITION BY stratum) AS total,
                           min(draw) OVER (PARTITION BY stratum) AS lowest
                    FROM (SELECT DISTINCT stratum, draw FROM ({drawn}) drawn) draws
                ) ranked WHERE place = least({held_out} + 1, total)"""
        )
        return {row["stratum"]: row["draw"] for row in rows}

    def _drawn(self, most_in_group: float, condition: str = "true") -> str:
        """Return a query with the columns record, hash, stratum and draw."""
        carried = {"stratum": f'({self.stratum}) COLLATE "C"'}
        if self.group:
            carried["of_group"] = slice_sql(hash_sql(self.session, f"{self.group} || int8send({self.seed})"))
        listed = ", ".join(f"{sql} AS {name}" for name, sql in carried.items())
        records = f"SELECT {self.record} AS record, {listed} {self.labelled} AND {condition}"
        stratum, draw = "stratum", hash_slice()
        if self.group:
            in_group = f"count(*) OVER (PARTITION BY of_group) <= {most_in_group}"
            stratum = f"CASE WHEN {in_group} THEN min(stratum) OVER (PARTITION BY of_group) ELSE stratum END"
            draw = f"CASE WHEN {in_group} THEN of_group ELSE {draw} END"
        hashes = hashed(self.session, records, self.seed, [*carried])
        return f"SELECT record, hash, {stratum} AS stratum, {draw} AS draw FROM ({hashes}) hashes"
