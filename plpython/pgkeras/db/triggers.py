"""What a table's BEFORE triggers do to a row that they score, and what they cannot see of it yet."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pgkeras.db.lineage import Origin
from pgkeras.db.names import split_name
from pgkeras.db.session import Session

IS_BEFORE_ROW = "tgtype & 3 = 3 AND tgenabled <> 'D'"
"""This is the condition on pg_trigger for a BEFORE trigger that fires for each row."""

_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.DOTALL)
_PREDICTION = re.compile(r"\bmadlib_(predict|explain)\w*\s*\(", re.IGNORECASE)
_FIELD = r'\bnew\s*\.\s*("(?:[^"]|"")+"|[\w$]+)'
_ASSIGNED = re.compile(
    rf"(?:^|\b(?:begin|then|else|loop)\b)\s*{_FIELD}\s*:?=|\binto\s+(?:strict\s+)?(?:{_FIELD}\s*,?\s*)+", re.IGNORECASE
)


def written_after_predicting(session: Session, tables: Iterable[int]) -> set[Origin]:
    """Return the columns that a PL/pgSQL trigger sets only once it has called a model. That call finds them empty."""
    rows = session.rows(
        f"""SELECT tgrelid::bigint AS table, prosrc FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
            WHERE tgrelid = ANY($1::oid[]) AND {IS_BEFORE_ROW}""",
        [*map(str, tables)],
    )
    return {Origin(row["table"], column) for row in rows for column in assigned_after_predicting(row["prosrc"])}


def assigned_after_predicting(body: str) -> set[str]:
    before: set[str] = set()
    after: set[str] = set()
    assigned = before
    for statement in _COMMENT_OR_STRING.sub(" ", body).split(";"):
        predicts = bool(_PREDICTION.search(statement))
        assigned = after if predicts else assigned
        for assignment in _ASSIGNED.finditer(statement):
            # A column that is made from its own value, as by lower() or coalesce(), is only tidied.
            tidied = set() if predicts or assigned is before else _fields(statement[assignment.end() :])
            assigned.update(_fields(assignment[0]) - tidied)
    return after - before


def _fields(text: str) -> set[str]:
    return {name[1] for name in map(split_name, re.findall(_FIELD, text, re.IGNORECASE)) if name}
