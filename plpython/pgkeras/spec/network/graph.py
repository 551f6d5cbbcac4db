"""The wiring of a Functional model: read from either Keras, checked, and written as Keras 3 does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.network import allowed
from pgkeras.spec.network.values import Config, check_argument_names, malformed, plain, shown, tensor_dtype, untupled

_MAX_ENDS = 100


class Source(NamedTuple):
    """A tensor: one output of one call of a layer, both counted from 0."""

    layer: str
    call: int
    output: int


def connect(layers: list[Config], originals: list[Config], config: Config) -> Config:
    """Give the normalised `layers` the calls of their `originals`, and return the model's inputs and outputs."""
    by_old_name: dict[str, Config] = {}
    calls: dict[str, list[Config]] = {}
    from_keras2 = False
    for position, layer in enumerate(layers):
        original = originals[position]
        name = original.get("name", layer["config"]["name"])
        nodes = original.get("inbound_nodes", [])
        if not isinstance(name, str) or not isinstance(nodes, list):
            raise malformed('each layer of a Functional model needs a "name" and a list of "inbound_nodes"')
        if name in by_old_name:
            raise malformed(f"two layers are named {shown(name)}")
        by_old_name[name] = layer
        owner, recurrent = f"layer {shown(name)}", layer["class_name"] in allowed.RECURRENT_LAYERS
        calls[name] = [_read_call(node, owner, recurrent) for node in nodes]
        from_keras2 = from_keras2 or any(isinstance(node, list) for node in nodes)
    inputs, outputs = (_read_ends(config.get(key), key) for key in ("input_layers", "output_layers"))

    # Keras 2 numbers the calls of most nested models from 1. Every call is used, so the lowest number tells.
    first_call: dict[str, int] = defaultdict(int)
    if from_keras2:
        numbers = defaultdict(list)
        for source in _sources([list(calls.values()), outputs]):
            numbers[source.layer].append(source.call)
        for name, layer in by_old_name.items():
            if layer["class_name"] in allowed.MODELS:
                first_call[name] = min([1, *numbers[name]])

    def resolve(source: Source, is_end: bool = False) -> list[Any]:
        if source.layer not in by_old_name:
            raise malformed(f"there is no layer {shown(source.layer)}")
        layer = by_old_name[source.layer]
        offset = _end_offset(layer) if is_end else 0
        call = source.call - first_call[source.layer] if from_keras2 else max(source.call - offset, 0)
        if call >= (1 if layer["class_name"] == "InputLayer" else len(calls[source.layer])):
            raise malformed(f"layer {shown(source.layer)} has no call number {source.call}")
        return [layer["config"]["name"], call + offset, source.output]

    def tensor(source: Source) -> Config:
        # Keras requires a shape and a dtype here, and then works both out again.
        config = {"shape": [], "dtype": "float32", "keras_history": resolve(source)}
        return {"class_name": "__keras_tensor__", "config": config}

    for name, layer in by_old_name.items():
        if (layer["class_name"] == "InputLayer") == bool(calls[name]):
            raise malformed(f"layer {shown(name)} must be either an InputLayer or called on a tensor")
        layer["name"] = layer["config"]["name"]
        layer["inbound_nodes"] = replace_tensors(calls[name], tensor)
    declared = [name for name, layer in by_old_name.items() if layer["class_name"] == "InputLayer"]
    if sorted(inputs) != [Source(name, 0, 0) for name in sorted(declared)]:
        raise malformed('"input_layers" must list each InputLayer once')
    call_order(layers)

    def written(sources: list[Source]) -> list[Any]:
        listed = [resolve(source, is_end=True) for source in sources]
        return listed[0] if len(listed) == 1 else listed

    return {"input_layers": written(inputs), "output_layers": written(outputs)}


def ends(config: Config, key: str) -> list[Source]:
    """Return the "input_layers" or "output_layers" of a normalised Functional model."""
    offsets = {layer["name"]: _end_offset(layer) for layer in config["layers"]}
    return [source._replace(call=source.call - offsets[source.layer]) for source in _read_ends(config[key], key)]


def stated_input_names(config: Config) -> list[str]:
    """Return the names that a caller of the model would give its inputs, from a config that `connect` has accepted."""
    stated = untupled(config["input_layers"])
    sources = _read_ends(stated, "input_layers")
    is_flat_dict = isinstance(stated, dict) and len(stated) == len(sources)
    return sorted(stated, key=str) if is_flat_dict else [source.layer for source in sources]


def call_sources(node: Config) -> list[Source]:
    """Return the tensors that one normalised call takes."""
    return list(_sources(node))


