"""What Keras 2 wrote differently, or meant differently, from Keras 3."""

from __future__ import annotations

import re
from typing import Any

from pgkeras.spec.network.values import Config, refused, serialised, shown

# These are the values of an architecture's "weight_order", which only Keras 2 documents have.
TF_KERAS_ORDER = "tf.keras"
MULTI_BACKEND_ORDER = "multi-backend"

# This names the Pipeline layer that stands for Keras 2's hard sigmoid.
HARD_SIGMOID = "hard_sigmoid"

_KERNEL_OPTIONS = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
# These arguments never changed a result. The key is the start of the class name.
_WITHOUT_EFFECT = {
    "BatchNormalization": ("fused",),
    "DepthwiseConv": _KERNEL_OPTIONS,
    "Embedding": ("input_length",),
    "GRU": ("implementation",),
    "LSTM": ("implementation",),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape", "softmax_robust_masking"),
    "Random": ("rng_type",),
    "SeparableConv": _KERNEL_OPTIONS,
    "SimpleRNN": ("implementation",),
    "SpatialDropout": ("noise_shape",),
}
# Keras 3 dropped these arguments, which are harmless only when switched off.
_DROPPED = ("time_major", "causal", "virtual_batch_size", "adjustment", "enable_caching_device")


def weight_order(document: Config) -> str | None:
    """Return which line of Keras 2 wrote the document, or None if Keras 3 did."""
    version = document.get("keras_version")
    if isinstance(version, str) and version.startswith("2."):
        return MULTI_BACKEND_ORDER if re.fullmatch(r"2\.[0-3]\.\d+", version) else TF_KERAS_ORDER
    if isinstance(document.get("config"), list):
        return MULTI_BACKEND_ORDER
    return TF_KERAS_ORDER if version is None and _has_key(document, "batch_input_shape") else None


def _has_key(value: Any, key: str) -> bool:
    if isinstance(value, dict):
        return key in value or any(_has_key(item, key) for item in value.values())
    return isinstance(value, list) and any(_has_key(item, key) for item in value)


def respell(class_name: str, config: Config, owner: str) -> str:
    """Rewrite old arguments in place, and return the class that Keras 3 uses."""
    for prefix, keys in _WITHOUT_EFFECT.items():
        if class_name.startswith(prefix):
            for key in keys:
                config.pop(key, None)
    for key in _DROPPED:
        if value := config.pop(key, None):
            raise refused(f"{key}={shown(value)} of {owner}", "Keras 3 does not have this argument.")
    if re.match(r"Depthwise|Separable|Conv.DTranspose", class_name) and config.get("groups") == 1:
        del config["groups"]
    axis = config.get("axis")
    if class_name in ("BatchNormalization", "GroupNormalization") and isinstance(axis, list) and len(axis) == 1:
        config["axis"] = axis[0]
    if class_name == "LeakyReLU" and "alpha" in config:
        config["negative_slope"] = config.pop("alpha")
    if class_name == "ThresholdedReLU":
        config["threshold"] = config.pop("theta", 1.0)
        return "ReLU"
    return class_name


def keep_meaning(class_name: str, config: Config) -> None:
    """Rewrite, in place, what a Keras 2 document says in the same words as Keras 3 but means differently."""
    if class_name in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)  # Keras had no such argument before 2.1.5.
    for key in ("activation", "recurrent_activation"):
        if config.get(key) == "hard_sigmoid":
            config[key] = _hard_sigmoid()


def _hard_sigmoid() -> Config:
    """Return Keras 2's hard sigmoid, whose slope is 1/5 where Keras 3's is 1/6.

    Old LSTM and GRU gates default to it.
    """
    line = serialised("keras.layers", "Rescaling", {"scale": 0.2, "offset": 0.5})
    clip = serialised("keras.layers", "ReLU", {"max_value": 1.0})
    return serialised("keras.layers", "Pipeline", {"name": HARD_SIGMOID, "layers": [line, clip]})
