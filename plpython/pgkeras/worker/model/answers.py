"""A network's outputs as the numbers that a prediction asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.spec import Target
from pgkeras.columns.worker.codecs import TargetCodec
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, unusable_output
from pgkeras.spec.encoding import shape_text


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
        raise PgKerasError(INVALID_PARAMETER, f'the output layer has {found}, but the target "{target.name}" {needed}')


def in_form(form: str, codecs: Sequence[TargetCodec[Any]], outputs: Sequence[np.ndarray]) -> np.ndarray:
    """As float64. The forms are:

    outputs        each row's outputs, as the network gives them
    best N         for each row and output, its N likeliest classes, each as its number and its probability
    probabilities  each row's probability of each label, or its numbers in the target's units
    answers        each row's class number or value, then each row's probability

    "answers and probabilities" is the one followed by the other.
    """
    for output in outputs:
        _require_finite(output)
    if form == "outputs":
        return np.hstack(outputs, dtype=np.float64)
    if form.startswith("best "):
        return _ranked(codecs, outputs, int(form.removeprefix("best ")))
    if form == "probabilities":
        if len(codecs) > 1 and all(codec.part.IS_RAW_OUTPUT for codec in codecs):
            return np.hstack(outputs, dtype=np.float64)
        return _require_finite(codecs[0].values(outputs[0]).astype(np.float64))
    answers, probabilities = codecs[0].answers(outputs[0])
    sections = [_require_finite(answers), probabilities]
    if form == "answers and probabilities":
        sections.append(codecs[0].values(outputs[0]).ravel())
    return np.concatenate(sections, dtype=np.float64)


def _ranked(codecs: Sequence[TargetCodec[Any]], outputs: Sequence[np.ndarray], most: int) -> np.ndarray:
    pairs = []
    for codec, output in zip(codecs, outputs, strict=True):
        values = codec.values(output)
        order = np.argsort(-values, axis=1, kind="stable")[:, :most]
        pairs.append(np.stack([order, np.take_along_axis(values, order, axis=1)], axis=2, dtype=np.float64))
    return np.concatenate(pairs, axis=1)


def _require_finite(numbers: np.ndarray) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise unusable_output("output")
    return numbers
