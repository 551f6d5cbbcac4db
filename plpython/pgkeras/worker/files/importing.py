"""Turning an untrusted .keras or .h5 file into an architecture and flat weights. Keras never sees its raw config."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.networks import families
from pgkeras.protocol import Payload
from pgkeras.spec.messages.tools import Imported
from pgkeras.spec.network import masks
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.worker import runtime
from pgkeras.worker.files import archive, compatibility, older
from pgkeras.worker.files.adapted import AdaptedLayers

_FIRST_TO_DROP_MASKS = (3, 16)


def import_file(file: Payload) -> Imported:
    """Read a model file. The reply's payload is the weights. The caller must check an export's manifest."""
    if file[:4] == b"\x89HDF":
        return _import_h5(bytes(file))
    members = archive.read_archive(file)
    config, path, manifest = archive.json_member(members, archive.CONFIG), "", None
    if archive.MANIFEST in members:
        manifest = archive.json_member(members, archive.MANIFEST)
        config, path = _network_of_export(config)
        compatibility.restore_operation_names(config)
    else:
        _refuse_export(config)
    metadata = archive.json_member(members, archive.METADATA) if archive.METADATA in members else None
    version = metadata.get("keras_version") if isinstance(metadata, dict) else None
    adapted = AdaptedLayers(config)
    marked = normalise(config)
    archive.check_hdf5(members[archive.WEIGHTS])

    def fill(model: Any) -> None:
        from pgkeras.worker import keras_private

        keras_private.load_weights(model, older.with_current_paths(members.pop(archive.WEIGHTS)), path)

    shapes, weights = _load(marked, adapted, fill)
    return Imported(_stored_json(config, version), manifest, shapes, weights)


def _import_h5(content: bytes) -> Imported:
    archive.check_hdf5(content)
    config = older.h5_config(content)
    _refuse_export(config)
    adapted = AdaptedLayers(config)
    marked = normalise(config)

    def fill(model: Any) -> None:
        from pgkeras.worker.files import h5_weights

        h5_weights.load(model, config, marked, adapted, content)

    shapes, weights = _load(marked, adapted, fill)
    return Imported(_stored_json(config, config["keras_version"]), None, shapes, weights)


def _stored_json(config: Any, keras_version: Any) -> str:
    """Return the architecture, which treats masks as the Keras that wrote the file did."""
    architecture = families.read(config)
    release = re.match(r"(\d{1,3})\.(\d{1,3})", str(keras_version))
    if release and (int(release[1]), int(release[2])) < _FIRST_TO_DROP_MASKS:
        architecture = masks.passed_on(architecture)
    return json.dumps(architecture)


def _refuse_export(config: Any) -> None:
    """Refuse an export that has lost its manifest, since nothing else says what its columns and labels are."""
    if any(spec["config"].get("name") == archive.ENCODING_LAYER for spec in compatibility.serialised_objects(config)):
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f"the file comes from madlib_export, but has lost its {archive.MANIFEST}",
            "Keras leaves that member out when it saves a model again. It has the columns' encoding and the labels.",
            f"Save it as a .keras file, which is a zip archive, and add the {archive.MANIFEST} of the original export.",
        )


def _network_of_export(config: Any) -> tuple[Any, str]:
    """Return the trained network's config, and its weights' group, which Keras names by class and position."""
    with archive.blaming_file(f"It has {archive.MANIFEST}, but no layer {archive.NETWORK_LAYER}"):
        layers = config["config"]["layers"]
        position = [layer["name"] for layer in layers].index(archive.NETWORK_LAYER)
        network = layers[position]
        rank = sum(layer["class_name"] == network["class_name"] for layer in layers[:position])
        return network, f"layers/{network['class_name'].lower()}" + (f"_{rank}" if rank else "")


def _load(architecture: Architecture, adapted: AdaptedLayers, fill: Callable[[Any], None]) -> tuple[list[Any], Payload]:
    """Build the model, let `fill` load the file's weights, and return the output shapes and the flat weights."""
    runtime.require_keras()
    import keras

    from pgkeras.worker.model import building

    model = building.build(architecture, seed=0)
    size = 4 * model.count_params()
    if size > limits.MAX_UNPACKED_FILE_BYTES:
        message = f"the file's weights take {size} bytes, above the limit of {limits.MAX_UNPACKED_FILE_BYTES}"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    variables = building.stored_variables(model)
    for variable in variables:  # Keras passes over some weights that a file lacks, and these must not stay random.
        variable.assign(keras.ops.full(variable.shape, np.nan))
    adapted.listen(model)
    with archive.blaming_file("Its weights do not fit its architecture"):
        fill(model)
    weights = bytearray()
    for variable in variables:
        values = np.asarray(variable.numpy(), np.float32)
        if not np.isfinite(values).all():
            raise archive.invalid_file(f'The weights "{variable.path}" are missing, NaN or infinite.')
        weights += values.tobytes()
    return [output.shape[1:] for output in model.outputs], weights
