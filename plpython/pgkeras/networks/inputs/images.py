"""Images, each of which goes through a small residual convolutional network of its own."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.group import InputGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers

_FILTERS = (32, 64, 128)
"""The network has a stage for each of these, which halves the height and the width."""
_MOST_PIXELS = 48 * 48
"""The first convolution takes strides that bring a larger image down to at most this many positions."""
_MOST_SHIFT = 0.125
_DROPPED_VALUES, _DROPPED_FEATURES = 0.1, 0.3
_NORM_MOMENTUM = 0.9
"""With Keras's 0.99, a short fit would predict with statistics that lag far behind its weights."""
# These state Keras's defaults too, so that an imported file's graph compares equal.
_LAST = {"data_format": "channels_last"}
_CONVOLUTION = {"use_bias": False, "activation": "linear", "dilation_rate": [1, 1], "groups": 1, **_LAST}
_NORM = {"axis": -1, "epsilon": 0.001, "center": True, "scale": True}
_POOLING = {"pool_size": [2, 2], "strides": [2, 2], "padding": "same", **_LAST}


@dataclass(frozen=True)
class ImageInput:
    shape: list[int]
    """These are the height, the width and the number of channels."""
    flips: bool = False
    """This says whether training mirrors the image from left to right at random."""
    shifts: bool = False
    """This says whether training moves the image by a few pixels at random."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stride(self) -> int:
        return math.ceil(math.sqrt(self.shape[0] * self.shape[1] / _MOST_PIXELS))

    def is_sound(self) -> bool:
        return len(self.shape) == 3 and min(self.shape) >= 1


@dataclass(frozen=True)
class Images(InputGroup):
    """The input has each image's pixels in turn, row by row and with the channels last."""

    KIND: ClassVar[str] = "images"
    IS_TEXT: ClassVar[bool] = True
    IS_DENSE: ClassVar[bool] = False
    images: list[ImageInput]

    @property
    def width(self) -> int:
        return sum(image.size for image in self.images)

    @property
    def dense_width(self) -> int:
        return self.embedded_width

    @property
    def embedded_width(self) -> int:
        return _FILTERS[-1] * len(self.images)

    @property
    def widest(self) -> int:
        return max(self.width, *(math.prod(each.shape[:2]) // each.stride**2 * _FILTERS[0] for each in self.images))

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        given, blocks, start = layers.input(self.KIND, self.width), [], 0
        for name, image in zip(_names(), self.images):
            pixels = given
            if len(self.images) > 1:
                upright = layers.add("Reshape", f"{name}_upright", given, target_shape=[self.width, 1])
                others = [start, self.width - start - image.size]
                pixels = layers.add("Cropping1D", f"{name}_pixels", upright, cropping=others)
            start += image.size
            maps = _augmented(layers, name, image, layers.add("Reshape", name, pixels, target_shape=image.shape))
            for number, filters in enumerate(_FILTERS):
                if number:
                    maps = layers.add("Dropout", f"{name}_kept_{number}", maps, rate=_DROPPED_VALUES)
                maps = _stage(layers, f"{name}_stage_{number + 1}", maps, filters, 1 if number else image.stride)
            features = layers.add("GlobalMaxPooling2D", f"{name}_features", maps, **_LAST)
            blocks.append(layers.add("Dropout", f"{name}_kept", features, rate=_DROPPED_FEATURES))
        return blocks

    @classmethod
    def from_graph(cls, width: int, layers: Mapping[str, Config]) -> Images:
        images = []
        for name in _names():
            if name not in layers:
                break
            shape = [*layers[name]["config"]["target_shape"]]
            images.append(ImageInput(shape, f"{name}_flipped" in layers, f"{name}_shifted" in layers))
        return cls(images)

    def is_sound(self) -> bool:
        return bool(self.images) and all(image.is_sound() for image in self.images)


def _names() -> Iterator[str]:
    return (f"image_{number}" for number in itertools.count(1))


def _augmented(layers: Layers, name: str, image: ImageInput, maps: Config) -> Config:
    if image.flips:
        maps = layers.add("RandomFlip", f"{name}_flipped", maps, mode="horizontal", **_LAST)
    if image.shifts:
        reach = {"height_factor": _MOST_SHIFT, "width_factor": _MOST_SHIFT}
        filling = {"fill_mode": "reflect", "interpolation": "nearest", **_LAST}
        maps = layers.add("RandomTranslation", f"{name}_shifted", maps, **reach, **filling)
    return maps


def _stage(layers: Layers, name: str, maps: Config, filters: int, stride: int) -> Config:
    """Add one stage. Pooling comes before normalisation, which then has a quarter of the values to work on."""

    def convolved(suffix: str, given: Config, stride: int) -> Config:
        kernel = {"kernel_size": [2 * stride + 1] * 2, "strides": [stride] * 2, "padding": "same"}
        return layers.add("Conv2D", f"{name}_{suffix}", given, filters=filters, **kernel, **_CONVOLUTION)

    def activated(suffix: str, given: Config) -> Config:
        normal = layers.add("BatchNormalization", f"{name}_normal_{suffix}", given, momentum=_NORM_MOMENTUM, **_NORM)
        return layers.add("Activation", f"{name}_active_{suffix}", normal, activation="relu")

    wide = convolved("conv_1", maps, stride)
    first = activated("1", layers.add("MaxPooling2D", f"{name}_pool", wide, **_POOLING))
    return layers.add("Add", name, [first, activated("2", convolved("conv_2", first, 1))])
