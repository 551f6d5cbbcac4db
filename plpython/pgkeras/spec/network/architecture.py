"""Turning untrusted architecture JSON, from Keras 2 or 3, into a clean Keras 3 config.

Nothing is passed through: the result is written afresh from the parts that the allow-lists recognise.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.network import allowed, graph, keras2, values
from pgkeras.spec.network.values import Config, malformed, refused, serialised, shown

Architecture = dict[str, Any]

# A normalised architecture may have these keys beside Keras's. masks.py and wiring.py read them.
MASKS_AS_IN, INPUT_NAMES = "masks_as_in_keras", "input_names"
PADDED_INPUTS = "padded_inputs"
"""During a fit, this lists the inputs whose padding a worker must mask. The stored graph has the masks in it."""
LAYER_LIST = "list"
"""This is the value of MASKS_AS_IN for a list of layers, which no version of Keras wrote."""

_MODULES = {**allowed.MODELS, **allowed.APPLICATION_LAYERS}
_INPUT_KEYS = ("batch_shape", "batch_input_shape", "shape", "input_shape", "input_dim", "input_length")
_LAYER_HINT = 'Write each layer like {"class_name": "Dense", "config": {"units": 64, "activation": "relu"}}.'
# Keras 3 has no "trainable" argument for these.
_WITHOUT_TRAINABLE = ("Pipeline", "SpatialDropout")
# These arguments may be present, but not switched on.
_MUST_BE_OFF = {
    "stateful": "Rows reach the network in batches that are unrelated to each other.",
    "sparse": "Networks work on dense tensors.",
    "ragged": "Networks work on dense tensors.",
    "optional": "Every input is given for every row.",
    "weights": "Weights are stored apart from the architecture.",
    "quantization_config": "Weights are stored as float32.",
    "renorm_clipping": "Only plain batch normalisation and unclipped renormalisation are supported.",
}


def parse(text: str) -> Any:
    """Return the JSON document in a text, or in the JSON string that the text holds."""
    _check_size(len(text.encode(errors="replace")))
    try:
        document = json.loads(text)
        if isinstance(document, str):
            document = json.loads(document)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise PgKerasError(INVALID_PARAMETER, "the architecture is not valid JSON", f"{error}.") from None
    _check_depth(document)
    return document


def normalise(document: Any) -> Architecture:
    """Return the Keras 3 config of a whole model, and refuse anything outside the allow-lists."""
    _check_depth(document)
    class_name = values.class_name_of(document, "a model")
    if allowed.LAYER_ALIASES.get(class_name, class_name) not in allowed.MODELS:
        raise refused(
            f"a model of class {shown(class_name)}", hint="Pass model.to_json() of a Sequential or Functional model."
        )
    order = keras2.weight_order(document)
    architecture = _Reader(from_keras2=order is not None).layer(document, _Names([document]), trainable=True)
    order = order or document.get("weight_order")
    if order in (keras2.TF_KERAS_ORDER, keras2.MULTI_BACKEND_ORDER):
        architecture["weight_order"] = order
    if document.get(MASKS_AS_IN) in (2, 3, LAYER_LIST):
        architecture[MASKS_AS_IN] = document[MASKS_AS_IN]
    padded = document.get(PADDED_INPUTS)
    if isinstance(padded, list) and all(type(number) is int for number in padded):
        architecture[PADDED_INPUTS] = padded
    if names := _stated_input_names(document, architecture):
        architecture[INPUT_NAMES] = names

    # The result is stored and read again, so it must meet the limits too.
    if _call_count(architecture) > limits.MAX_LAYERS:
        raise _too_many_layers()
    _check_depth(architecture)
    _check_size(len(json.dumps(architecture)))
    return architecture


def inner_layers(layer: Config) -> list[Config]:
    """Return the layers directly inside a normalised model or wrapper."""
    config = layer["config"]
    single = [config[key] for key in ("layer", "backward_layer", "cell") if key in config]
    return [*single, *config.get("layers", ()), *config.get("cells", ())]


def all_layers(layer: Config) -> Iterator[Config]:
    """Return a normalised layer or model, and those inside it at any depth."""
    yield layer
    for inner in inner_layers(layer):
        yield from all_layers(inner)


def input_layers(model: Config) -> list[Config]:
    """Return a normalised model's InputLayers, in the order in which it takes its inputs."""
    layers = model["config"]["layers"]
    if model["class_name"] == "Sequential":
        return [layer for layer in layers[:1] if layer["class_name"] == "InputLayer"]
    by_name = {layer["name"]: layer for layer in layers}
    return [by_name[source.layer] for source in graph.ends(model["config"], "input_layers")]


