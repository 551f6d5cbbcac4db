"""Running a stored graph in numpy, so that serving a dense network never loads TensorFlow."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pgkeras import limits
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.networks import ensemble
from pgkeras.spec.network import graph, topology
from pgkeras.spec.network.architecture import Architecture, input_layers
from pgkeras.spec.network.graph import Source
from pgkeras.worker.model.numpy_activations import FUNCTIONS, softmax
from pgkeras.worker.model.numpy_layers import Call, NeedsKerasError, Shape, Stage, penalty_of, require, sizes, stages_of

VALUES_IN_CACHE = 128 * 1024

_Step = tuple[Callable[..., np.ndarray], Callable[..., Any], int]
"""This is a function, what takes its argument from the list of values, and the place of its result."""


class Node(NamedTuple):
    """A stage in its graph. It reads and writes numbered slots, of which the first hold the inputs."""

    stage: Stage
    layer: str
    reads: list[int]
    writes: int


class NumpyGraph:
    """A network that gives Keras's predictions. The constructor raises NeedsKerasError for one that it cannot run.

    With `row_by_row`, a row's output has the same bits in any batch, at some cost in speed.
    """

    def __init__(self, architecture: Architecture, row_by_row: bool = False) -> None:
        require(topology.is_dense(architecture))
        inputs = [layer["config"] for layer in input_layers(architecture)]
        require(bool(inputs) and all(config["dtype"] == "float32" for config in inputs))
        self.input_shapes = [sizes(config["batch_shape"][1:]) for config in inputs]
        calls, output = _calls(architecture)
        self._layers = {name: call.layer for name, call in calls.items()}
        self.weights: dict[str, list[np.ndarray]] = {}
        """These are each layer's weights, once they are loaded."""
        self._architecture, self._flat = architecture, np.empty(0, np.float32)
        self._row_by_row: NumpyGraph | None = None
        self._functions: dict[int, Callable[..., np.ndarray]] = {}
        first_seen, run_order = _walk(calls, output.layer)
        self._nodes: list[Node] = []
        self._steps: list[_Step] = []
        slots = {Source(config["name"], 0, 0): slot for slot, config in enumerate(inputs)}
        shapes = list(self.input_shapes)
        used = sorted({output, *(source for call in calls.values() for source in call.sources)})
        outputs_of = {name: list(group) for name, group in itertools.groupby(used, lambda source: source.layer)}
        for name in run_order:
            for result in outputs_of[name]:
                require(all(source in slots for source in calls[name].sources))
                reads = [slots[source] for source in calls[name].sources]
                given: list[Shape] = [shapes[slot] for slot in reads]
                for stage in stages_of(calls[name], given, result.output, row_by_row):
                    self._nodes.append(Node(stage, name, reads, len(shapes)))
                    reads = [len(shapes)]
                    shapes.append(stage.shape)
                slots[result] = reads[0]
        require(output in slots)
        self.output_slot = slots[output]
        self.output_shape = shapes[self.output_slot]
        self._places = _places(self._nodes, len(inputs))
        self._output_place = self._places[self.output_slot]
        self._spare = [None] * (max(self._places) + 1 - len(inputs))

        # Keras stores weights by their layer's distance from the output, and then as its walk first met the layers.
        depths = _depths(calls, run_order)
        self._by_weight = sorted(self._nodes, key=lambda node: (-depths[node.layer], first_seen[node.layer]))
        counts: Counter[str] = Counter()
        for node in self._nodes:
            counts[node.layer] += sum(map(math.prod, node.stage.weight_shapes))
        self.weight_count = counts.total()
        shown = {name: call.layer for name, call in calls.items() if call.layer["module"] == "keras.layers"}
        if architecture["class_name"] != "Sequential":
            shown.update({layer["config"]["name"]: layer for layer in input_layers(architecture)})
        self.layers = [
            (shown[name], shapes[slots[Source(name, 0, 0)]], counts[name])
            for name in sorted(shown.keys() & first_seen, key=lambda name: (-depths[name], first_seen[name]))
        ]
        """These are Keras's `model.layers`, each with the shape of a row after it and its number of weights."""
        widest = max(map(math.prod, shapes[len(inputs) :]), default=1)
        require(4 * max(self.weight_count, widest) <= limits.MAX_WEIGHT_BYTES)
        # A chain is limited by its matrix products, which are fastest on many rows. Other graphs are limited by memory.
        self.is_chain = len(inputs) == 1 and all(call.is_plain_layer for call in calls.values())
        self._rows_at_once = 2**62 if self.is_chain else max(1, VALUES_IN_CACHE // widest)

    def load(self, flat: np.ndarray) -> None:
        """Take the stored float32 weights, and keep views of them."""
        if flat.size != self.weight_count:
            message = f"the architecture has {self.weight_count} weights, but {flat.size} are stored"
            raise PgKerasError(DATA_EXCEPTION, message)
        self._flat, self._row_by_row = flat, None
        self._functions = functions = {}
        self.weights = {name: [] for name in self._layers}
        for node in self._by_weight:
            weights = []
            for shape in node.stage.weight_shapes:
                weights.append(flat[: math.prod(shape)].reshape(shape))
                flat = flat[math.prod(shape) :]
            self.weights[node.layer] += weights
            with np.errstate(all="ignore"):
                functions[node.writes] = node.stage.bind(*weights)
        place = self._places.__getitem__
        self._steps = [
            (functions[node.writes], itemgetter(*map(place, node.reads)), place(node.writes)) for node in self._nodes
        ]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        rows, at_once = len(inputs[0]), self._rows_at_once
        if rows > at_once:
            starts = range(0, rows, at_once)
            return np.concatenate([self(*(each[start : start + at_once] for each in inputs)) for start in starts])
        output: np.ndarray = _run(self._steps, self._values(inputs))[self._output_place]
        return output

    def row_by_row(self) -> NumpyGraph:
        """Return the loaded network in the slower form in which equal rows tie, as they must in a ranking."""
        if self._row_by_row is None:
            self._row_by_row = NumpyGraph(self._architecture, row_by_row=True)
            self._row_by_row.load(self._flat)
        return self._row_by_row

    @property
    def has_logits(self) -> bool:
        """Return whether the loaded network is a chain whose last step is a sigmoid or a softmax."""
        return self.is_chain and bool(self._steps) and self._steps[-1][0] in (FUNCTIONS["sigmoid"], softmax)

    def with_logits(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return a chain's values before its last step, and after it."""
        *earlier, (last, read, _) = self._steps
        logits = read(_run(earlier, self._values(inputs)))
        return [logits, last(logits)]

    def first_stage(self, layer: str) -> Node:
        return next(node for node in self._nodes if node.layer == layer)

    def part(self, given: Sequence[int], wanted: Sequence[int]) -> Callable[..., list[np.ndarray]]:
        """Return a function from the values of some slots to those of later ones."""
        needed, steps = set(wanted), list[_Step]()
        for node in reversed(self._nodes):
            if node.writes in needed and node.writes not in given:
                needed.update(node.reads)
                steps.insert(0, (self._functions[node.writes], itemgetter(*node.reads), node.writes))

        def run(*arrays: np.ndarray) -> list[np.ndarray]:
            values = _run(steps, dict(zip(given, arrays, strict=True)))
            return [values[slot] for slot in wanted]

        return run

    def penalty(self) -> float:
        """Return what the regularizers add to the loss."""
        return sum(penalty_of(layer, self.weights[name]) for name, layer in self._layers.items())

    def _values(self, inputs: Sequence[np.ndarray]) -> list[Any]:
        values: list[Any] = [*inputs, *self._spare]
        if self.is_chain:  # A user's input may have axes that the encoding's flat rows lack.
            values[0] = np.asarray(inputs[0], np.float32).reshape(len(inputs[0]), *self.input_shapes[0])
        return values


@np.errstate(all="ignore")  # Overflow saturates, as it does in TensorFlow.
def _run(steps: Sequence[_Step], values: Any) -> Any:
    for function, read, place in steps:
        values[place] = function(read(values))
    return values


def for_rows(architecture: Architecture) -> NumpyGraph | None:
    """Return the default network or a chain of dense layers. Keras serves any other, and explains a faulty one."""
    try:
        network = NumpyGraph(architecture)
    except NeedsKerasError:
        return None
    return network if network.is_chain or ensemble.settings_of(architecture) else None


def _calls(model: Architecture) -> tuple[dict[str, Call], Source]:
    """Return the one call of each layer that is not an input, by the layer's name, and the model's one output."""
    config, calls = model["config"], {}
    if model["class_name"] == "Sequential":
        sources = [Source(layer["config"]["name"], 0, 0) for layer in config["layers"]]
        for layer, source in zip(config["layers"][1:], sources, strict=False):
            calls[layer["config"]["name"]] = Call(layer, [source])
        return calls, sources[-1]
    for layer in config["layers"]:
        nodes = graph.replace_tensors(layer["inbound_nodes"], lambda source: source)
        if nodes:
            require(len(nodes) == 1 and not any(nodes[0]["kwargs"].values()))  # An example is training=True.
            calls[layer["name"]] = Call(layer, nodes[0]["args"])
    outputs = graph.ends(config, "output_layers")
    require(len(outputs) == 1)
    return calls, outputs[0]


def _walk(calls: dict[str, Call], last: str) -> tuple[dict[str, int], list[str]]:
    """Search depth first from the output. Return each layer's rank in preorder, and the layers in postorder."""
    first_seen: dict[str, int] = {}
    finished, waiting = [], [(last, False)]
    while waiting:
        name, is_finished = waiting.pop()
        if is_finished:
            finished.append(name)
        elif name not in first_seen:
            first_seen[name] = len(first_seen)
            if name not in calls:
                continue
            waiting += [(name, True), *((source.layer, False) for source in reversed(calls[name].sources))]
    require(len(finished) == len(calls))
    return first_seen, finished


def _depths(calls: dict[str, Call], run_order: list[str]) -> dict[str, int]:
    """Return the length of the longest path from each layer to the output."""
    depths: dict[str, int] = Counter()
    for name in reversed(run_order):
        depth = depths[name]
        for source in calls[name].sources:
            depths[source.layer] = max(depths[source.layer], depth + 1)
    return depths


def _places(nodes: list[Node], input_count: int) -> list[int]:
    """Give each slot a place in a list. A result replaces a value that nothing reads again, which frees its memory."""
    last_reader = {slot: node.writes for node in nodes for slot in node.reads}
    places, free = list(range(input_count)), list[int]()
    for node in nodes:
        free += {places[slot] for slot in node.reads if last_reader[slot] == node.writes}
        places.append(free.pop() if free else max(places) + 1)
    return places
