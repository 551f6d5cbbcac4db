"""madlib_import."""

from __future__ import annotations

import json

from pgkeras import errors
from pgkeras.api import imported
from pgkeras.db import history, store
from pgkeras.db.models import Model, Training
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.serving.answers import task_of
from pgkeras.engine.survey.shapes import check_inputs
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.messages.tools import ImportFile
from pgkeras.spec.network import wiring


@entry
def import_model(
    session: Session,
    model: str | None,
    labels: list[str] | None,
    features: list[str] | None,
    shape: list[int] | None,
    target: str | None,
    replace: bool | None,
    payload: bytes | None = None,
) -> Row:
    if payload is None:
        raise PgKerasError(errors.NULL_NOT_ALLOWED, "the file is NULL")
    stated = imported.Stated(labels, features, shape, target)
    hint = "Pass replace := true to overwrite the model."
    table = store.claim(session, model, bool(replace), ["_summary", "_state"], hint)
    with cluster_job(session) as cluster:
        contents = cluster.ask_here(ImportFile(payload))
        weights = contents.payload
        network, shapes = json.loads(contents.architecture_json), contents.output_shapes
        if contents.manifest is None:
            network = wiring.wired(network, features or [])
            encoding, recipe = imported.from_arguments(network, shapes, stated)
        else:
            encoding, recipe = imported.from_manifest(contents.manifest, stated)
        check_inputs(network, encoding)
        imported.check_outputs(encoding, shapes)
        parts = [bytes(weights[start : start + PART_BYTES]) for start in range(0, len(weights), PART_BYTES)]
        new = Model(json.dumps(network), encoding, Training(recipe))
        store.clear(session, table)
        store.add(session, table, new, parts)
    result = {"model": str(table), "task": task_of(new), "features": [feature.name for feature in encoding.features]}
    history.write_summary(session, table, None, encoding.targets[0].name, {**result, "epochs": 0}, {}, [])
    return {**result, "target": encoding.targets[0].name, "weights": len(weights) // 4}
