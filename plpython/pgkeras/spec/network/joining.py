"""Giving a chain of layers a second input, for the columns that are no part of its sequence."""

from __future__ import annotations

from pgkeras.spec.network import masks, topology
from pgkeras.spec.network.architecture import LAYER_LIST, Architecture, inner_layers, normalise
from pgkeras.spec.network.writing import Layers

STEPS, STATIC = "steps", "static"


def with_static_input(chain: Architecture, width: int) -> Architecture:
    """Add a second input, before the Dense layers that end the chain. If these keep axes, it joins at each step."""
    entry, *layers = inner_layers(chain)
    head, rank = topology.head_of(chain)
    graph = Layers()
    tensor, static = graph.input(STEPS, *entry["config"]["batch_shape"][1:]), graph.input(STATIC, width)
    for layer in layers:
        if layer is head:
            if rank > 1:
                sums = graph.operation("Sum", "static_sums", tensor, axis=-1, keepdims=True)
                lifted = graph.add("Reshape", "static_lifted", static, target_shape=[*[1] * (rank - 1), width])
                static = graph.add(
                    "Add", "static_repeated", [graph.operation("ZerosLike", "static_zeros", sums), lifted]
                )
            tensor = graph.joined("static_joined", [tensor, static])
        config = dict(layer["config"])
        tensor = graph.add(layer["class_name"], config.pop("name"), tensor, **config)
    return masks.passed_on(normalise(graph.model(tensor, chain["config"]["name"])), LAYER_LIST)
