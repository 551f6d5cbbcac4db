"""The statements that take a job's requests to its sites.

Greenplum sends a statement's parameters to every segment that runs it. So weights that only some sites need go by a
statement that the planner can tell concerns only those: one over a table with a row on each, by its distribution key.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from pgkeras.db import carrier
from pgkeras.db.carrier import Carrier
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.scratch import scratch_table
from pgkeras.db.session import Session

_WASTE_WORTH_A_PLAN = 256 * 1024


class Messengers:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._to_all = carrier.messenger(session)
        self._to_some: dict[tuple[int, ...], Carrier] = {}
        self._scratch = ExitStack()
        self._table: Relation | None = None
        self._keys: list[int] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._to_all.forcing(), self._scratch:
            yield
        self._table, self._to_some = None, {}

    def reach(self, wanted: Collection[int], site_count: int, payload_bytes: int) -> Sequence[int]:
        """Return the sites to send a payload to: those that want it, or all of them if little is wasted."""
        is_wasteful = payload_bytes * (site_count - len(wanted)) > _WASTE_WORTH_A_PLAN
        return sorted(wanted) if is_wasteful else range(site_count)

    def to(self, sites: Sequence[int] | None) -> Carrier:
        """Return the statement that reaches these sites. None stands for all of them."""
        if sites is None:
            return self._to_all
        if tuple(sites) not in self._to_some:
            table = self._table or self._make_table()
            keys = ", ".join(str(self._keys[site]) for site in sites)
            source = f"(SELECT site FROM {table.sql} WHERE site_key IN ({keys})) sites"
            self._to_some[tuple(sites)] = carrier.messenger(self._session, source)
        return self._to_some[tuple(sites)]

    def _make_table(self) -> Relation:
        session, server = self._session, dialect(self._session)
        self._keys = server.site_keys(session)
        columns = {"site": "int", "site_key": "int"}
        self._table = self._scratch.enter_context(scratch_table(session, columns, server.distribution("site_key")))
        rows = ", ".join(f"({site}, {key})" for site, key in enumerate(self._keys))
        session.run(f"INSERT INTO {self._table.sql} VALUES {rows}")
        return self._table
