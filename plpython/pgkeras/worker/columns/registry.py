"""Finding the worker's side of a kind of column."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from pgkeras.spec.columns.base import Feature, Target
from pgkeras.worker.columns.base import FeatureCodec, TargetCodec


def feature_codec(feature: Feature) -> FeatureCodec[Any]:
    codec_class: type[FeatureCodec[Any]] = _module(feature.KIND).CODEC
    return codec_class(feature)


def target_codec(target: Target) -> TargetCodec[Any]:
    return target_codec_class(target.KIND)(target)


def target_codec_class(kind: str) -> type[TargetCodec[Any]]:
    codec_class: type[TargetCodec[Any]] = _module(kind).CODEC
    return codec_class


def _module(kind: str) -> ModuleType:
    return importlib.import_module(f"pgkeras.worker.columns.{kind}")
