"""What becomes of a handler's failure."""

from __future__ import annotations

import socket

from pgkeras import errors
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame
from pgkeras.spec.messages.request import Router
from pgkeras.worker import runtime
from pgkeras.worker.complaints import complaint
from pgkeras.worker.handlers.context import Context


def answer(router: Router[Context], context: Context, frame: Frame) -> Frame:
    try:
        return router.handle(context, router.read(frame.header, frame.payload))
    except Exception as error:
        return Frame({"error": _as_failure(error).fields()})


def _comes_of_no_memory(error: BaseException | None) -> bool:
    """Return whether a lack of memory caused the error, even if it blames a layer or an argument."""
    return error is not None and (
        isinstance(error, MemoryError)
        or type(error).__name__ == "ResourceExhaustedError"
        or _comes_of_no_memory(error.__context__)
    )


def _as_failure(error: Exception) -> PgKerasError:
    if _comes_of_no_memory(error):
        hint = "Try a smaller batch_size or network."
        if runtime.has_gpu():
            hint += ' Run "nvidia-smi" to see whether other programs hold the GPU\'s memory.'
        return PgKerasError(errors.OUT_OF_MEMORY, "the pgkeras worker ran out of memory", hint=hint)
    if isinstance(error, PgKerasError):
        return error
    if isinstance(error, ImportError):
        message = f"the pgkeras worker on host {socket.gethostname()} lacks a package"
        return PgKerasError(errors.WORKER_FAILED, message, complaint(error), 'Run "pgkeras install" on that host.')
    return PgKerasError(
        errors.WORKER_FAILED, "Keras could not run the model", f"{type(error).__name__}: {complaint(error)}"
    )