def _stated_input_names(document: Config, architecture: Architecture) -> list[str] | None:
    """Return the names of several inputs, where normalising has lost them.

    They are a dict's keys, or names that it had to change.
    """
    of_layer = [layer["config"]["name"] for layer in input_layers(architecture)]
    if len(of_layer) < 2:
        return None
    names = document.get(INPUT_NAMES) or graph.stated_input_names(document["config"])
    is_sound = isinstance(names, list) and len(names) == len(of_layer) and all(isinstance(name, str) for name in names)
    return names if is_sound and names != of_layer else None


class _Names:
    """Unique names for the layers of one model, which depend on nothing but the document."""

    def __init__(self, specs: list[Any]) -> None:
        configs = [spec.get("config") for spec in specs if isinstance(spec, dict)]
        stated = [config.get("name") for config in configs if isinstance(config, dict)]
        self._reserved = {name for name in stated if isinstance(name, str)}
        self._taken: set[str] = set()

    def take(self, stated: Any, class_name: str) -> str:
        if stated is not None and not isinstance(stated, str):
            raise malformed(f"the name of a layer must be text, found {shown(stated)}")
        # TensorFlow accepts few characters in a name, and Keras 3 refuses the slashes that Keras 2 allowed.
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", (stated or "")[:200]).lstrip("_-")
        stem = stem or re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", class_name).lower()
        name, number = stem, 0
        while name in self._taken or (name != stated and name in self._reserved):
            number += 1
            name = f"{stem[:190]}_{number}"
        self._taken.add(name)
        return name


