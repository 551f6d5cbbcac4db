"""Writing an export's config in terms that older versions of Keras know. docs/models.md states the oldest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pgkeras.spec.network.values import Config

# Keras has gained these arguments since 3.10. Each comes with the value at which it changes nothing.
_NEWER_ARGUMENTS = {
    **dict.fromkeys(["input_axes", "output_axes", "output_padding", "quantization_config", "ragged"]),
    **dict.fromkeys(["renorm_clipping", "salt", "sliding_window"]),
    **dict.fromkeys(["optional", "renorm", "use_gate"], False),
    "is_stable": True,
    "oov_method": "floormod",
    "renorm_momentum": 0.99,
}


def for_older_keras(config: Config) -> None:
    """Rewrite the config in place. Keras refuses an argument that it does not know, even one that is switched off."""
    for spec in serialised_objects(config):
        arguments = spec["config"]
        for key in _NEWER_ARGUMENTS.keys() & arguments.keys():
            if arguments[key] == _NEWER_ARGUMENTS[key]:
                del arguments[key]
        if spec["class_name"] == "GroupedQueryAttention":  # Older versions find it only under its public name.
            spec["class_name"] = "GroupQueryAttention"
        if _is_operation(spec):
            arguments.pop("name", None)  # In Keras 3.10 most operations take none. The graph has it too.


def restore_operation_names(config: Any) -> None:
    """Undo, in an untrusted config, what `for_older_keras` did to its operations."""
    for spec in serialised_objects(config):
        if _is_operation(spec) and "name" in spec:
            spec["config"].setdefault("name", spec["name"])


def avoid_operation_names(model: Any) -> None:
    """Rename the layers whose names Keras could give to an operation when it loads the file."""
    import keras  # An import reads its file with this module before it loads Keras.

    operations = model.operations if isinstance(model, keras.Function) else model.layers
    stems = {type(each).__name__.lower() for each in operations if not isinstance(each, keras.Layer)}
    taken = {each.name for each in operations}
    for layer in model.layers:
        if class_named_by(layer.name) in stems:
            while layer.name in taken:
                layer.name += "_layer"
        if isinstance(layer, keras.Model):
            avoid_operation_names(layer)


def class_named_by(name: str) -> str:
    """Return the class, in lower case, to which Keras might give this name by default."""
    return re.sub(r"_\d+$|_(?!$)", "", name)


def serialised_objects(document: Any) -> Iterator[Config]:
    """Yield every object that has a class and a config, outermost first."""
    waiting = [document]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            if isinstance(item.get("class_name"), str) and isinstance(item.get("config"), dict):
                yield item
            waiting.extend(item.values())
        elif isinstance(item, list):
            waiting.extend(item)


def _is_operation(spec: Config) -> bool:
    return str(spec.get("module")).startswith("keras.src.ops.")
