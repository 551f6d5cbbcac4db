"""madlib_export."""

from __future__ import annotations

from dataclasses import replace as copy_with

import pgkeras
from pgkeras import errors, limits
from pgkeras.db import models
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.spec import serialiser
from pgkeras.spec.messages.tools import ExportFile

# This limit leaves room for the config and the manifest, so that every export can be imported.
_MAX_EXPORTED_WEIGHT_BYTES = limits.MAX_UNPACKED_FILE_BYTES * 9 // 10


@entry
def export_model(session: Session, model: str | None) -> bytes:
    stored = models.read_model(session, models.model_table(session, model))
    stored.require_one_network("exported to one file", "Move it with pg_dump, or fit and export one group's rows.")
    weights = bytearray()
    for part in models.weight_parts(session, stored):
        weights += part
        if len(weights) > _MAX_EXPORTED_WEIGHT_BYTES:
            message = f"the weights of {stored.table} exceed the limit of {_MAX_EXPORTED_WEIGHT_BYTES} bytes for a file"
            raise PgKerasError(errors.LIMIT_EXCEEDED, message, hint="Move such a model with pg_dump.")
    manifest = {
        "format_version": models.FORMAT_VERSION,
        "pgkeras_version": pgkeras.__version__,
        "encoding": stored.encoding,
        "recipe": copy_with(stored.training.recipe, function_table=None),
    }
    request = ExportFile(stored.architecture, serialiser.dump(manifest), weights)
    with cluster_job(session) as cluster:
        return bytes(cluster.ask_here(request).payload)
