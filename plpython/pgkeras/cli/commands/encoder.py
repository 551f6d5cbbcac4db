"""`pgkeras encoder`"""

from __future__ import annotations

import io
import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from psycopg2.sql import SQL

from pgkeras import limits
from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.encoders import converting
from pgkeras.cli.encoders.modules import Encoder, with_modules
from pgkeras.cli.encoders.preprocessing import PROCESSOR_FILE, is_image_model, preprocessing_of
from pgkeras.cli.encoders.settings import import_settings, stating_settings
from pgkeras.cli.encoders.sources import Files, files_at
from pgkeras.cli.extension import Extension
from pgkeras.cli.process import CommandError, say
from pgkeras.cli.transfer import uploaded
from pgkeras.spec import serialiser
from pgkeras.spec.encoders import POOLINGS, TRUNCATION_SIDES

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("pooling", "normalize", "max_tokens", "prefix", "truncation_side")
_TOLERANCE = 1e-3


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("encoder", metavar="ENCODER", help="the table to create, as SQL names it")
    parser.add_argument("source", metavar="SOURCE", help="a model's name on the Hugging Face Hub, or a folder")
    parser.add_argument("--revision", help="the branch, tag or commit on the hub")
    parser.add_argument("--graph", metavar="FILE", help=f"the ONNX file in SOURCE, if not {' or '.join(_GRAPHS)}")
    parser.add_argument("--replace", action="store_true", help="overwrite ENCODER if it exists")
    group = parser.add_argument_group("settings", "Each defaults to the model's own.")
    group.add_argument("--pooling", choices=POOLINGS, help="how the tokens' vectors become one")
    group.add_argument("--normalize", action=BooleanOptionalAction, help="scale each vector to length 1")
    group.add_argument("--max-tokens", type=int, metavar="N", help="how much of a text is read")
    group.add_argument("--truncation-side", choices=TRUNCATION_SIDES, help="the end from which a long text is cut")
    group.add_argument("--prefix", metavar="TEXT", help="what to put before each text, such as 'query: ' for E5")
    add_connection_options(parser)


class Gathered(NamedTuple):
    tokenizer: bytes
    """This is the content of tokenizer.json, or an image model's preprocessing."""
    encoder: Encoder
    probe_vector: list[float] | None = None
    """The model's own library gives this for `_probe_file`."""


def run(arguments: Namespace) -> None:
    with connect(arguments) as connection:
        extension = Extension(connection)
        tokenizer, (graph, settings, dimensions), probe_vector = gather(arguments)
        with uploaded(extension, io.BytesIO(graph), len(graph)) as content:
            values = arguments.encoder, content, tokenizer
            settings["unit_length"] = settings.pop("normalize")  # SQL reserves the word normalize.
            call = extension.call("madlib_import_encoder", *values, **settings, replace=arguments.replace)
            (row,) = extension.rows(SQL("SELECT {} AS result").format(call))
            if dimensions not in (None, found := row["result"]["dimensions"]):
                raise CommandError(
                    f"the graph of {arguments.source} gives {found} dimensions, where its modules give {dimensions}",
                    "Export the whole model again, or name another ONNX file with --graph.",
                )
            if probe_vector:
                _compare(extension, row["result"], np.array(probe_vector))
    print(json.dumps(row["result"], ensure_ascii=False))


def gather(arguments: Namespace) -> Gathered:
    files = files_at(arguments.source, arguments.revision)
    supplied_graph = _supplied_graph(files, arguments.graph)
    given = {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    tokenizer = files.find("tokenizer.json")
    # A model such as CLIP has one graph for texts and another for images.
    if is_image_model(files) and not (tokenizer and supplied_graph and _reads_text(supplied_graph)):
        return _gather_for_images(files, supplied_graph, given)
    if tokenizer is None:
        raise CommandError(
            f"{files.name} has no tokenizer.json",
            f"A fast tokenizer's save_pretrained() writes one. An image model needs its {PROCESSOR_FILE}.",
        )
    stating = stating_settings(files, given) if supplied_graph else files
    graph = _sized(supplied_graph).read_bytes() if supplied_graph else converting.text_graph(_weights_folder(files))
    return Gathered(tokenizer.read_bytes(), with_modules(graph, stating, import_settings(stating, given), given))


def _reads_text(graph: Path) -> bool:
    return b"input_ids" in _sized(graph).read_bytes()


def _gather_for_images(files: Files, supplied_graph: Path | None, given: dict[str, Any]) -> Gathered:
    for name in sorted(given.keys() - {"normalize", "pooling" if supplied_graph else ""}):
        raise CommandError(f"--{name.replace('_', '-')} does not apply to {files.name}, which encodes images")
    preprocessing = serialiser.to_json(preprocessing_of(files)).encode()
    if supplied_graph:
        graph, vector = _sized(supplied_graph).read_bytes(), None
    else:
        graph, vector = converting.image_graph(_weights_folder(files), Image.open(io.BytesIO(_probe_file())))
    return Gathered(preprocessing, Encoder(graph, {"pooling": "graph", "normalize": False, **given}, None), vector)


def _probe_file() -> bytes:
    """Return a test image with fine detail and odd sides, which shows any error in resizing or cropping."""
    blocks = np.random.default_rng(0).integers(0, 256, (43, 67, 3), np.uint8)
    Image.fromarray(blocks.repeat(7, axis=0).repeat(7, axis=1)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _compare(extension: Extension, stored: dict[str, Any], expected: np.ndarray) -> None:
    call = extension.call("madlib_embed", stored["encoder"], _probe_file())
    (row,) = extension.rows(SQL("SELECT {} AS vector").format(call))
    expected = expected / np.linalg.norm(expected) if stored["normalize"] else expected
    difference = np.abs(row["vector"] - expected).max()
    if not difference <= _TOLERANCE * max(1, np.sqrt(np.square(expected).mean())):
        raise CommandError(f"the encoder's vectors would differ from those of its own library, by {difference:.2g}")
    say(f"A test image's vector is within {difference:.1g} of the one from the model's own library")


def _supplied_graph(files: Files, name: str | None) -> Path | None:
    graph = next(filter(None, map(files.find, [name] if name else _GRAPHS)), None)
    if name and graph is None:
        raise CommandError(f"{files.name} has no file {name}")
    return graph


def _weights_folder(files: Files) -> Path:
    weights = files.find("model.safetensors")
    if weights is None or files.find("config.json") is None:
        raise CommandError(
            f"{files.name} has neither {' nor '.join(_GRAPHS)}, nor model.safetensors with its config.json",
            "Name its ONNX file with --graph, or make one with: optimum-cli export onnx --model MODEL FOLDER",
        )
    return _sized(weights).parent


def _sized(path: Path) -> Path:
    if path.stat().st_size > limits.MAX_UNPACKED_FILE_BYTES:
        raise CommandError(f"{path.name} is larger than the limit of {limits.MAX_UNPACKED_FILE_BYTES} bytes")
    return path
