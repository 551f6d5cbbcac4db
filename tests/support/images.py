"""Small drawings, as arrays and as image files, and a tiny encoder for them."""

import io
import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw


def file_of(pixels, image_format="PNG", mode=None, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(content := io.BytesIO(), image_format, **options)
    return content.getvalue()


def drawing(shape, random, side=16):
    """A dark ring, bars, or a wedge that points left or right, at a random place on a light ground."""
    image = Image.new("RGB", (64, 64), tuple(random.integers(170, 256, 3).tolist()))
    pen, ink = ImageDraw.Draw(image), tuple(random.integers(0, 90, 3).tolist())
    x, y = random.integers(24, 41, 2).tolist()
    if shape == "ring":
        pen.ellipse([x - 20, y - 20, x + 20, y + 20], outline=ink, width=7)
    elif shape == "bars":
        for top in y - 18, y + 10:
            pen.rectangle([x - 22, top, x + 22, top + 8], ink)
    else:
        tip = 22 if shape == "right" else -22
        pen.polygon([(x + tip, y), (x - tip, y - 20), (x - tip, y + 20)], ink)
    return image.resize((side, side), Image.Resampling.BOX)


def mixed_files(labels, seed=0):
    """A drawing of each label, in formats, colour modes and sizes that take turns."""
    random = np.random.default_rng(seed)
    forms = [("JPEG", "RGB"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("GIF", "P"), ("BMP", "L"), ("TIFF", "CMYK")]
    sides = [16, 16, 16, 40, 16, 12, 16]
    return [file_of(drawing(each, random, sides[n % 7]), *forms[n % 6]) for n, each in enumerate(labels)]


PREPROCESSING = {"resize": [10], "crop": [8, 8], "resample": 3, "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.5]}
_PROJECTION = np.random.default_rng(0).normal(size=(3 * 8 * 8, 24)).astype(np.float32) / 10


def graph(output="pooler_output"):
    """A tiny image encoder, which projects the pixels at random."""
    nodes = [
        helper.make_node("Flatten", ["pixel_values"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], [output]),
    ]
    given = helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, [1, 3, 8, 8])
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, 24])
    whole = helper.make_graph(nodes, "tiny", [given], [result], [numpy_helper.from_array(_PROJECTION, "w")])
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()


def expected(file):
    """The tiny encoder's vector, for an image that is square or wider than it is high."""
    image = Image.open(io.BytesIO(file)).convert("RGB")
    width = 10 * image.width // image.height
    pixels = np.asarray(image.resize((width, 10), Image.Resampling.BICUBIC))[1:9, (width - 8) // 2 :][:, :8]
    return ((pixels / 255 - PREPROCESSING["mean"]) / PREPROCESSING["std"]).transpose(2, 0, 1).ravel() @ _PROJECTION


def load_encoder(db, name):
    arguments = [name, graph(), json.dumps(PREPROCESSING).encode()]
    return db.value("SELECT madlib_import_encoder(%s, %s, %s, 'graph', false)", arguments)
