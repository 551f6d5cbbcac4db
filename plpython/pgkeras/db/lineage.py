"""Which columns of which tables a view's columns show, from the server's parse trees."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pgkeras.db.names import Relation
from pgkeras.db.session import Session

_TOKEN = re.compile(r"[{}()]|(?:\\.|[^\s{}()\\])+", re.DOTALL | re.ASCII)
_CAST_FORMATS = ("1", "2")

Node = dict[str, Any]


class Origin(NamedTuple):
    table: int
    """This is the table's OID."""
    column: str


def origins(session: Session, relation: Relation) -> dict[str, set[Origin]]:
    """Map each column to the tables' columns that it shows as they are, or cast.

    A column of a UNION has several origins, and a computed one has none.
    """
    tracer = _Tracer(session)
    return {name: {*tracer.of_column(relation.oid, number)} for number, name in tracer.names(relation.oid).items()}


class _Tracer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._names: dict[int, dict[int, str]] = {}
        self._queries: dict[int, Node | None] = {}

    def names(self, relation: int) -> dict[int, str]:
        if relation not in self._names:
            rows = self._session.rows(
                "SELECT attnum, attname FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped",
                relation,
            )
            self._names[relation] = {row["attnum"]: row["attname"] for row in rows}
        return self._names[relation]

    def of_column(self, relation: int, number: int, through: tuple[int, ...] = ()) -> Iterator[Origin]:
        """Return one column's origins.

        `through` has the views on the way here, since views can be defined in a cycle.
        """
        if relation not in self._queries:
            tree = self._session.value(
                "SELECT ev_action::text FROM pg_rewrite WHERE ev_class = $1::oid AND ev_type = '1'", relation
            )
            self._queries[relation] = _parsed(tree)[0] if tree else None
        query = self._queries[relation]
        if query is None and number in self.names(relation):
            yield Origin(relation, self.names(relation)[number])
        elif query is not None and relation not in through:
            for table, column in _of_output(query, number):
                yield from self.of_column(table, column, (*through, relation))


def _of_output(query: Node, number: int) -> Iterator[tuple[int, int]]:
    """Yield the relation's OID and the column's number behind one of a query's outputs."""
    if isinstance(query.get("setOperations"), dict):
        for entry in _nodes(query, "rtable"):
            if isinstance(entry.get("subquery"), dict):
                yield from _of_output(entry["subquery"], number)
        return
    for output in _nodes(query, "targetList"):
        if int(output["resno"]) == number and int(output["resorigtbl"]):
            yield int(output["resorigtbl"]), int(output["resorigcol"])
        elif int(output["resno"]) == number:
            yield from _of_expression(query, output["expr"])


def _of_expression(query: Node, expression: Any) -> Iterator[tuple[int, int]]:
    node_type = expression["node"] if isinstance(expression, dict) else None
    if node_type in ("RELABELTYPE", "COERCEVIAIO", "COERCETODOMAIN"):
        yield from _of_expression(query, expression["arg"])
    elif node_type == "FUNCEXPR" and expression["funcformat"] in _CAST_FORMATS:
        yield from _of_expression(query, expression["args"][0])
    elif node_type == "COALESCEEXPR":  # A FULL JOIN merges its USING columns with COALESCE.
        for argument in expression["args"]:
            yield from _of_expression(query, argument)
    elif node_type == "VAR" and expression["varlevelsup"] == "0" and (number := int(expression["varattno"])) > 0:
        entry = _nodes(query, "rtable")[int(expression["varno"]) - 1]
        if isinstance(entry.get("subquery"), dict):
            yield from _of_output(entry["subquery"], number)
        elif merged := _nodes(entry, "joinaliasvars") or _nodes(entry, "groupexprs"):
            yield from _of_expression(query, merged[number - 1])
        elif "ctename" in entry and entry["ctelevelsup"] == "0":
            for each in _nodes(query, "cteList"):
                if each["ctename"] == entry["ctename"]:
                    yield from _of_output(each["ctequery"], number)
        elif int(entry.get("relid", 0)):
            yield int(entry["relid"]), number


def _nodes(node: Node, field: str) -> list[Any]:
    value = node.get(field)
    return value if isinstance(value, list) else []


def _parsed(tree: str) -> Any:
    """Read a pg_node_tree. A node becomes a dict with the first value of each field, and its type under `node`."""
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.findall(tree):
        if token in "{(":
            stack.append([])
        elif token == ")":
            items = stack.pop()
            stack[-1].append(items)
        elif token == "}":
            node_type, *items = stack.pop()
            node, rest = {"node": node_type}, iter(items)
            for item in rest:
                if isinstance(item, str) and item.startswith(":"):
                    node[item[1:]] = next(rest, None)
            stack[-1].append(node)
        else:
            stack[-1].append(token)
    return stack[0][0]
