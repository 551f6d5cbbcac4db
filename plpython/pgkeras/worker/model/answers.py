"""A network's outputs as the numbers that a prediction asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.spec import PADDING, Target
from pgkeras.columns.worker.codecs import TargetCodec
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, unusable_output
from pgkeras.spec.encoding import shape_text
from pgkeras.spec.messages.serving import LabelProbability, TableForm, TopClasses


def check_outputs(targets: list[Target], shapes: list[tuple[int | None, ...]]) -> None:
    if len(shapes) != len(targets):
        raise PgKerasError(
            INVALID_PARAMETER, f"the architecture has {len(shapes)} outputs, but there are {len(targets)} targets"
        )
    for target, shape in zip(targets, shapes, strict=True):
        if target.suits(shape):
            continue
        found = f"{shape[0]} units" if len(shape) == 1 else f"the shape {shape_text(shape)}"
        needed = f"has {target.width} classes" if target.texts else f"needs {target.width}"
        if len(target.row_shape) > 1:
            needed = f"needs the shape {shape_text(target.row_shape)}"
        raise PgKerasError(INVALID_PARAMETER, f'the output layer has {found}, but the target "{target.name}" {needed}')


def in_form(form: TableForm, codecs: Sequence[TargetCodec[Any]], outputs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the numbers that `form` asks for, as float64."""
    for output in outputs:
        _require_finite(output)
    if form == "outputs":
        return np.hstack(outputs, dtype=np.float64)
    if isinstance(form, TopClasses):
        return _ranked(codecs, outputs, form.count)
    if isinstance(form, LabelProbability):
        return in_form("probabilities", codecs, outputs)[:, form.position].copy()
    if form == "probabilities":
        if len(codecs) > 1 and all(codec.part.IS_RAW_OUTPUT for codec in codecs):
            return np.hstack(outputs, dtype=np.float64)
        return _require_finite(codecs[0].values(outputs[0]).astype(np.float64))
    if form == "steps":
        return codecs[0].chosen(codecs[0].values(outputs[0])).astype(np.float64)
    answers, probabilities = codecs[0].answers(outputs[0])
    sections = [_require_finite(answers), probabilities]
    if form == "answers_and_probabilities":
        sections.append(codecs[0].values(outputs[0]).ravel())
    return np.concatenate(sections, dtype=np.float64)


def without_padding(numbers: np.ndarray) -> np.ndarray:
    """Return one row's numbers up to its last real step. An earlier step that is masked has zeros."""
    is_real = numbers.ravel() != PADDING
    return np.where(is_real, numbers.ravel(), 0)[: len(np.trim_zeros(is_real, "b"))]


def _ranked(codecs: Sequence[TargetCodec[Any]], outputs: Sequence[np.ndarray], most: int) -> np.ndarray:
    pairs = []
    for codec, output in zip(codecs, outputs, strict=True):
        values = codec.values(output)
        order = np.argsort(-values, axis=1, kind="stable")[:, :most]
        pairs.append(np.stack([order, np.take_along_axis(values, order, axis=1)], axis=2, dtype=np.float64))
    return np.concatenate(pairs, axis=1)


def _require_finite(numbers: np.ndarray) -> np.ndarray:
    if np.count_nonzero(np.isfinite(numbers)) < numbers.size:  # This is twice as fast as all() on one row.
        raise unusable_output("output")
    return numbers
