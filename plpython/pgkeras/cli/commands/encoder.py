"""`pgkeras encoder`"""

from __future__ import annotations

import io
import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from psycopg2.sql import SQL

from pgkeras import limits
from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.encoders import bert, documents
from pgkeras.cli.encoders.modules import Encoder, with_modules
from pgkeras.cli.encoders.settings import import_settings, stating_settings
from pgkeras.cli.encoders.sources import Files, files_at
from pgkeras.cli.extension import Extension
from pgkeras.cli.process import CommandError
from pgkeras.cli.transfer import uploaded
from pgkeras.spec.encoders import POOLINGS, TRUNCATION_SIDES

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("pooling", "normalize", "max_tokens", "prefix", "truncation_side")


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


def run(arguments: Namespace) -> None:
    with connect(arguments) as connection:
        extension = Extension(connection)
        tokenizer, (graph, settings, dimensions) = gather(arguments)
        with uploaded(extension, io.BytesIO(graph), len(graph)) as content:
            values = arguments.encoder, content, tokenizer
            settings["unit_length"] = settings.pop("normalize")  # SQL reserves that word.
            call = extension.call("madlib_import_encoder", *values, **settings, replace=arguments.replace)
            (row,) = extension.rows(SQL("SELECT {} AS result").format(call))
            if dimensions not in (None, found := row["result"]["dimensions"]):
                raise CommandError(
                    f"the graph of {arguments.source} gives {found} dimensions, where its modules give {dimensions}",
                    "Export the whole model again, or name another ONNX file with --graph.",
                )
    print(json.dumps(row["result"], ensure_ascii=False))


def gather(arguments: Namespace) -> tuple[bytes, Encoder]:
    """The content of tokenizer.json, and the graph with its settings."""
    files = files_at(arguments.source, arguments.revision)
    tokenizer = files.find("tokenizer.json")
    if tokenizer is None:
        raise CommandError(f"{files.name} has no tokenizer.json", "A fast tokenizer's save_pretrained() writes one.")
    supplied_graph = _supplied_graph(files, arguments.graph)
    given = {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    stating = stating_settings(files, given) if supplied_graph else files
    graph = _sized(supplied_graph).read_bytes() if supplied_graph else _converted_graph(files)
    return tokenizer.read_bytes(), with_modules(graph, stating, import_settings(stating, given), given)


def _supplied_graph(files: Files, name: str | None) -> Path | None:
    graph = next(filter(None, map(files.find, [name] if name else _GRAPHS)), None)
    if name and graph is None:
        raise CommandError(f"{files.name} has no file {name}")
    return graph


def _converted_graph(files: Files) -> bytes:
    config = files.document("config.json", documents.Model)
    weights = files.find("model.safetensors") if bert.is_convertible(config) else None
    if weights is None:
        raise CommandError(
            f"{files.name} has neither {' nor '.join(_GRAPHS)}, and is not a BERT or a RoBERTa in model.safetensors",
            "Name its ONNX file with --graph, or make one with: optimum-cli export onnx --model MODEL FOLDER",
        )
    return bert.bert_graph(files.document("config.json", documents.Bert), _sized(weights))


def _sized(path: Path) -> Path:
    if path.stat().st_size > limits.MAX_UNPACKED_FILE_BYTES:
        raise CommandError(f"{path.name} is larger than the limit of {limits.MAX_UNPACKED_FILE_BYTES} bytes")
    return path
