"""The GPUs of this host, described as MADlib's gpu_configuration describes them."""

from __future__ import annotations

import shutil
import subprocess

from pgkeras.worker import runtime


def describe_gpus(source: str) -> list[str]:
    if source == "nvidia":
        program = shutil.which("nvidia-smi")
        listing = subprocess.run([program, "-L"], capture_output=True, text=True).stdout if program else ""
        return [line for line in listing.splitlines() if line.startswith("GPU ")]
    runtime.import_keras()
    import tensorflow as tf

    # Asking for details, unlike listing local devices, takes none of a GPU's memory.
    details = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
    return [
        f"device: {number}, name: {each.get('device_name')}, "
        f"compute capability: {'.'.join(map(str, each.get('compute_capability', ())))}"
        for number, each in enumerate(details)
    ]
