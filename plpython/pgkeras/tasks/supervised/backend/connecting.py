"""Connecting the features with the inputs of a network that is not the default ensemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pgkeras.columns.spec import PADDING, Feature
from pgkeras.engine.survey.shapes import fit_inputs
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.network import architecture, joining, masks, topology, wiring
from pgkeras.spec.network.architecture import PADDED_INPUTS, Architecture, all_layers, inner_layers
from pgkeras.spec.network.joining import STATIC, STEPS

Inputs = Mapping[str, Sequence[str]]
"""This maps the name of an input to its columns, as the argument `inputs` does."""
Connected = tuple[Architecture, Encoding]


def from_layers(hidden: list[Any], encoding: Encoding, inputs: Inputs, units: int, activation: str) -> Connected:
    """Return a network round a list of hidden layers, and the encoding in the form that its inputs take."""
    if inputs:
        encoding = _as_named(encoding, inputs, [STEPS, STATIC] if STATIC in inputs else [STEPS])
    elif len(encoding.features) > 1 and (sequence := _lone_sequence(hidden, encoding.features)):
        encoding = _grouped(encoding, [[sequence], [each for each in encoding.features if each is not sequence]])
    layers = topology.hidden_chain(hidden)
    shapes = [_stated_shape(layers, encoding), *encoding.input_shapes[1:]]
    encoding = _padded(encoding, shapes)
    (target,) = encoding.targets
    has_axes = len(target.row_shape) > 1 and topology.gives_axes(layers)
    kept_shape = [*target.row_shape[:-1], units] if target.follows else target.row_shape
    network = topology.with_ends(hidden, shapes[0], units, activation, kept_shape if has_axes else None)
    if len(shapes) > 1:
        network = joining.with_static_input(network, sum(each.width for each in encoding.input_features[1]))
    return _checked(network, encoding, hidden)


def from_model(document: Any, encoding: Encoding, inputs: Inputs) -> Connected:
    """Return the network of a whole model's JSON, and the encoding in the form that its inputs take."""
    network = masks.passed_on(architecture.normalise(document))
    network.pop("weight_order", None)  # It is stored as Keras 3 writes it, so its weights take Keras 3's order.
    if inputs:
        encoding = _as_named(encoding, inputs, wiring.input_names(network) or [*inputs][:1])
    elif len(encoding.features) == len(topology.input_shapes(network)) > 1:
        encoding = replace(encoding, joined=False)
        network = wiring.wired(network, [feature.name for feature in encoding.features])
    if topology.input_shapes(network) == [None] and len(encoding.input_shapes) == 1:
        network = topology.with_input(network, _stated_shape(inner_layers(network), encoding))
    encoding = _padded(encoding, topology.input_shapes(network))
    _require_separate_inputs(encoding)
    chain = inner_layers(network) if network["class_name"] == "Sequential" else None
    return _checked(fit_inputs(network, encoding, is_wired=True), encoding, chain)


def _lone_sequence(hidden: list[Any], features: Sequence[Feature]) -> Feature | None:
    ragged = [feature for feature in features if feature.IS_RAGGED]
    arrays = ragged or [feature for feature in features if feature.IS_ARRAY and topology.reads_steps(hidden)]
    return arrays[0] if len(arrays) == 1 else None


def _as_named(encoding: Encoding, inputs: Inputs, names: Sequence[str]) -> Encoding:
    """Return the encoding with the columns that `inputs` gives to each of the network's inputs, which are `names`."""
    detail = f"Its inputs are: {', '.join(names)}."
    positions = wiring.matches(names, [*inputs])
    for name in inputs:
        if name not in positions:
            message = f'inputs names "{excerpt(name)}", and the network has no such input'
            raise PgKerasError(INVALID_PARAMETER, message, detail, did_you_mean(name, names))
    groups: list[list[Feature]] = [[] for _ in names]
    for name, columns in inputs.items():
        for column in columns:
            groups[positions[name]] += [each for each in encoding.features if _origin(each, encoding, inputs) == column]
    for name, group in zip(names, groups):
        if not group:
            raise PgKerasError(INVALID_PARAMETER, f'inputs gives no column to the input "{name}"', detail)
    return _grouped(encoding, groups)


def _origin(feature: Feature, encoding: Encoding, inputs: Inputs) -> str:
    """Return the column that a feature comes from. A piece, such as a JSON key, is named after its column."""
    name = encoding.columns_of([feature])[0]
    return max((each for columns in inputs.values() for each in columns if name.startswith(each)), key=len, default="")


