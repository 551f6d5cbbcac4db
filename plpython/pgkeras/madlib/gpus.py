"""gpu_configuration, and the distribution rules that choose the segments on which a packed table trains."""

from __future__ import annotations

from typing import NamedTuple

from pgkeras import errors
from pgkeras.db import catalog, names, tables
from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Place, cluster_job
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import outputs
from pgkeras.spec.messages.site import Hold
from pgkeras.spec.messages.tools import ListGpus
from pgkeras.spec.params import invalid

ALL_SEGMENTS, GPU_SEGMENTS = "all_segments", "gpu_segments"
_COLUMNS = {"hostname": "text", "gpu_descr": "text"}


class Placement(NamedTuple):
    sites: list[int]
    dbids: list[int] | None
    """This is None if no rule narrows the choice of segments."""


@entry
def configuration(session: Session, output: str | None, source: str | None) -> None:
    table = outputs.new_table(session, output)
    source = (source or "tensorflow").lower()
    if source not in ("tensorflow", "nvidia"):
        raise invalid("source", "'tensorflow' or 'nvidia'")
    tables.create(session, table, _COLUMNS)
    for host, descriptions in _gpus_by_host(session, source).items():
        for description in descriptions:
            tables.insert(session, table, _COLUMNS, {"hostname": host, "gpu_descr": description})


def placement(session: Session, rules: str | None) -> Placement:
    server = dialect(session)
    segments = server.segments(session)
    keyword = (rules or ALL_SEGMENTS).strip().lower()
    if server.local_sites or keyword == ALL_SEGMENTS:
        return Placement([segment["site"] for segment in segments], None)
    if keyword == GPU_SEGMENTS:
        gpus = _gpus_by_host(session, "tensorflow")
        chosen = [segment for segment in segments if gpus[segment["host"]]]
        if not chosen:
            message = f"distribution_rules is '{GPU_SEGMENTS}', but TensorFlow finds no GPU on any segment's host"
            raise PgKerasError(errors.PREREQUISITE_STATE, message)
    else:
        table = names.existing(session, rules, "distribution_rules table")
        column = catalog.pick(catalog.columns(session, table), "dbid", table)
        dbids = {row["dbid"] for row in session.rows(f"SELECT DISTINCT {column.sql} FROM {table.sql}")}
        chosen = [segment for segment in segments if segment["dbid"] in dbids]
        if not chosen or len(chosen) < len(dbids):
            primaries = ", ".join(str(segment["dbid"]) for segment in segments)
            raise invalid(f"the dbids in {table}", f"those of one or more primary segments: {primaries}")
    return Placement([segment["site"] for segment in chosen], sorted(segment["dbid"] for segment in chosen))


def _gpus_by_host(session: Session, source: str) -> dict[str, list[str]]:
    """Return the GPUs of each host, for which one of its sites answers."""
    places = {segment["host"]: Place(segment["site"], rank=0) for segment in dialect(session).segments(session)}
    with cluster_job(session) as cluster:
        cluster.ask(list(places.values()), Hold(import_keras=False))
        replies = cluster.ask(list(places.values()), ListGpus(source))
    return {host: replies[place].descriptions for host, place in places.items()}
