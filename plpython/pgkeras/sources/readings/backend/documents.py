"""Finding the keys of a json or jsonb column that are worth a feature each."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Row, Session
from pgkeras.sources.readings.backend import patterns
from pgkeras.sources.readings.backend.expressions import jsonb_of

_MOST_DEPTH = 8
_MOST_KEYS = 200
_LEAST_ROWS = 2
_START_OF_AN_OBJECT = r'^\s*\{\s*"[^"]*"\s*:'
_HEX = "[0-9a-fA-F]"
_CODE_POINT = rf"(?!0000|[dD][89a-fA-F]){_HEX}{{4}}|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_REDUCTIONS = [
    (rf'"(?:[^"\\\u0001-\u001f]|\\["\\/bfnrt]|\\u(?:{_CODE_POINT}))*"', "S"),
    (r"-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?|true|false|null", "V"),
    (r"[ \t\r\n]+", ""),
    *[(r"\{(?:S:[SV](?:,S:[SV])*)?\}|\[(?:[SV](?:,[SV])*)?\]", "V")] * _MOST_DEPTH,
]
"""These replacements reduce valid JSON to one letter. Only PostgreSQL 16 and later can test a cast."""


class Key(NamedTuple):
    path: list[str]
    holds: Literal["numbers", "lists", "texts"]
    """A key that holds numbers has no string or boolean in any row. Lists are those that begin with a string."""


def _held(facts: Row) -> Literal["numbers", "lists", "texts"]:
    if facts["lists"] >= _LEAST_ROWS:
        return "lists"
    return "texts" if facts["worded"] else "numbers"


def may_hold_objects_sql(start: str) -> str:
    """Return an aggregate that rules out ordinary text, from its start."""
    return f"bool_or({start} ~ {literal(_START_OF_AN_OBJECT)})"


def are_objects(session: Session, table: Relation, column: Column) -> bool:
    """Return whether each of a column's texts is a JSON object or a missing value."""
    text = f"{column.sql}::text"
    reduced = f"""translate({text} COLLATE "C", 'SV', '??')"""
    for pattern, letter in _REDUCTIONS:
        reduced = f"regexp_replace({reduced}, {literal(pattern)}, '{letter}', 'g')"
    is_object = f"left({patterns.trimmed_sql(text)}, 1) = '{{' AND {reduced} = 'V'"
    is_other = f"NOT ({patterns.is_missing_sql(text)} OR {is_object})"
    return not session.rows(f"SELECT 1 FROM {table.sql} WHERE {is_other} LIMIT 1")


def common_keys(session: Session, table: Relation, column: Column) -> list[Key]:
    """Return the paths to numbers, strings, booleans and lists, ordered by code point. Each depth takes one scan."""
    level = f"SELECT ARRAY[]::text[] AS path, {jsonb_of(column)} AS value FROM {table.sql}"
    found = []
    for _ in range(_MOST_DEPTH):
        counted = session.rows(
            f"""SELECT * FROM (
                    SELECT path, bool_or(type = 'object') AS nests, bool_or(type IN ('string', 'boolean')) AS worded,
                           count(CASE WHEN type IN ('number', 'string', 'boolean') THEN 1 END) AS scalars,
                           count(CASE WHEN type = 'array' AND first = 'string' THEN 1 END) AS lists, count(*) AS total
                    FROM (
                        SELECT path, jsonb_typeof(value) AS type, jsonb_typeof(value -> 0) AS first
                        FROM ({level}) members
                    ) types GROUP BY path
                ) paths WHERE total >= {_LEAST_ROWS}
                ORDER BY total DESC, convert_to(array_to_string(path, chr(1)), 'UTF8') LIMIT {2 * _MOST_KEYS}"""
        )
        found += [row for row in counted if row["scalars"] + row["lists"] >= _LEAST_ROWS]
        if not any(row["nests"] for row in counted):
            break
        level = f"""SELECT path || (member).key AS path, (member).value FROM (
                SELECT path, jsonb_each(value) AS member FROM ({level}) above
                WHERE jsonb_typeof(value) = 'object' OFFSET 0
            ) below"""
    found.sort(key=lambda row: (-row["scalars"] - row["lists"], row["path"]))
    if len(found) > _MOST_KEYS:
        session.notice(f'column "{column.name}" has over {_MOST_KEYS} keys; only the commonest {_MOST_KEYS} are used')
    return sorted(Key(row["path"], _held(row)) for row in found[:_MOST_KEYS])
