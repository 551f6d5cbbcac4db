"""Turning off the usage reports that libraries send by default."""

import os

_SWITCHES = (
    "ORT_DISABLE_TELEMETRY",  # ONNX Runtime would look up a Microsoft host and write a device id.
    "HF_HUB_DISABLE_TELEMETRY",  # huggingface_hub and hf_xet would report on the machine and on each download.
)


def turn_off() -> None:
    """Turn the reports off, for child processes too. Call this before those libraries are imported."""
    os.environ.update(dict.fromkeys(_SWITCHES, "1"))
