"""Starting TensorFlow. Its threads and devices can be set only once in a process."""

from __future__ import annotations

import gc
import platform
import socket

from pgkeras.errors import PREREQUISITE_STATE, PgKerasError
from pgkeras.protocol import Header

_settled: list[tuple[int, int | None]] = []


def import_keras() -> None:
    # The import makes a million lasting objects, which the collector would walk again and again.
    gc.disable()
    import keras

    keras.config.disable_traceback_filtering()
    gc.freeze()
    gc.enable()


def configure(threads: int, gpu: int | None) -> bool:
    """False if TensorFlow already runs otherwise. `gpu` is the site's position on its host."""
    if _settled:
        return _settled[0] == (threads, gpu)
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
    for device in visible:  # Segments may share it.
        tf.config.experimental.set_memory_growth(device, True)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    tf.config.experimental.enable_op_determinism()
    tf.random.set_seed(0)  # Determinism demands one, though every draw has its own.
    _settled.append((threads, gpu))
    return True


def require_keras() -> None:
    if not _settled:
        configure(1, None)


def versions() -> Header:
    import_keras()
    import keras
    import tensorflow as tf

    return {
        "worker_python": platform.python_version(),
        "keras": keras.__version__,
        "tensorflow": tf.__version__,
        "gpus": len(tf.config.list_physical_devices("GPU")),
    }
