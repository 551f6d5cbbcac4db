"""The networks that every contender trains."""

from __future__ import annotations

from typing import Any, NamedTuple


class Work(NamedTuple):
    table: str
    hidden: list[dict[str, Any]]
    batch_size: int
    epochs: int


def layer(class_name: str, **config: Any) -> dict[str, Any]:
    return {"class_name": class_name, "config": config}


def dense(units: int) -> dict[str, Any]:
    return layer("Dense", units=units, activation="relu")


def convolution(filters: int) -> list[dict[str, Any]]:
    return [layer("Conv2D", filters=filters, kernel_size=3, activation="relu"), layer("MaxPooling2D", pool_size=2)]


_IMAGE = layer("Reshape", target_shape=[28, 28, 1])
WORKS = {
    "dense": Work("fashion", [dense(128)], 32, 5),
    "conv": Work("fashion", [_IMAGE, *convolution(16), *convolution(32), layer("Flatten"), dense(64)], 64, 2),
    "mixed": Work("mixed", [dense(64), dense(32)], 32, 2),
}
SEARCH_RATES = [0.0001, 0.0002, 0.0003, 0.0005, 0.0007, 0.001, 0.0015, 0.002]
SEARCH_EPOCHS = 2
