"""What older releases of Keras wrote: a whole model as one .h5 file, and other paths in a .keras file."""

from __future__ import annotations

import io
import json
import re
from typing import Any

import h5py

from pgkeras.worker.files import archive

_ATTENTION_PART = re.compile(r"(/multi_head_attention(?:_\d+)?/)_(?=(?:query|key|value|output)_dense\b)")


def with_current_paths(content: bytes) -> bytes:
    """Return the checked weights of a .keras file, under the paths that Keras looks for."""
    with archive.blaming_file("Its weights are not sound HDF5"), h5py.File(io.BytesIO(content), "r") as file:
        paths: list[str] = []
        file.visit(paths.append)
        if all(_current_path(path) == path for path in paths):
            return content
        copy = io.BytesIO()
        with h5py.File(copy, "w") as mended:
            for path in paths:
                if isinstance(file[path], h5py.Group):
                    mended.require_group(_current_path(path))
                else:
                    mended[_current_path(path)] = file[path][()]
        return copy.getvalue()


def h5_config(content: bytes) -> Any:
    """Return the architecture in a checked .h5 file, with the version that says which Keras spelt it."""
    with archive.blaming_file("Its model_config is not JSON"), h5py.File(io.BytesIO(content), "r") as file:
        if "model_config" not in file.attrs or "model_weights" not in file:
            raise archive.invalid_file("It is HDF5 with no architecture, as model.save_weights() writes.")
        if attribute_text(file.attrs.get("backend", "")) == "theano":
            raise archive.invalid_file("It was trained with Theano, whose convolutions are flipped.")
        return {
            **json.loads(file.attrs["model_config"]),
            "keras_version": attribute_text(file.attrs.get("keras_version", "2.")),
        }


def _current_path(path: str) -> str:
    """Respell a weight's path.

    Windows wrote backslashes, and Keras 2 put an underscore before an attention layer's parts.
    """
    return _ATTENTION_PART.sub(r"\1", path.replace("\\", "/"))


def attribute_text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute
