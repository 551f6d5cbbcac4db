"""Turning image files into vectors. Each image goes through the graph alone, so no other changes its vector's bits."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnxruntime
from PIL import Image

from pgkeras.spec import serialiser
from pgkeras.spec.encoders import TOKEN_OUTPUTS, EncoderSettings
from pgkeras.spec.images import PIXELS_INPUT, VECTOR_OUTPUTS, Preprocessing
from pgkeras.worker.encoders import outputs
from pgkeras.worker.encoders.graphs import blaming_encoder, threads, unusable
from pgkeras.worker.images import decoded

_MOST_ASPECT_RATIO = 32


class ImageEncoder:
    def __init__(self, settings: EncoderSettings, preprocessing: bytes, session: onnxruntime.InferenceSession) -> None:
        with blaming_encoder("Its preprocessing cannot be read"):
            self._preprocessing: Preprocessing = serialiser.reader(Preprocessing)(json.loads(preprocessing))
        if not self._preprocessing.is_sound():
            raise unusable("Its preprocessing has an impossible size, filter, mean or deviation.")
        self._settings = replace(settings, reads_images=True, truncation_side="right")
        self._session = session
        wanted = VECTOR_OUTPUTS if settings.pooling == "graph" else TOKEN_OUTPUTS
        found = [name for name in wanted if name in {each.name for each in session.get_outputs()}]
        if not found:
            other = "cls" if settings.pooling == "graph" else "graph"
            raise unusable(f"Its graph has no output {' or '.join(wanted)}.", f"Try the pooling {other}.")
        self._output = found[0]

    def checked_settings(self) -> EncoderSettings:
        """Return the settings with the dimensions, or fail if the graph gives no vector for a plain image."""
        return replace(self._settings, dimensions=len(self._vector(Image.new("RGB", (8, 8), "grey"))))

    def embed(self, files: Sequence[bytes], column: str | None) -> np.ndarray:
        """Return vectors in the shape (files, dimensions). Each thread holds one decoded image at a time."""
        distinct = [*dict.fromkeys(files)]
        vectors = dict(
            zip(distinct, threads.map(lambda file: self._vector(decoded(file, column)), distinct), strict=True)
        )
        return np.array([vectors[file] for file in files])

    def _vector(self, image: Image.Image) -> np.ndarray:
        pixels = preprocessed(image, self._preprocessing)
        with blaming_encoder("Its graph fails on an image"):
            ((output,),) = self._session.run([self._output], {PIXELS_INPUT: pixels[None]})
        output = output.squeeze() if self._settings.pooling == "graph" else output
        if output.ndim != (1 if self._settings.pooling == "graph" else 2):
            raise unusable(f'Its graph\'s output "{self._output}" has the shape {[*output.shape]} for one image.')
        return outputs.pooled(output, self._settings)


def preprocessed(image: Image.Image, steps: Preprocessing) -> np.ndarray:
    """Return float32 of the shape (3, height, width). As in the models' own libraries, transparency is dropped."""
    image = image.convert("RGB")
    if len(steps.resize) == 2:
        height, width = steps.resize
    else:
        shorter = min(image.size)
        if max(image.size) > _MOST_ASPECT_RATIO * shorter:  # Enlarging all of a thin strip could take gigabytes.
            width, height = (min(side, _MOST_ASPECT_RATIO * shorter) for side in image.size)
            image = _cropped(image, height, width, steps.rounds_margins)
        width, height = (int(steps.resize[0] * side / shorter) for side in image.size)
    image = _cropped(image.resize((width, height), steps.resample), steps.crop[0], steps.crop[1], steps.rounds_margins)
    scaled = np.asarray(image, np.float32) * np.float32(steps.rescale)
    standard = (scaled - np.array(steps.mean, np.float32)) / np.array(steps.std, np.float32)
    return np.ascontiguousarray(standard.transpose(2, 0, 1))


def _cropped(image: Image.Image, height: int, width: int, rounds_margins: bool) -> Image.Image:
    left, top = (
        round(spare / 2) if rounds_margins else spare // 2 for spare in (image.width - width, image.height - height)
    )
    return image.crop((left, top, left + width, top + height))
