"""An ONNX graph as a session, after a check that it reads nothing but itself."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import onnx
import onnxruntime

from pgkeras import errors
from pgkeras.cores import usable_cores
from pgkeras.errors import PgKerasError
from pgkeras.worker.complaints import complaint

_DOMAINS = ("", "ai.onnx", "com.microsoft")
_REFUSED_OPERATORS = ("EPContext", "Bernoulli", "Multinomial", "Random")
"""No operator's name may start with one of these. The first loads a file, and the others give random results."""
_FATAL_ONLY = 4
_MOST_THREADS = 16

threads = ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()))
"""A session has one thread, and these run it on several inputs at once."""


def open_graph(graph: bytes) -> onnxruntime.InferenceSession:
    with blaming_encoder("Its graph is not sound ONNX"):
        model = onnx.ModelProto.FromString(graph)
    _check(model)
    del model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # Several batches at once use the cores better.
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.load_model_format", "ONNX")
    with blaming_encoder("ONNX Runtime cannot load its graph"):
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def unusable(detail: str, hint: str | None = None) -> PgKerasError:
    return PgKerasError(errors.DATA_EXCEPTION, "the encoder cannot be used", detail, hint)


@contextmanager
def blaming_encoder(what: str, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except (PgKerasError, MemoryError):
        raise
    except Exception as error:  # Each of these libraries raises different exceptions.
        raise unusable(f"{what}: {complaint(error).rstrip('.')}.", hint) from None


def _check(model: onnx.ModelProto) -> None:
    """Check every message of the graph, since tensors and nodes also lie in attributes, subgraphs and functions."""
    local_domains = {function.domain for function in model.functions}
    waiting: list[Any] = [model]
    while waiting:
        message = waiting.pop()
        if isinstance(message, onnx.TensorProto):
            if message.data_location == onnx.TensorProto.EXTERNAL or message.external_data:
                detail = f'Its graph keeps the tensor "{message.name[:200]}" in an external data file.'
                raise unusable(detail, "Save the graph as one file, with onnx.save(onnx.load(old), new).")
            continue
        if isinstance(message, onnx.NodeProto) and (
            message.domain not in (*_DOMAINS, *local_domains) or message.op_type.startswith(_REFUSED_OPERATORS)
        ):
            name = f"{message.domain}.{message.op_type}".lstrip(".")
            raise unusable(f'Its graph has the operator "{name[:200]}", which is not allowed.')
        for field, value in message.ListFields():
            if field.message_type:
                waiting.extend([value] if hasattr(value, "ListFields") else value)
