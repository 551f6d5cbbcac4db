"""Decoding image files, and telling whether mirroring keeps their targets."""

import hashlib
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

from pgkeras.columns.backend.images import augmentation
from pgkeras.columns.worker.mirrors import MirrorMeasurer
from pgkeras.engine.driver.stopping import Patience
from pgkeras.errors import PgKerasError
from pgkeras.worker.images import resized_pixels, upright_shape
from tests.support.images import drawing, file_of

HALVES = np.repeat(np.array([[40, 200]], np.uint8), 16, axis=0).repeat(12, axis=1)


def pixels(file, shape=(16, 24, 3)):
    return resized_pixels(file, "photo", [*shape]).astype(int)


@pytest.mark.parametrize(
    "file",
    [
        *(file_of(HALVES, "JPEG", mode, quality=98) for mode in ("L", "RGB", "CMYK")),
        *(file_of(HALVES, "PNG", mode) for mode in ("L", "LA", "P", "RGBA")),
        *(file_of(HALVES, each, "RGB", lossless=True) for each in ("WEBP", "BMP", "TIFF")),
        file_of(HALVES, "GIF", save_all=True, append_images=[Image.fromarray(255 - HALVES)]),
        *(file_of(HALVES.astype(np.uint16) * 257, each) for each in ("PNG", "TIFF")),
    ],
    ids=lambda file: file[:4].hex(),
)
def test_every_format_and_mode_gives_the_same_pixels(file):
    assert np.abs(pixels(file) - HALVES[..., None]).max() <= 3


def test_floats_are_stretched_over_the_range():
    assert (pixels(file_of(HALVES / np.float32(255), "TIFF")) == 255 * (HALVES[..., None] > 100)).all()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_an_image_is_turned_as_its_exif_says(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {"JPEG": {"quality": 98}, "WEBP": {"lossless": True}}.get(image_format, {})
    file = file_of(np.rot90(HALVES), image_format, exif=exif, **options)
    assert upright_shape(file, "photo") == [16, 24]
    assert np.abs(pixels(file) - HALVES[..., None]).max() <= 3


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_stays_visible(ink):
    file = file_of(np.dstack([np.full_like(HALVES, ink), 255 * (HALVES > 100).astype(np.uint8)]))
    assert (pixels(file) == np.where(HALVES > 100, ink, 128)[..., None]).all()


def png_that_claims(side):
    file = file_of(HALVES)
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def png_with_a_long_transparency_table():
    file, chunk = file_of(HALVES, mode="P"), b"tRNS" + bytes(300)
    start = file.index(b"IDAT") - 4
    return file[:start] + struct.pack(">I", 300) + chunk + struct.pack(">I", zlib.crc32(chunk)) + file[start:]


@pytest.mark.parametrize(
    ("file", "sqlstate", "words"),
    [
        (file_of(HALVES)[:45], "22000", "is damaged"),
        (file_of(HALVES, "JPEG")[:-20], "22000", "is damaged"),
        (png_with_a_long_transparency_table(), "22000", "is damaged"),
        (b"", "22000", "is not a JPEG"),
        (file_of(HALVES, "PPM"), "22000", "is not a JPEG"),
        (png_that_claims(9000), "54000", "80,000,000 pixels"),
        (png_that_claims(100_000), "54000", "80,000,000 pixels"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_digest(file, sqlstate, words):
    with pytest.raises(PgKerasError, match=words) as refusal:
        pixels(file)
    assert refusal.value.sqlstate == sqlstate and hashlib.md5(file).hexdigest() in refusal.value.hint


@pytest.mark.parametrize(("tolerance", "kept"), [(0, 1), (0.1, 3)])
def test_a_late_epoch_is_kept_only_while_its_loss_is_near_the_least(tolerance, kept):
    history = [SimpleNamespace(loss=loss, trained=SimpleNamespace(loss=0)) for loss in (2, 1, 1.3, 1.05, 1.2, np.nan)]
    assert Patience(9, 9, tolerance=tolerance).best_epoch(SimpleNamespace(history=history)) is history[kept]


class Notices(list):
    notice = list.append


@pytest.mark.parametrize(
    ("shapes", "is_noise", "flips"),
    [
        (["ring", "bars"], False, True),
        (["left", "right"], False, False),
        (["ring", "bars", "left", "right"], False, False),
        (["ring", "bars"], True, False),
    ],
)
def test_images_are_flipped_only_if_that_is_seen_to_keep_their_targets(shapes, is_noise, flips):
    random = np.random.default_rng(0)
    targets = np.arange(200) % len(shapes)
    measurer = MirrorMeasurer(lambda images: images)
    drawings = np.array([drawing(shapes[each], random) for each in targets])
    measurer.add_with_target(drawings, random.permutation(targets) if is_noise else targets)
    assert augmentation(Notices(), "photo", [measurer.report()]) == (flips, True)