def _grouped(encoding: Encoding, groups: Sequence[Sequence[Feature]]) -> Encoding:
    features = [feature for group in groups for feature in group]
    return replace(encoding, features=features, joined=False, features_per_input=[*map(len, groups)])


def _stated_shape(layers: list[Any], encoding: Encoding) -> topology.Shape:
    """Return the shape of a chain's first input, whose steps are free unless its layers need a fixed number."""
    shape = encoding.input_shapes[0]
    takes_any_length = topology.has_step_layers(*layers) and all(each["class_name"] != "Flatten" for each in layers)
    return (None, *shape[1:]) if 0 in encoding.ragged_inputs and takes_any_length else shape


def _padded(encoding: Encoding, shapes: Sequence[topology.Shape | None]) -> Encoding:
    """Pad each sequence to the length that its input states, and labels to the length of their sequence."""
    stated = {
        encoding.input_features[number][0].name: shape[0]
        for number, shape in enumerate(shapes)
        if number in encoding.ragged_inputs and shape and shape[0]
    }
    features = [each.padded_to(stated[each.name], True) if each.name in stated else each for each in encoding.features]
    (target,) = encoding.targets
    if target.follows:
        steps = [group[0] for group in replace(encoding, features=features).input_features if len(group) == 1]
        followed = next((each for each in steps if each.name == target.follows and each.IS_ARRAY), None)
        if followed is None:
            message = f'"{target.name}" has a label for each step of "{target.follows}", which needs an input to itself'
            raise PgKerasError(INVALID_PARAMETER, message, hint="Name it in inputs.")
        target = target.padded_to(followed.row_shape[0])
    return replace(encoding, features=features, targets=[target])


def _checked(network: Architecture, encoding: Encoding, chain: list[Any] | None) -> Connected:
    """Refuse a network that would scramble an array, and mark the inputs whose padding a worker must mask.

    `chain` has the layers that the first input goes through, unless the network is a graph.
    """
    _require_separate_inputs(encoding)
    for number, (features, shape) in enumerate(zip(encoding.input_features, topology.input_shapes(network))):
        if len(shape or ()) > 1 if chain is None else number == 0 and topology.reads_steps(chain):
            _require_whole_steps(network, features, [*(shape or ())])
    calls = [call for layer in all_layers(network) for call in layer.get("inbound_nodes", ())]
    is_masked = any(PADDING in call["args"] for call in calls)  # It is a stored model's architecture.
    if encoding.ragged_inputs and not is_masked:
        network = {**network, PADDED_INPUTS: encoding.ragged_inputs}
    return network, encoding


def _require_separate_inputs(encoding: Encoding) -> None:
    for features in encoding.input_features:
        if len(features) > 1 and (ragged := [feature for feature in features if feature.IS_RAGGED]):
            raise _cannot_share(ragged[0], features)


def _require_whole_steps(network: Architecture, features: Sequence[Feature], shape: list[int | None]) -> None:
    """Refuse joined features for a layer that reads steps or pixels.

    It cannot find an array's in one flat row.
    """
    array = next((feature for feature in features if feature.IS_ARRAY), None)
    if array is None or len(features) == 1:
        return
    # Arrays of ids may follow each other as one sequence, and so may arrays that have the steps of a stated input.
    may_follow = len(shape) > 1 or any(layer["class_name"] == "Embedding" for layer in all_layers(network))
    if not (
        may_follow and all(each.IS_ARRAY and shape[1:] in (each.row_shape, each.row_shape[1:]) for each in features)
    ):
        raise _cannot_share(array, features)


def _cannot_share(array: Feature, features: Sequence[Feature]) -> PgKerasError:
    others = ", ".join(f'"{feature.name}"' for feature in features[:20] if feature is not array)
    width = sum(feature.width for feature in features)
    return PgKerasError(
        INVALID_PARAMETER,
        f'the network reads steps or pixels, so the array "{array.name}" cannot share its input with {others}',
        f"Joining them would flatten its shape {shape_text(array.row_shape)} into {width} values.",
        f"Give each sequence an input of its own, in a Functional model. A list of layers takes one sequence, "
        f'beside other columns: inputs := \'{{"{STEPS}": [...], '
        f'"{STATIC}": [...]}}\'.',
    )
