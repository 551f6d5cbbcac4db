"""How an image model's own library would prepare an image for it, from the model's JSON files."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from PIL.Image import Resampling

from pgkeras.cli.encoders import documents
from pgkeras.cli.encoders.sources import Files
from pgkeras.cli.process import CommandError
from pgkeras.spec.images import Preprocessing

PROCESSOR_FILE = "preprocessor_config.json"


class _Family(NamedTuple):
    """The defaults of one of Transformers's image processors."""

    resample: int
    crops: bool
    keeps_aspect: bool
    """This says whether a size that is one number means the shorter side, and not both."""


_FAMILIES = {
    "vit": _Family(Resampling.BILINEAR, crops=False, keeps_aspect=False),
    "deit": _Family(Resampling.BICUBIC, crops=True, keeps_aspect=False),
    "bit": _Family(Resampling.BICUBIC, crops=True, keeps_aspect=True),
    "clip": _Family(Resampling.BICUBIC, crops=True, keeps_aspect=True),
    "siglip": _Family(Resampling.BICUBIC, crops=False, keeps_aspect=False),
    "convnext": _Family(Resampling.BICUBIC, crops=False, keeps_aspect=True),
}
_LEAST_UNCROPPED_SIDE = 384
"""ConvNeXt's processor, which ResNets use too, stretches an image to this size or more, and crops it to any less."""


def is_image_model(files: Files) -> bool:
    return bool(files.find(PROCESSOR_FILE)) or "pretrained_cfg" in files.document("config.json", documents.Vision)


def preprocessing_of(files: Files) -> Preprocessing:
    config = files.document("config.json", documents.Vision)
    try:
        if "pretrained_cfg" in config:
            return _of_timm(config["pretrained_cfg"])
        return _of_transformers(files.document(PROCESSOR_FILE, documents.ImageProcessor), config.get("model_type", ""))
    except (LookupError, ValueError, ZeroDivisionError) as error:
        raise CommandError(
            f"pgkeras cannot follow the preprocessing of {files.name}, because of its {error.args[0]}",
            "Its vectors would differ from the model's own. madlib_import_encoder takes a preprocessing as JSON.",
        ) from None


def _of_timm(config: dict[str, Any]) -> Preprocessing:
    crop, mode = config["input_size"][1:], config.get("crop_mode", "center")
    resize = [int(side / config["crop_pct"]) for side in crop]
    if mode == "center" and len(set(crop)) == 1:
        resize = resize[:1]
    elif mode != "squash":
        raise ValueError("crop_mode")
    resample = int(Resampling[config["interpolation"].upper()])
    return Preprocessing(resize, crop, resample, config["mean"], config["std"], rounds_margins=True)


def _of_transformers(config: dict[str, Any], model_type: str) -> Preprocessing:
    processor = config.get("image_processor_type") or config.get("feature_extractor_type") or model_type
    name = re.sub("(ImageProcessor|FeatureExtractor).*", "", processor).lower()
    if name not in _FAMILIES or not config.get("do_resize", True):
        raise ValueError(f"processor {processor}")
    family = _FAMILIES[name]
    crop = resize = _sides(config["size"], family.keeps_aspect)
    if name == "convnext":
        crop = resize[:1] * 2
        resize = crop if crop[0] >= _LEAST_UNCROPPED_SIDE else [int(crop[0] / config.get("crop_pct", 0.875))]
    elif config.get("do_center_crop", family.crops):
        crop = _sides(config["crop_size"], keeps_aspect=False)
    mean, std = [0.0] * 3, [1.0] * 3
    if config.get("do_normalize", True):
        mean, std = config["image_mean"], config["image_std"]
    rescale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    return Preprocessing(resize, crop, int(config.get("resample", family.resample)), mean, std, rescale)


def _sides(size: int | dict[str, int] | None, keeps_aspect: bool) -> list[int]:
    if isinstance(size, int):
        return [size] if keeps_aspect else [size, size]
    stated = {key: side for key, side in (size or {}).items() if side}
    if stated.keys() not in ({"shortest_edge"}, {"height", "width"}):
        raise ValueError(f"size {size}")
    return [stated[key] for key in sorted(stated)]
