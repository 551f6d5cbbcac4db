"""The .keras file: a zip of a config and HDF5 weights. It is read and written in memory, and read as untrusted."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Payload
from pgkeras.worker.complaints import complaint

METADATA, CONFIG, WEIGHTS, MANIFEST = "metadata.json", "config.json", "model.weights.h5", "pgkeras.json"
NETWORK_LAYER = "pgkeras_network"
"""In an export this layer is the trained network, and an import takes nothing else from the config."""
ENCODING_LAYER = "pgkeras_encoding"

_MAX_JSON_BYTES = 16 * limits.MAX_ARCHITECTURE_BYTES
_MAX_HDF5_OBJECTS = 100 * limits.MAX_LAYERS
_SAVE_HINT = 'Write the file with model.save("name.keras").'


def write_archive(members: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def read_archive(file: Payload) -> dict[str, bytes]:
    """Return the archive's members, once their names and sizes have been checked."""
    with blaming_file("It is not a sound zip archive"), zipfile.ZipFile(io.BytesIO(file)) as archive:
        members = archive.infolist()
        _check_members(members)
        # Asking for the stated size keeps a member that understates it from being inflated any further.
        return {member.filename: archive.open(member).read(member.file_size) for member in members}


def json_member(members: Mapping[str, bytes], name: str) -> Any:
    with blaming_file(f"Its {name} is not JSON"):
        return json.loads(members[name])


def check_hdf5(content: bytes) -> None:
    """Allow only a tree of groups whose datasets are numbers that lie, whole and as they are, in this file."""
    with blaming_file("Its weights are not sound HDF5"), h5py.File(io.BytesIO(content), "r") as file:
        waiting, seen, room = [file["/"]], {file["/"].id}, len(content)
        while waiting:
            group = waiting.pop()
            for name in group:
                if not isinstance(group.get(name, getlink=True), h5py.HardLink) or group[name].id in seen:
                    raise invalid_file(f'Its weights hold a link, "{name}" in "{group.name}".')
                item = group[name]
                seen.add(item.id)
                if isinstance(item, h5py.Group):
                    waiting.append(item)
                else:
                    _check_dataset(item, room)
                    room -= item.nbytes
                if len(seen) > _MAX_HDF5_OBJECTS:
                    raise _too_large(f"the file's weights hold more objects than the limit of {_MAX_HDF5_OBJECTS}")


def invalid_file(detail: str) -> PgKerasError:
    return PgKerasError(
        errors.DATA_EXCEPTION, "the file is not a .keras or .h5 file that can be imported", detail, _SAVE_HINT
    )


@contextmanager
def blaming_file(what: str) -> Iterator[None]:
    try:
        yield
    except (PgKerasError, MemoryError):
        raise
    except Exception as error:  # Damaged bytes can make these libraries raise anything.
        raise invalid_file(f"{what}: {complaint(error).rstrip('.')}.") from None


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    names: set[str] = set()
    for member in members:
        name = member.filename
        if name not in (METADATA, CONFIG, WEIGHTS, MANIFEST) or name in names:
            raise invalid_file(f'It has an unexpected member, "{name[:200]}".')
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise invalid_file(f"Its {name} is compressed by a method other than deflate.")
        if name != WEIGHTS and member.file_size > _MAX_JSON_BYTES:
            raise _too_large(f"the file's {name} has {member.file_size} bytes, above the limit of {_MAX_JSON_BYTES}")
        names.add(name)
    size = sum(member.file_size for member in members)
    if size > limits.MAX_UNPACKED_FILE_BYTES:
        raise _too_large(f"the file unpacks to {size} bytes, above the limit of {limits.MAX_UNPACKED_FILE_BYTES}")
    for name in CONFIG, WEIGHTS:
        if name not in names:
            raise invalid_file(f"It has no {name}.")


def _check_dataset(dataset: h5py.Dataset, room: int) -> None:
    if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "fiub":
        problem = "is not an array of numbers"
    elif dataset.is_virtual or dataset.external:
        problem = "takes its data from elsewhere"
    elif dataset.chunks:
        problem = "is chunked or filtered"
    elif dataset.nbytes > min(room, dataset.id.get_storage_size()):
        problem = "claims more data than the file holds"
    else:
        return
    raise invalid_file(f'The dataset "{dataset.name}" in its weights {problem}.')


def _too_large(message: str) -> PgKerasError:
    return PgKerasError(errors.LIMIT_EXCEEDED, message)
