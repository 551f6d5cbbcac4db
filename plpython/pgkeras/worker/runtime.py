"""Starting TensorFlow. Its threads and devices can be set only once in a process."""

from __future__ import annotations

import gc
import os
import platform
import socket

from pgkeras.errors import PREREQUISITE_STATE, PgKerasError
from pgkeras.spec.messages.lifecycle import Runtime, Versions
from pgkeras.worker.complaints import complaint

_QUICK_COMPILING = "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=1"

_running: Runtime | None = None
"""This is the runtime that TensorFlow has started with, if it has."""
_forbidden = False


class KerasForbiddenError(Exception):
    pass


def forbid_keras() -> None:
    """Make any use of Keras an error.

    In a shared worker the import would hold up every connection for seconds.
    """
    global _forbidden
    _forbidden = True


def has_gpu() -> bool:
    return _running is not None and _running.gpu is not None


def import_keras() -> None:
    if _forbidden:
        raise KerasForbiddenError
    # The import makes a million lasting objects, which the collector would walk again and again.
    gc.disable()
    import keras

    keras.config.disable_traceback_filtering()
    gc.freeze()
    gc.enable()


def configure(runtime: Runtime) -> bool:
    """Start TensorFlow with this runtime, or return False if it already runs with another."""
    global _running
    if _running is None:
        _start_tensorflow(runtime.threads, runtime.gpu, runtime.is_long)
        _running = runtime
    return _running == runtime


def _start_tensorflow(threads: int, gpu: int | None, is_long: bool) -> None:
    import_keras()
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if gpu is not None and not gpus:
        raise PgKerasError(
            PREREQUISITE_STATE,
            f"use_gpus is true, but TensorFlow finds no GPU on host {socket.gethostname()}",
            None if tf.test.is_built_with_cuda() else "The worker has the CPU build of TensorFlow.",
            'Leave use_gpus out, or install with "pgkeras install --gpu" on a host with an NVIDIA GPU.',
        )
    visible = [] if gpu is None else [gpus[gpu % len(gpus)]]
    tf.config.set_visible_devices(visible, "GPU")
    for device in visible:  # Several segments may share a GPU.
        tf.config.experimental.set_memory_growth(device, True)
    # TensorFloat-32 is on by default since Ampere. It rounds a product's inputs to 10 bits, so a GPU would answer
    # otherwise.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    # On a GPU, determinism makes counting and the gradient of nearest-neighbour resizing raise an error, and makes
    # XLA add an embedding's gradients one row at a time.
    if gpu is None:
        tf.config.experimental.enable_op_determinism()
        # On a CPU, rewriting a graph takes as long as a hundred steps, and makes none faster.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        if not is_long:
            os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)
    tf.random.set_seed(0)  # Determinism demands a global seed, though every draw is seeded separately.
    if gpu is not None:
        _open_gpu()


def _open_gpu() -> None:
    """Open the GPU now, since a failure at its first use would be blamed on the network."""
    import tensorflow as tf

    try:
        tf.config.list_logical_devices()
    except tf.errors.OpError as error:
        raise PgKerasError(
            PREREQUISITE_STATE,
            f"TensorFlow could not open a GPU on host {socket.gethostname()}",
            complaint(error),
            'Run "nvidia-smi" there to see which programs hold the GPU, or leave use_gpus out.',
        ) from error


def require_keras() -> None:
    """Start TensorFlow on one thread, unless it runs already."""
    configure(Runtime(threads=1, gpu=None))


def versions() -> Versions:
    import_keras()
    import keras
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    return Versions(platform.python_version(), keras.__version__, tf.__version__, len(gpus))