class _Reader:
    """A reader of the layers of one document."""

    def __init__(self, from_keras2: bool) -> None:
        self._from_keras2 = from_keras2
        self._layer_count = 0
        self._shared_ids: list[Any] = []

    def layer(self, spec: Any, names: _Names, trainable: bool) -> Config:
        """Read one layer or model. `trainable` is that of the model that holds it."""
        given = values.class_name_of(spec, "a layer", _LAYER_HINT)
        class_name = allowed.LAYER_ALIASES.get(given, given)
        if class_name in allowed.REFUSED_LAYERS:
            raise refused(f"layer {shown(given)}", allowed.REFUSED_LAYERS[class_name])
        if class_name not in allowed.LAYERS and class_name not in (*_MODULES, "ThresholdedReLU"):
            raise values.unknown("layer", given, allowed.LAYERS)
        self._count(spec)
        if class_name == "Sequential" and isinstance(spec.get("config"), list):
            spec = {**spec, "config": {"layers": spec["config"]}}
        config = values.config_of(spec)
        name = names.take(config.pop("name", None), class_name)
        owner = f'layer "{name}"'
        for key, reason in _MUST_BE_OFF.items():
            if config.pop(key, None):
                raise refused(f'argument "{key}" of {owner}', reason)
        if class_name == "InputLayer":
            return _input_layer(name, _stated_shape(class_name, config, owner), config.get("dtype"))

        of_layer = config.pop("trainable", trainable)
        if not isinstance(of_layer, bool):
            raise malformed(f'argument "trainable" of {owner} must be true or false, found {shown(of_layer)}')
        # In Keras 2 a frozen model overrides its layers. In Keras 3 each layer decides.
        trainable = of_layer and (trainable or not self._from_keras2)
        values.check_dtype_policy(config.pop("dtype", None), owner)
        if class_name == "Sequential":
            arguments = self._sequential(spec, config, owner, trainable)
        elif class_name == "Functional":
            arguments = self._functional(config, owner, trainable)
        else:
            class_name = keras2.respell(class_name, config, owner)
            arguments = self._arguments(class_name, config, owner, trainable)
        common = {"name": name} if class_name.startswith(_WITHOUT_TRAINABLE) else {"name": name, "trainable": trainable}
        layer = serialised(_MODULES.get(class_name, "keras.layers"), class_name, {**common, **arguments})
        if class_name == "Sequential" and (inputs := input_layers(layer)):
            # Without this, plain Keras would load the model with no weights.
            layer["build_config"] = {"input_shape": list(inputs[0]["config"]["batch_shape"])}
        return layer

    def _count(self, spec: Config) -> None:
        self._layer_count += 1
        if self._layer_count > 4 * limits.MAX_LAYERS:  # This check only stops early. `normalise` makes the exact count.
            raise _too_many_layers()
        if "shared_object_id" in spec and spec["class_name"] not in (*allowed.ACTIVATION_LAYERS, "InputLayer"):
            if spec["shared_object_id"] in self._shared_ids:
                raise refused(
                    f"a {spec['class_name']} layer shared between nested models",
                    hint="Call the shared layer several times within one Functional model.",
                )
            self._shared_ids.append(spec["shared_object_id"])

    def _sequential(self, spec: Config, config: Config, owner: str, trainable: bool) -> Config:
        specs = _listed(config.get("layers"), "layers", owner)
        names = _Names(specs)
        layers = [self.layer(item, names, trainable) for item in specs]
        first = layers[0]
        if any(layer["class_name"] == "InputLayer" for layer in layers[1:]):
            raise malformed("an InputLayer can only be the first layer of a Sequential model")
        if first["class_name"] == "InputLayer":
            if len(layers) == 1:
                raise malformed("a Sequential model needs a layer besides its input")
            return {"layers": layers}

        shape, dtype = None, None
        if first["class_name"] not in allowed.MODELS:
            shape = _stated_shape(first["class_name"], specs[0].get("config", {}), owner)
        elif len(inputs := input_layers(first)) == 1:
            shape, dtype = inputs[0]["config"]["batch_shape"][1:], inputs[0]["config"]["dtype"]
        built = spec["build_config"].get("input_shape") if isinstance(spec.get("build_config"), dict) else None
        if shape is None and (built := config.get("build_input_shape") or built):
            shape = values.dimensions(built, owner)[1:]
        if shape is not None:
            layers.insert(0, _input_layer(names.take(None, "InputLayer"), shape, dtype))
        return {"layers": layers}

    def _functional(self, config: Config, owner: str, trainable: bool) -> Config:
        specs = _listed(config.get("layers"), "layers", owner)
        names = _Names(specs)
        layers = [_operation(spec, names) or self.layer(spec, names, trainable) for spec in specs]
        return {"layers": layers, **graph.connect(layers, specs, config)}

    def _arguments(self, class_name: str, config: Config, owner: str, trainable: bool) -> Config:
        if self._from_keras2:
            keras2.keep_meaning(class_name, config)
        if class_name == "Normalization" and (config.get("mean") is None or config.get("variance") is None):
            raise refused(
                f'Normalization {owner} without "mean" and "variance"',
                "What adapt() learns is not part of the architecture.",
                "Pass mean and variance to the layer.",
            )
        if config.get("use_cudnn") in ("auto", True):  # A model must also run on a CPU, where True is an error.
            del config["use_cudnn"]
        # Keras reads these two from a config without looking whether they are there.
        arguments: Config = {"scale": 1.0, "offset": 0.0} if class_name == "Rescaling" else {}
        for key, value in config.items():
            kind = key.rpartition("_")[2]
            if key in _INPUT_KEYS and (class_name, key) != ("Embedding", "input_dim"):
                continue  # A Sequential model reads these from its first layer.
            if kind == "activation":
                arguments[key] = self._activation(value)
            elif kind in allowed.WEIGHT_OPTIONS:
                if option := values.weight_option(value, kind):
                    arguments[key] = option
            elif key in ("layer", "backward_layer", "cell"):
                if value is not None:
                    arguments[key] = self._wrapped([value], trainable)[0]
            elif key in ("layers", "cells"):
                arguments[key] = self._wrapped(_listed(value, key, owner), trainable)
            else:
                arguments[key] = values.plain(value, key, owner)
        return arguments

    def _wrapped(self, specs: list[Any], trainable: bool) -> list[Config]:
        names = _Names(specs)
        return [self.layer(spec, names, trainable) for spec in specs]

    def _activation(self, value: Any) -> Config | str:
        if value == "LeakyReLU":
            value = {"class_name": value}
        if not isinstance(value, dict) or value.get("class_name") == "function":
            return values.activation_name(value)
        layer = self._wrapped([value], trainable=True)[0]
        for step in inner_layers(layer) if layer["class_name"] == "Pipeline" else [layer]:
            # Keras would create such a layer's weights only in the middle of training.
            if step["class_name"] not in (*allowed.ACTIVATION_LAYERS, "Rescaling"):
                raise refused(f"{step['class_name']} as an activation", hint="Add it as a layer of its own.")
        return layer


