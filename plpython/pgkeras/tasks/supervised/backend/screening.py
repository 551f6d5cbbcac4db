"""Leaving out the columns that would mislead a model: keys, stored predictions, file names and unusable files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pgkeras.columns.backend import images
from pgkeras.columns.backend.kinds import PRIMARY_KEY
from pgkeras.db import lineage
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.survey import scans
from pgkeras.engine.survey.keys import keys_seen_through
from pgkeras.engine.survey.source import Source
from pgkeras.spec.images import SUFFIXES
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import Selection
from pgkeras.tasks.supervised.backend.stored_predictions import Finder

_FILE_NAMES = "names of image files"


def screened(cluster: Cluster, options: Options, source: Source, selection: Selection) -> Selection:
    """Leave out the misleading columns, except those that the caller has named in `features` or in `encoding`."""
    if options.features is not None:
        return selection
    selection = without_file_names(cluster.session, source, selection)
    unnamed = [each for each in selection.worth_copying(source.relation) if each.name not in selection.choices]
    origins = lineage.origins(cluster.session, source.relation)
    keys = keys_seen_through(cluster.session, source, unnamed, origins)
    others = [each for each in unnamed if each.readable and not each.in_primary_key and each.name not in keys]
    predictions = Finder(cluster, source, origins, options.model or "").find(others)
    left_out = {
        **selection.left_out,
        **{each.name: PRIMARY_KEY for each in unnamed if each.name in keys},
        **predictions,
    }
    columns = [each for each in selection.columns if each.name not in left_out]
    return replace(selection, columns=columns, left_out=left_out, stored_predictions=[*predictions])


def without_other_files(session: Session, relation: Relation, selection: Selection) -> Selection:
    """Leave out the columns of files that are no images, before the table is copied, since they may be large."""
    files = [each for each in _unnamed(selection) if images.is_bytes(each) and not each.in_primary_key]
    if not files or relation.relkind == "v" or dialect(session).reads_outside(session, relation):
        return selection
    counts = {}
    for column in files:
        select_list = ", ".join(f"{sql} AS {name}" for name, sql in images.counts_sql(column).items())
        (counts[column.name],) = session.rows(f"SELECT {select_list} FROM {relation.sql}")
    return _without(selection, {name: why for name, each in counts.items() if (why := images.objection_to(each))})


def without_file_names(session: Session, source: Source, selection: Selection) -> Selection:
    """Leave out the images' file names.

    A name such as cats/12.jpg often gives the label away, which a new image's does not.
    """
    texts = [each for each in _unnamed(selection) if is_text(each)]
    if not texts or not any(map(images.is_bytes, selection.columns)):
        return selection
    pattern = f"[.]({'|'.join(SUFFIXES)})([?].*)?$"
    starts = {each.name: scans.start_sql(f"{each.sql}::text") + ' COLLATE "C"' for each in texts}
    wanted = {name: {"share": f"avg(({start} ~* '{pattern}')::int)::float8"} for name, start in starts.items()}
    found = scans.aggregate(session, source, wanted)
    return _without(selection, {name: _FILE_NAMES for name, facts in found.items() if (facts["share"] or 0) > 0.5})


def _unnamed(selection: Selection) -> list[Column]:
    return [each for each in selection.columns if each.readable and each.name not in selection.choices]


def _without(selection: Selection, reasons: Mapping[str, str]) -> Selection:
    columns = [each for each in selection.columns if each.name not in reasons]
    return replace(selection, columns=columns, left_out={**selection.left_out, **reasons})
