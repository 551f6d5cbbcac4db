"""Finding the worker's side of a kind of column."""

from __future__ import annotations

import importlib
from typing import Any

from pgkeras.spec.columns.base import Feature, Part, Target
from pgkeras.worker.columns.base import FeatureCodec, TargetCodec


def feature_codec(feature: Feature) -> FeatureCodec[Any]:
    codec: FeatureCodec[Any] = _codec(feature)
    return codec


def target_codec(target: Target) -> TargetCodec[Any]:
    codec: TargetCodec[Any] = _codec(target)
    return codec


def _codec(part: Part) -> Any:
    return importlib.import_module(f"pgkeras.worker.columns.{part.KIND}").CODEC(part)
