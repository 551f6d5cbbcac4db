"""Finding the backend's side of a kind of column."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from pgkeras.engine.columns.base import FeatureKind, Kind, TargetKind
from pgkeras.spec.columns.base import Part, Target
from pgkeras.spec.columns.registry import FEATURE_KINDS, TARGET_KINDS


def kind_of(part: Part) -> Kind[Any]:
    kind: Kind[Any] = _named(part.KIND)
    return kind


def target_kind_of(target: Target) -> TargetKind[Any]:
    kind: TargetKind[Any] = _named(target.KIND)
    return kind


def feature_kinds() -> list[FeatureKind[Any]]:
    return [_named(name) for name in FEATURE_KINDS]


def target_kinds() -> list[TargetKind[Any]]:
    return [_named(name) for name in TARGET_KINDS]


@functools.cache
def _named(name: str) -> Any:
    return importlib.import_module(f"pgkeras.engine.columns.{name}").KIND
