"""Custom losses and metrics: pickled Python functions, which the backend has read from a trusted table."""

from __future__ import annotations

import dis
import functools
import io
import opcode
import pickle
import sys
from collections.abc import Callable
from typing import Any

from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError
from pgkeras.worker import runtime
from pgkeras.worker.complaints import complaint

Function = Callable[[Any, Any], Any]

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_PICKLE_AGAIN = f"Pickle it again with dill under Python {_PYTHON}, and store it with load_custom_function."

_pickles: dict[tuple[str | None, str], bytes] = {}


def keep(table: str, name: str, pickled: bytes) -> None:
    """Keep a function's pickle. Empty bytes mean that the table has no function of that name."""
    _pickles[table, name] = pickled


def find(table: str | None, name: str) -> Function | None:
    pickled = _pickles.get((table, name))
    return load(name, pickled) if pickled else None


@functools.cache
def load(name: str, pickled: bytes) -> Function:
    runtime.require_keras()
    from pgkeras.worker import keras_private

    keras_private.restore_backend_functions()
    try:
        stored = _unpickle(name, pickled)
    except PgKerasError:
        raise
    except Exception as error:  # A pickle runs code, so it can raise anything.
        message = f'custom function "{name}" cannot be unpickled'
        detail = f"{type(error).__name__}: {complaint(error)}"
        raise PgKerasError(INVALID_PARAMETER, message, detail, _PICKLE_AGAIN) from None
    if not callable(stored):
        raise PgKerasError(INVALID_PARAMETER, f'custom function "{name}" is a {type(stored).__name__}, not a function')

    def custom(y_true: Any, y_pred: Any) -> Any:
        return stored(y_true, y_pred)

    return custom


def top_k_accuracy(y_true: Any, y_pred: Any, k: int) -> Any:
    """Compute the top-k accuracy. Stored pickles name this function, so it must stay here."""
    import keras

    return keras.metrics.top_k_categorical_accuracy(y_true, y_pred, k=k)


def pickled_top_k_accuracy(k: int) -> bytes:
    """Pickle the function by name and without bytecode, so that every version of Python can read it."""
    return pickle.dumps(functools.partial(top_k_accuracy, k=k), protocol=4)


class _AbsentPlpy:
    """A placeholder for plpy, which is among the globals of any function that was pickled inside PL/Python."""

    def __init__(self, function_name: str) -> None:
        self._function_name = function_name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        raise PgKerasError(
            FEATURE_NOT_SUPPORTED,
            f'custom function "{self._function_name}" uses plpy.{attribute}',
            "It runs in the worker process, which has no access to the database.",
        )


def _unpickle(name: str, pickled: bytes) -> Any:
    import dill

    def create_code(*arguments: Any) -> Any:
        # The bytecode is the first string of bytes after the counts of arguments and locals.
        if not _is_native_bytecode(next(each for each in arguments[1:] if isinstance(each, bytes))):
            message = f'custom function "{name}" was pickled by another version of Python'
            raise PgKerasError(FEATURE_NOT_SUPPORTED, message, f"The worker runs Python {_PYTHON}.", _PICKLE_AGAIN)
        return dill._dill._create_code(*arguments)

    def import_module(module: str, safe: bool = False) -> Any:
        return _AbsentPlpy(name) if module == "plpy" else dill._dill._import_module(module, safe)

    class Unpickler(dill.Unpickler):
        def find_class(self, module: str, attribute: str) -> Any:
            found = super().find_class(module, attribute)
            if found is dill._dill._load_type:  # dill before 0.3.2 made code objects through this function.
                return lambda kind: create_code if kind == "CodeType" else found(kind)
            if found is dill._dill._import_module:
                return import_module
            return create_code if found is dill._dill._create_code else found

    return Unpickler(io.BytesIO(pickled)).load()


def _is_native_bytecode(code: bytes) -> bool:
    """Return whether this Python can run the bytecode. Another version's would crash the worker or compute nonsense.

    A pickle does not name its Python, but each release renumbers instructions or changes the cache words after them.
    """
    caches: Any = vars(opcode)["_inline_cache_entries"]
    words, position, seen = code[::2], 0, set()
    while position < len(words):
        name = dis.opname[words[position]]
        blanks = caches.get(name, 0) if isinstance(caches, dict) else caches[words[position]]
        if name == "CACHE" or name not in dis.opmap or words[position + 1 : position + 1 + blanks] != bytes(blanks):
            return False
        seen.add(name)
        position += 1 + blanks
    return "RESUME" in seen
