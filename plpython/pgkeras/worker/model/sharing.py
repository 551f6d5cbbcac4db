"""Arrays whose memory TensorFlow uses in place, instead of copying it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf

_ALIGNMENT = 64


def shareable_zeros(shape: Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def shared_tensor(array: np.ndarray) -> tf.Tensor:
    """Return a tensor on the memory of an array from `shareable_zeros`.

    The array must not change while TensorFlow reads it.
    """
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
