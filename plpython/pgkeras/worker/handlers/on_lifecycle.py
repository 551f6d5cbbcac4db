"""The worker's half of its lifecycle. engine/site/lifecycle.py has the whole picture."""

from __future__ import annotations

import ctypes
import gc
import resource
from pathlib import Path

from pgkeras.spec.messages.lifecycle import Closed, CloseJob, Configure, Configured, OpenJob, ReportVersions, Versions
from pgkeras.worker import runtime
from pgkeras.worker.handlers.context import Context

_MAX_GROWTH_BYTES = 150 * 1024**2
_MAX_RESTING_BYTES = 1200 * 1024**2


def configure(context: Context, request: Configure) -> Configured:
    return Configured(accepted=runtime.configure(request.runtime))


def open_job(context: Context, request: OpenJob) -> None:
    context.held = True
    if request.import_keras:
        runtime.import_keras()


def close_job(context: Context, request: CloseJob) -> Closed:
    """End the job, and say whether the worker should end too.

    It should if it has grown much, since TensorFlow keeps some memory of every network that it compiles. It also should
    if it has a GPU, whose memory TensorFlow gives back only by ending.
    """
    trained = context.has_job
    context.forget_job()
    if runtime.has_gpu():
        return Closed(spent=True)
    if not trained:
        return Closed(spent=False)
    size = _trimmed_size()
    context.resting_bytes = context.resting_bytes or size
    return Closed(spent=size > min(context.resting_bytes + _MAX_GROWTH_BYTES, _MAX_RESTING_BYTES))


def report_versions(context: Context, request: ReportVersions) -> Versions:
    return runtime.versions()


def _trimmed_size() -> int:
    """Return the resident bytes, once all that is free has gone back to the system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * resource.getpagesize()
