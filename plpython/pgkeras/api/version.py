"""madlib_version."""

from __future__ import annotations

from dataclasses import asdict

from pgkeras.db.dialect import dialect
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver import hosts
from pgkeras.engine.site import facts
from pgkeras.entry import entry
from pgkeras.spec.messages.site import HostReport


@entry
def version(session: Session) -> list[Row]:
    dialect(session).require_whole_view(session, "madlib_version")
    rows = [_row(-1, facts.examine(session))]
    if not dialect(session).local_sites:
        rows += [_row(site, each) for site, each in enumerate(hosts.examine(session))]
    return rows


def _row(segment: int, report: HostReport) -> Row:
    columns = asdict(report)
    versions = columns.pop("versions") or {}
    return {"segment": segment, **columns, **versions}
