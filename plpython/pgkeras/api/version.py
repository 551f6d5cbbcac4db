"""madlib_version."""

from __future__ import annotations

from pgkeras.db.dialect import dialect
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import EVERY_SITE, cluster_job
from pgkeras.engine.site import steps
from pgkeras.entry import entry


@entry
def version(session: Session) -> list[Row]:
    dialect(session).require_whole_view(session, "madlib_version")
    rows = [{"segment": -1, **steps.examine(session)}]
    if not dialect(session).local_sites:
        with cluster_job(session) as cluster:
            frames = cluster.exchange([(EVERY_SITE, {"op": "examine"})])
        rows += [{"segment": place[0], **frames[place].header} for place in sorted(frames)]
    return rows
