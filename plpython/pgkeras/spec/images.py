"""Image files, as both processes speak of them."""

from __future__ import annotations

from dataclasses import dataclass

SIGNATURES = {
    "JPEG": "ffd8ff",
    "PNG": "89504e470d0a1a0a",
    "WEBP": "52494646.{8}57454250",
    "GIF": "474946383[79]61",
    "BMP": "424d.{24}(0c|28|34|38|40|6c|7c)000000",
    "TIFF": "49492[ab]00|4d4d002[ab]",
}
"""Each format has Pillow's name, and a pattern for the start of its files in hex."""
SIGNATURE_BYTES = 18
FORMATS_IN_WORDS = "JPEG, PNG, WebP, GIF, BMP or TIFF"
SUFFIXES = ("jpg", "jpeg", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff")

PIXELS_INPUT = "pixel_values"
"""A graph that has this input encodes images."""
VECTOR_OUTPUTS = ("image_embeds", "pooler_output")
"""Exporters give these names to an image's vector."""
_LONGEST_SIDE = 2048


@dataclass
class Preprocessing:
    """How an encoder wants an image: resized, cropped at its centre, and as (pixel * rescale - mean) / std in RGB."""

    resize: list[int]
    """This is either the shorter side alone, or the height and the width."""
    crop: list[int]
    """The graph takes this height and width."""
    resample: int
    """This is the number of one of Pillow's filters."""
    mean: list[float]
    std: list[float]
    rescale: float = 1 / 255
    rounds_margins: bool = False
    """This says whether half a pixel of a crop's margin is rounded to even, as torchvision does, or else down."""

    def is_sound(self) -> bool:
        return (
            (len(self.resize) in (1, 2) and len(self.crop) == 2 and len(self.mean) == len(self.std) == 3)
            and all(1 <= side <= _LONGEST_SIDE for side in [*self.resize, *self.crop])
            and (self.resample in range(6) and min(self.std) > 0)
        )
