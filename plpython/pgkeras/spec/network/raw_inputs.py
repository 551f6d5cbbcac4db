"""Which of a network's input values reach a layer that reads them as ids, as a mask or in a range that it states."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgkeras.spec.network import allowed, graph
from pgkeras.spec.network.architecture import Architecture, inner_layers, input_layers
from pgkeras.spec.network.values import Config

_ID_COUNTS = {"Embedding": "input_dim", "CategoryEncoding": "num_tokens"}
_GEOMETRIC = {"CenterCrop", "Resizing", "RandomFlip", "RandomGrayscale", "RandomRotation", "RandomShear"}
_GEOMETRIC |= {"RandomTranslation", "RandomZoom"}
_READERS = {*_ID_COUNTS, "Masking", "Rescaling", "Normalization", "Log", "Log1p", "Sqrt"}
_READERS |= allowed.IMAGE_LAYERS - _GEOMETRIC
# With a constant for their other side, these state a range or a threshold, as x / 255 and x != 0 do.
_ARITHMETIC = {"Add", "Subtract", "Multiply", "Divide", "TrueDivide", "Minimum", "Maximum", "Clip"}
_ARITHMETIC |= {"Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"}
_UNCHANGING = {"Identity", "ActivityRegularization", "Cast", "ConvertToTensor", "StopGradient"}
_MOVING = ("Permute", "Transpose", "ExpandDims", "Squeeze", "Repeat", "BroadcastTo", "Concatenate", "Stack", "ZeroPad")
_THINNING = ("Cropping", "UpSampling", *_GEOMETRIC, *allowed.NOISE_LAYERS, *allowed.POOLING_LAYERS)
_MOST_SLICED_VALUES = 100_000


@dataclass(frozen=True)
class Strand:
    """Values of one input that a tensor holds, still in their own units."""

    input: int
    positions: Sequence[int]
    """The positions count within a flattened row of that input."""
    shape: tuple[int, ...] | None
    """This is the shape of a row of the tensor, if `positions` fills it in order."""
    whole: bool = True
    """False means that the tensor may hold only some of the positions."""


@dataclass(frozen=True)
class RawUse:
    strand: Strand
    reader: str
    """This names the layer in a message."""
    id_count: int | None = None
    """A layer that reads ids accepts those from 0 to below this count."""


Tensor = list[Strand]


def raw_uses(architecture: Architecture, given_shapes: Sequence[tuple[int, ...]]) -> list[RawUse]:
    tracer, tensors = _Tracer(), []
    for number, (layer, given) in enumerate(zip(input_layers(architecture), given_shapes)):
        stated = tuple(layer["config"]["batch_shape"][1:])
        tensors.append([Strand(number, range(math.prod(given)), given if None in stated else stated)])
    tracer.through(architecture, tensors)
    return list(dict.fromkeys(tracer.uses))


class _Tracer:
    def __init__(self) -> None:
        self.uses: list[RawUse] = []

    def through(self, layer: Config, tensors: list[Tensor], arguments: Sequence[Any] = ()) -> list[Tensor]:
        """Return the input values that each of the layer's outputs still holds, given its call's `arguments`."""
        class_name, config = layer["class_name"], layer["config"]
        strands = list(dict.fromkeys(itertools.chain(*tensors)))
        if not strands:
            return []
        if class_name == "Functional":
            return self._through_graph(layer, tensors)
        if class_name in ("Sequential", "Pipeline", "TimeDistributed"):
            if class_name == "TimeDistributed":
                tensors = [[replace(strand, shape=None) for strand in strands]]
            for inner in inner_layers(layer):
                tensors = self.through(inner, tensors)
            return tensors
        takes_integers = class_name in ("InputLayer", "Cast") and "float" not in str(config.get("dtype"))
        if takes_integers or class_name in _READERS or (class_name in _ARITHMETIC and len(tensors) == 1):
            count = config.get(_ID_COUNTS.get(class_name))
            reader = f'layer "{config["name"]}" ({class_name})'
            self.uses += [RawUse(strand, reader, count if type(count) is int else None) for strand in strands]
        if class_name == "InputLayer" or class_name in _UNCHANGING:
            return [strands]
        if class_name in ("Flatten", "Reshape"):
            return [[_reshaped(strand, layer) for strand in strands]]
        if class_name == "GetItem" and len(arguments) == 2:
            return [[_sliced(strand, arguments[1]) for strand in strands]]
        if class_name == "Split":
            return [[_sliced(strand, key) for strand in strands] for key in _split_keys(strands[0], config)]
        if class_name == "Where" and len(tensors) == 2:  # This keeps the values that a mask lets through.
            return [[replace(strand, shape=None) for strand in tensors[1]]]
        if class_name.startswith(_MOVING):
            return [[replace(strand, shape=None) for strand in strands]]
        return [[_blurred(strand) for strand in strands]] if class_name.startswith(_THINNING) else []

    def _through_graph(self, model: Config, tensors: list[Tensor]) -> list[Tensor]:
        results: dict[tuple[str, int], list[Tensor]] = {}

        def tensor(source: graph.Source) -> Tensor:
            outputs = results.get((source.layer, source.call), [])
            return outputs[source.output] if source.output < len(outputs) else []

        for layer, given in zip(input_layers(model), tensors):
            results[layer["name"], 0] = self.through(layer, [given])
        for layer, number in graph.call_order(model["config"]["layers"]):
            if layer["class_name"] != "InputLayer":
                call = layer["inbound_nodes"][number]
                taken = [tensor(source) for source in graph.call_sources(call)]
                results[layer["name"], number] = self.through(layer, taken, call["args"])
        return [tensor(source) for source in graph.ends(model["config"], "output_layers")]


def _blurred(strand: Strand) -> Strand:
    return replace(strand, shape=None, whole=False)


def _reshaped(strand: Strand, layer: Config) -> Strand:
    config = layer["config"]
    target = [-1] if layer["class_name"] == "Flatten" else config.get("target_shape")
    in_order = strand.shape is not None and config.get("data_format") != "channels_first"
    if not (in_order and isinstance(target, list) and all(type(size) is int and size for size in target)):
        return replace(strand, shape=None)
    rest = len(strand.positions) // abs(math.prod(target))
    shape = tuple(rest if size == -1 else size for size in target)
    return replace(strand, shape=shape if math.prod(shape) == len(strand.positions) and min(shape) > 0 else None)


def _split_keys(strand: Strand, config: Config) -> list[Any]:
    """Return the index that gives each part, or None where that is unknown."""
    cuts, axis = config.get("indices_or_sections"), config.get("axis", 0)
    count = len(cuts) + 1 if isinstance(cuts, list) else cuts if type(cuts) is int else 1
    count = max(1, min(count, len(strand.positions)))
    if not strand.shape or axis not in (-1, len(strand.shape)):
        return [None] * count
    length = strand.shape[-1]
    edges = [0, *(cuts if isinstance(cuts, list) else range(length // count, length, max(1, length // count))), None]
    return [[Ellipsis, slice(start, stop)] for start, stop in zip(edges, edges[1:])]


def _sliced(strand: Strand, key: Any) -> Strand:
    """Return the values that a slice keeps. `key` indexes a batch, as in x[:, 2:] or x[..., 0]."""
    if strand.shape is None or len(strand.positions) > _MOST_SLICED_VALUES or not isinstance(key, list):
        return _blurred(strand)
    indices = [_index(item) for item in key]
    missing = [slice(None)] * (len(strand.shape) + 1 - len(indices))
    if Ellipsis in indices:
        at = indices.index(Ellipsis)
        indices[at : at + 1] = [slice(None), *missing]
    else:
        indices += missing
    offsets, shape = [0], []
    try:
        for length, index in zip(strand.shape, indices[1:]):
            picked = range(length)[index]
            shape += [len(picked)] if isinstance(picked, range) else []
            steps = picked if isinstance(picked, range) else [picked]
            offsets = [offset * length + step for offset, step in itertools.product(offsets, steps)]
    except (IndexError, TypeError, ValueError):  # This is a new axis, or a fault that Keras will name.
        return _blurred(strand)
    if len(indices) != len(strand.shape) + 1:
        return _blurred(strand)
    return replace(strand, positions=tuple(strand.positions[offset] for offset in offsets), shape=tuple(shape))


def _index(item: Any) -> Any:
    class_name = item.get("class_name") if isinstance(item, dict) else None
    if class_name == "__slice__":
        return slice(*(item["config"][bound] for bound in ("start", "stop", "step")))
    return Ellipsis if class_name == "__ellipsis__" else item
