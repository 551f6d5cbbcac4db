"""Defining a job's networks, moving their state, and averaging it."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pgkeras.spec.messages.request import Bytes
from pgkeras.spec.messages.training import (
    AddToMean,
    Built,
    CompileAhead,
    Define,
    GetPart,
    Initialise,
    LookAhead,
    PutPart,
    TakeMean,
    UseEncoding,
)
from pgkeras.worker.handlers.context import Context


def compile_ahead(context: Context, request: CompileAhead) -> None:
    with suppress(Exception):
        context.job.select(request.definition)


def define(context: Context, request: Define) -> None:
    context.job.definitions[request.key] = request.definition


def use_encoding(context: Context, request: UseEncoding) -> None:
    context.job.use_encoding(request.encoding, request.layout)


def initialise(context: Context, request: Initialise) -> Built:
    return context.job.initialise(request.key, request.weight_bytes)


def put_part(context: Context, request: PutPart) -> None:
    context.job.section(request.section).write(request.offset, request.payload)


def get_part(context: Context, request: GetPart) -> Bytes:
    return _as_bytes(context.job.section(request.section).read(request.offset))


def add_to_mean(context: Context, request: AddToMean) -> None:
    """Update a running mean.

    This form of the update keeps every bit of values on which the shards agree, such as frozen layers.
    """
    values = np.frombuffer(request.payload, np.float32)
    if request.share == 1:
        context.means[request.name] = values.copy()
    else:
        step = values - context.means[request.name]
        step *= np.float32(request.share)
        context.means[request.name] += step


def take_mean(context: Context, request: TakeMean) -> Bytes:
    return _as_bytes(context.means.pop(request.name))


def look_ahead(context: Context, request: LookAhead) -> Bytes:
    now, before = np.frombuffer(request.payload, np.float32).reshape(2, -1)
    ahead = now - before
    ahead *= np.float32(request.momentum)
    ahead += now
    return _as_bytes(ahead)


def _as_bytes(values: np.ndarray) -> Bytes:
    """Return the array's bytes without copying them."""
    return Bytes(values.reshape(-1).view(np.uint8).data)