def _operation(spec: Any, names: _Names) -> Config | None:
    """Read a `keras.ops` node of a graph, or return None for anything else."""
    class_name = values.class_name_of(spec, "a layer")
    module = spec.get("module")
    if not (isinstance(module, str) and re.match(r"keras\.(src\.)?ops\b", module)):
        return None
    home = next((home for home, classes in allowed.OPERATIONS.items() if class_name in classes), None)
    if home is None:
        raise refused(f"operation {shown(class_name)}", "It is not among the supported keras.ops.")
    config = values.config_of(spec)
    name = names.take(config.pop("name", None), class_name)
    owner = f'operation "{name}"'
    arguments = {
        key: values.tensor_dtype(value, owner) if key == "dtype" and value else values.plain(value, key, owner)
        for key, value in config.items()
    }
    return serialised(home, class_name, {"name": name, **arguments})


def _listed(value: Any, key: str, owner: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise malformed(f'{owner} needs a list of "{key}", found {shown(value)}')
    if len(value) > limits.MAX_LAYERS:
        raise _too_many_layers()
    return value


def _stated_shape(class_name: str, config: Config, owner: str) -> list[int | None] | None:
    """Return the shape of one row, in whichever way a layer states it."""
    for key in _INPUT_KEYS:
        value = config.get(key)
        if value is None or (class_name, key) == ("Embedding", "input_dim"):
            continue
        if key.startswith("batch_"):
            return values.dimensions(value, owner)[1:]
        return values.dimensions(value if key.endswith("shape") else [value], owner)
    return None


def _input_layer(name: str, shape: list[int | None] | None, dtype: Any) -> Config:
    if shape is None:
        raise malformed(f'InputLayer "{name}" states no shape')
    config = {"name": name, "batch_shape": [None, *shape], "dtype": values.tensor_dtype(dtype, f'layer "{name}"')}
    values.dimensions(config["batch_shape"], f'layer "{name}"')
    return serialised("keras.layers", "InputLayer", config)


def _call_count(layer: Config) -> int:
    """Count the layers that one pass runs. A nested model counts again each time that it is called."""
    inner = sum(max(len(item.get("inbound_nodes", ())), 1) * _call_count(item) for item in inner_layers(layer))
    return inner or 1


def _check_size(size: int) -> None:
    if size > limits.MAX_ARCHITECTURE_BYTES:
        raise PgKerasError(
            LIMIT_EXCEEDED, f"the architecture has {size} bytes, above the limit of {limits.MAX_ARCHITECTURE_BYTES}"
        )


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(limits.MAX_ARCHITECTURE_DEPTH + 1):
        containers = [item for item in level if isinstance(item, (dict, list, tuple))]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep()


def _too_deep() -> PgKerasError:
    return PgKerasError(
        LIMIT_EXCEEDED, f"the architecture is nested deeper than the limit of {limits.MAX_ARCHITECTURE_DEPTH} levels"
    )


def _too_many_layers() -> PgKerasError:
    return PgKerasError(LIMIT_EXCEEDED, f"the architecture has more layers than the limit of {limits.MAX_LAYERS}")
