"""A forecaster's network: a few independent members, each of which gives three quantiles for every step ahead.

A member reads a window and answers in two ways, which are added. It gives each step a value of its own, and it weighs
the channels of `ahead`, such as the seasonal index, with gates that all the steps share.
"""

from __future__ import annotations

from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config
from pgkeras.spec.network.writing import Layers
from pgkeras.tasks.forecast.spec.forecast import MEMBERS, QUANTILES, Forecast

BLOCKS = 1
WINDOWS = ("adjusted", "values", "adjusted")
"""Each member reads one of these inputs."""

_ZEROS = {"class_name": "Zeros", "config": {}}


def dense_shapes(forecast: Forecast) -> dict[str, tuple[int, int]]:
    """Return the shape of the kernel of each layer that has weights."""
    inputs, units = forecast.input_shapes, forecast.units
    seen = forecast.window + inputs["facts"][0]
    shapes = {"reader": (seen, units)}
    for block in range(BLOCKS):
        shapes[f"inner{block}"] = shapes[f"outer{block}"] = (units, units)
    shapes["own"] = (units + seen, forecast.steps * len(QUANTILES))
    shapes["gates"] = (units, inputs["ahead"][1] * len(QUANTILES))
    return {f"{name}_{member}": shape for member in range(MEMBERS) for name, shape in shapes.items()}


def architecture(forecast: Forecast) -> Architecture:
    layers = Layers()
    inputs = {name: layers.input(name, *shape) for name, shape in forecast.input_shapes.items()}
    members = [_member(layers, forecast, inputs, number) for number in range(MEMBERS)]
    return normalise(layers.model(layers.add("Concatenate", "quantiles", members, axis=-1)))


def _member(layers: Layers, forecast: Forecast, inputs: dict[str, Config], number: int) -> Config:
    shapes = dense_shapes(forecast)

    def add(class_name: str, name: str, given: Config | list[Config], **config: object) -> Config:
        return layers.add(class_name, f"{name}_{number}", given, **config)

    def dense(name: str, given: Config, **config: object) -> Config:
        return add("Dense", name, given, units=shapes[f"{name}_{number}"][1], **config)

    seen = add("Concatenate", "seen", [inputs[WINDOWS[number]], inputs["facts"]], axis=-1)
    hidden = dense("reader", seen, activation="relu")
    for block in range(BLOCKS):
        change = dense(f"outer{block}", dense(f"inner{block}", hidden, activation="relu"))
        hidden = add("Add", f"block{block}", [hidden, change])
    direct = dense("own", add("Concatenate", "all", [hidden, seen], axis=-1), kernel_initializer=_ZEROS)
    gates = dense("gates", hidden, kernel_initializer=_ZEROS)
    gates = add("Reshape", "gate_rows", gates, target_shape=[len(QUANTILES), forecast.input_shapes["ahead"][1]])
    weighed = add("Dot", "weighed", [gates, inputs["ahead"]], axes=2)  # The shape is (quantiles, steps).
    return add("Add", "member", [direct, add("Flatten", "flat", weighed)])