def call_order(layers: list[Config]) -> list[tuple[Config, int]]:
    """Return every call of the normalised layers as (layer, call number), each after the calls that it needs."""
    by_name = {layer["name"]: layer for layer in layers}
    sorter: TopologicalSorter[tuple[str, int]] = TopologicalSorter()
    for name, layer in by_name.items():
        sorter.add((name, 0))
        for call, node in enumerate(layer["inbound_nodes"]):
            earlier = [(name, call - 1)] if call else []
            sorter.add((name, call), *earlier, *((source.layer, source.call) for source in _sources(node)))
    try:
        return [(by_name[name], call) for name, call in sorter.static_order()]
    except CycleError as error:
        raise malformed(f"layer {shown(error.args[1][0][0])} depends on its own output") from None


def replace_tensors(value: Any, replacement: Callable[[Source], Any]) -> Any:
    """Return a copy of call arguments with something else in the place of each tensor."""
    if source := _as_source(value):
        return replacement(source)
    if isinstance(value, list):
        return [replace_tensors(item, replacement) for item in value]
    if isinstance(value, dict):
        return {key: replace_tensors(item, replacement) for key, item in value.items()}
    return value


def _sources(value: Any) -> Iterator[Source]:
    if source := _as_source(value):
        yield source
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sources(item)


def _as_source(value: Any) -> Source | None:
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        return Source(*value["config"]["keras_history"])
    return value if isinstance(value, Source) else None


def _end_offset(layer: Config) -> int:
    """Return a layer's first call number in "output_layers", which Keras 3 makes 1 for a nested Functional model."""
    return int(layer["class_name"] == "Functional")


def _is_reference(value: Any) -> bool:
    return isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str)


def _read_source(value: Any) -> Source:
    value = untupled(value)
    if not (_is_reference(value) and all(type(number) is int and 0 <= number < 2**31 for number in value[1:3])):
        raise malformed(f"expected [layer name, call number, output number], found {shown(value)}")
    return Source(*value[:3])


def _references(value: Any) -> list[Any]:
    """Return the [name, call, output] entries in nested lists and dicts, in the order in which Keras flattens them."""
    value = untupled(value)
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    elif _is_reference(value) or not isinstance(value, list):
        return [value]
    return [reference for item in value for reference in _references(item)]


def _read_ends(value: Any, key: str) -> list[Source]:
    sources = [] if value is None else [_read_source(reference) for reference in _references(value)]
    if not sources:
        raise malformed(f'a Functional model needs "{key}"')
    if len(sources) > _MAX_ENDS:
        raise PgKerasError(LIMIT_EXCEEDED, f'the architecture has more "{key}" than the limit of {_MAX_ENDS}')
    return sources


def _read_call(node: Any, owner: str, recurrent: bool) -> Config:
    if isinstance(node, list):
        references = _references(node)
        tensors = [_read_source(reference) for reference in references]
        args = tensors if len(tensors) == 1 else [tensors]
        kwargs = references[0][3] if references and len(references[0]) == 4 else None
        if recurrent and len(tensors) > 1:  # Keras 2 appends the initial state to the input.
            args, kwargs = tensors[:1], {**(kwargs if isinstance(kwargs, dict) else {}), "initial_state": tensors[1:]}
    elif isinstance(node, dict) and isinstance(node.get("args"), list):
        args, kwargs = node["args"], node.get("kwargs")
    else:
        raise malformed(f"{owner} has an unreadable call: {shown(node)}")
    if not isinstance(kwargs, (dict, type(None))):
        raise malformed(f"{owner} has unreadable keyword arguments: {shown(kwargs)}")
    check_argument_names(kwargs or {}, owner)
    call = {
        "args": [_read_argument(value, "args", owner) for value in args],
        "kwargs": {key: _read_argument(value, key, owner) for key, value in (kwargs or {}).items()},
    }
    if not call_sources(call):
        raise malformed(f"{owner} is called on no tensor")
    return call


def _read_argument(value: Any, key: str, owner: str) -> Any:
    if isinstance(value, Source):
        return value
    value = untupled(value)
    if _is_reference(value):
        return _read_source(value)
    if isinstance(value, list):
        return [_read_argument(item, key, owner) for item in value]
    if key == "dtype" and value is not None:
        return tensor_dtype(value, owner)
    if not isinstance(value, dict):
        return plain(value, key, owner)
    class_name, config = value.get("class_name"), value.get("config")
    # These are a nested model's named inputs, which become a list as the outer model's do.
    if class_name is None and value:
        return [_read_argument(value[name], key, owner) for name in sorted(value, key=str)]
    if class_name == "__keras_tensor__" and isinstance(config, dict):
        return _read_source(config.get("keras_history"))
    if class_name in ("__numpy__", "__tensor__") and isinstance(config, dict):
        array = {"value": plain(value, key, owner), "dtype": tensor_dtype(config.get("dtype"), owner)}
        return {"class_name": "__numpy__", "config": array}
    if class_name == "__ellipsis__":
        return {"class_name": class_name, "config": {}}
    if class_name == "__slice__" and isinstance(config, dict):
        bounds = {bound: plain(config.get(bound), bound, owner) for bound in ("start", "stop", "step")}
        return {"class_name": class_name, "config": bounds}
    return plain(value, key, owner)
