"""Leaving out the columns that would mislead a model on new rows: a table's key, file names and stored predictions."""

from __future__ import annotations

from dataclasses import replace

from pgkeras.columns.backend.kinds import PRIMARY_KEY
from pgkeras.db import lineage
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.survey.keys import keys_seen_through
from pgkeras.engine.survey.source import Source
from pgkeras.tasks.supervised.backend.image_screening import without_file_names
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import Selection
from pgkeras.tasks.supervised.backend.stored_predictions import Finder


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
