"""The worker's requests: each `op` is a method here."""

from __future__ import annotations

import ctypes
import gc
import resource
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pgkeras import errors
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, Header, Payload
from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.grids import Space
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import custom, runtime
from pgkeras.worker.complaints import complaint
from pgkeras.worker.data.blocks import as_blocks
from pgkeras.worker.devices import describe_gpus
from pgkeras.worker.model.served import ServedModel

if TYPE_CHECKING:
    from pgkeras.worker.train.job import Job

_MAX_SERVED_MODELS = 16
_MAX_SERVED_BYTES = 512 * 1024**2
_MAX_GROWTH_BYTES = 150 * 1024**2
_MAX_RESTING_BYTES = 1200 * 1024**2


class Pass(Protocol):
    def feed(self, buffer: Payload, name: str | None) -> None: ...
    def finish(self) -> Header: ...


class Service:
    def __init__(self) -> None:
        self.held = False
        self._job: Job | None = None
        self._pass: Pass | None = None
        self._blends: dict[str, np.ndarray] = {}
        self._served: dict[str, ServedModel] = {}
        self._loading: ServedModel | None = None
        self._resting_bytes: int | None = None
        np.seterr(all="ignore")  # Results are checked for NaN where it matters.

    def answer(self, request: Frame) -> Frame:
        try:
            arguments = dict(request.header)
            operation = getattr(self, f"op_{arguments.pop('op')}")
            if "model" in arguments:
                if arguments["model"] not in self._served:
                    return Frame({"missing": True})
                key = arguments["model"]
                arguments["model"] = self._served[key] = self._served.pop(key)
            result = operation(request.payload, **arguments)
        except Exception as error:
            return Frame({"error": _as_failure(error).fields()})
        if isinstance(result, Frame):
            return result
        return (
            Frame({}, result.reshape(-1).view(np.uint8).data) if isinstance(result, np.ndarray) else Frame(result or {})
        )

    @property
    def job(self) -> Job:
        if self._job is None:
            runtime.require_keras()
            from pgkeras.worker.train.job import Job

            self._job = Job()
        return self._job

    def op_versions(self, _: Payload) -> Header:
        return runtime.versions()

    def op_configure(self, _: Payload, threads: int, gpu: int | None) -> Header:
        return {"accepted": runtime.configure(threads, gpu)}

    def op_open(self, _: Payload, keras: bool) -> None:
        self.held = True
        if keras:
            runtime.import_keras()

    def op_close(self, _: Payload) -> Header:
        """TensorFlow keeps some memory of every network that it compiles, so a worker that has grown is spent."""
        trained = self._job is not None
        self.held, self._job, self._pass, self._blends = False, None, None, {}
        if not trained:
            return {"spent": False}
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        size = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        self._resting_bytes = self._resting_bytes or size
        return {"spent": size > min(self._resting_bytes + _MAX_GROWTH_BYTES, _MAX_RESTING_BYTES)}

    def op_prepare(self, _: Payload, definition: Header) -> None:
        with suppress(Exception):  # Nobody is waiting yet; `initialise` meets the same fault and reports it.
            self.job.prepare(definition)

    def op_define(self, _: Payload, key: int, definition: Header) -> None:
        self.job.definitions[key] = definition

    def op_use_data(self, _: Payload, encoding: Header, layout: str) -> None:
        self.job.use_data(encoding, layout)

    def op_initialise(self, _: Payload, key: int, weight_bytes: int | None) -> Header:
        return self.job.initialise(key, weight_bytes)

    def op_begin(self, _: Payload, **arguments: Any) -> None:
        self._pass = self.job.begin(**arguments)

    def op_put(self, part: Payload, section: str, offset: int) -> None:
        self.job.section(section).write(offset, part)

    def op_get(self, _: Payload, section: str, offset: int) -> np.ndarray:
        return self.job.section(section).read(offset)

    def op_feed(self, buffer: Payload, name: str | None) -> None:
        self._current_pass().feed(buffer, name)

    def op_finish(self, _: Payload) -> Header:
        current, self._pass = self._current_pass(), None
        return current.finish()

    def op_blend(self, part: Payload, slot: str, share: float) -> None:
        """A running weighted mean. In this form, values on which the shards agree (frozen layers) keep every bit."""
        values = np.frombuffer(part, np.float32)
        if share == 1:
            self._blends[slot] = values.copy()
        else:
            step = values - self._blends[slot]
            step *= np.float32(share)
            self._blends[slot] += step

    def op_blended(self, _: Payload, slot: str) -> np.ndarray:
        return self._blends.pop(slot)

    def op_summarise(self, _: Payload, recipe: Header, totals: list[Header]) -> Header:
        from pgkeras.worker.metrics.summary import summarise

        return summarise(records.load(Recipe, recipe), totals)

    def op_load(self, _: Payload, **description: Any) -> None:
        self._loading = None
        sizes = [model.weight_bytes for model in self._served.values()]
        while len(sizes) >= _MAX_SERVED_MODELS or sum(sizes) > _MAX_SERVED_BYTES:
            del self._served[next(iter(self._served))], sizes[0]
            gc.collect()
        self._loading = ServedModel(**description)

    def op_load_part(self, part: Payload) -> None:
        assert self._loading is not None
        self._loading.add_weights(part)

    def op_loaded(self, _: Payload, key: str) -> None:
        assert self._loading is not None
        self._loading.complete()
        self._served[key], self._loading = self._loading, None

    def op_predict_row(self, row: Payload, model: ServedModel, form: str) -> np.ndarray:
        return model.predict_row(row, form)

    def op_predict_buffer(self, buffer: Payload, model: ServedModel, form: str) -> Frame:
        return Frame({}, model.predict_buffer(buffer, form))

    def op_begin_evaluation(self, _: Payload, model: ServedModel, layout: str, shuffles: Header | None) -> None:
        self._pass = model.evaluation(layout, shuffles)

    def op_describe(self, _: Payload, architecture: Header) -> Header:
        runtime.require_keras()
        from pgkeras.worker.model.layer_list import describe_layers

        return {"layers": describe_layers(architecture)}

    def op_export(self, weights: Payload, **description: Any) -> Frame:
        runtime.require_keras()
        from pgkeras.worker.files.exporting import export_file

        return Frame({}, export_file(weights, **description))

    def op_import(self, file: Payload) -> Frame:
        from pgkeras.worker.files.importing import import_file

        return import_file(file)

    def op_as_blocks(self, buffer: Payload, encoding: Header) -> np.ndarray:
        return as_blocks(records.load(Encoding, encoding), buffer)

    def op_gpus(self, _: Payload, source: str) -> Header:
        return {"gpus": describe_gpus(source)}

    def op_suggest(self, _: Payload, space: list[Any], **search: Any) -> Header:
        from pgkeras.worker.train.suggestions import suggest

        return {"suggestions": suggest(Space(*space), **search)}

    def op_check_recipe(self, _: Payload, recipe: Header) -> None:
        runtime.require_keras()
        from pgkeras.worker.model.compiling import check_recipe

        check_recipe(records.load(Recipe, recipe))

    def op_custom_function(self, pickled: Payload, table: str, name: str) -> None:
        custom.keep(table, name, bytes(pickled))

    def op_check_function(self, pickled: Payload, name: str) -> None:
        custom.load(name, bytes(pickled))

    def op_pickle_top_k(self, _: Payload, k: int) -> Frame:
        return Frame({}, custom.pickled_top_k_accuracy(k))

    def _current_pass(self) -> Pass:
        if self._pass is None:
            raise PgKerasError(errors.WORKER_FAILED, "the pgkeras worker was lost in the middle of a pass")
        return self._pass


def _comes_of_no_memory(error: BaseException | None) -> bool:
    """Looks behind the errors that blame a layer or an argument for whatever Keras raised."""
    return error is not None and (
        isinstance(error, MemoryError)
        or type(error).__name__ == "ResourceExhaustedError"
        or _comes_of_no_memory(error.__context__)
    )


def _as_failure(error: Exception) -> PgKerasError:
    if _comes_of_no_memory(error):
        hint = "Try a smaller batch_size or network."
        return PgKerasError(errors.OUT_OF_MEMORY, "the pgkeras worker ran out of memory", hint=hint)
    if isinstance(error, PgKerasError):
        return error
    if isinstance(error, ImportError):
        message = f"the pgkeras worker on host {socket.gethostname()} lacks a package"
        return PgKerasError(errors.WORKER_FAILED, message, complaint(error), 'Run "pgkeras install" on that host.')
    return PgKerasError(
        errors.WORKER_FAILED, "Keras could not run the model", f"{type(error).__name__}: {complaint(error)}"
    )
