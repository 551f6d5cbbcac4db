"""`pgkeras load-images`"""

from __future__ import annotations

import csv
import io
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from psycopg2.sql import SQL, Identifier
from tqdm import tqdm

from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.process import CommandError, say
from pgkeras.db.names import split_name
from pgkeras.spec.images import FORMATS_IN_WORDS, SIGNATURE_BYTES, SIGNATURES, SUFFIXES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="the table to create, as SQL names it")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="a folder with a subfolder for each label")
    add_connection_options(parser)


def run(arguments: Namespace) -> None:
    folder, name = arguments.folder, split_name(arguments.table)
    if name is None:
        raise CommandError(f"{arguments.table} is not a table's name", "Write it as SQL does, with any double quotes.")
    files = [path.relative_to(folder) for path in _files(folder)]
    images = []
    for path in files:
        if path.suffix[1:].lower() in SUFFIXES:
            if _begins_as_an_image(folder / path):
                images.append(path)
            else:
                say(f"Skipped {str(path)!a}, which is not an image.")
    if not images:
        raise CommandError(f"{folder} has no {FORMATS_IN_WORDS} file")
    for path in images:
        if (shown := str(path).encode(errors="replace").decode()) != str(path):
            raise CommandError(f"the name of {folder / shown} is not in UTF-8", "Rename it.")
    table = Identifier(*filter(None, name))
    lines = (_line(folder, path) for path in tqdm(images, unit=" images", disable=None, leave=False))
    rows: Any = SimpleNamespace(read=lambda _: next(lines, ""), readline=lambda _: next(lines, ""))
    with connect(arguments) as connection, connection, connection.cursor() as cursor:
        cursor.execute(SQL("CREATE TABLE {} (path text PRIMARY KEY, label text, image bytea NOT NULL)").format(table))
        # Image files are already compressed.
        cursor.execute(SQL("ALTER TABLE {} ALTER image SET STORAGE EXTERNAL").format(table))
        cursor.copy_expert(SQL("COPY {} FROM STDIN CSV").format(table), rows)
        cursor.execute(SQL("ANALYZE {}").format(table))
    labels = {_label(path) for path in images} - {None}
    others = f" Other files, which were skipped: {len(files) - len(images):,}." if len(files) > len(images) else ""
    say(f"Images in {arguments.table}: {len(images):,}. Labels: {len(labels):,}.{others}")


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """List the files that are not hidden. A link to a folder is followed, unless that is listed anyway."""
    above = (*above, folder.resolve())
    for path in sorted(each for each in folder.iterdir() if not each.name.startswith(".")):
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            links_within = path.is_symlink() and path.resolve().is_relative_to(above[0])
            yield from () if links_within else _files(path, above)


def _begins_as_an_image(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match("|".join(SIGNATURES.values()), file.read(SIGNATURE_BYTES).hex()) is not None


def _label(path: Path) -> str | None:
    return path.parts[0] if len(path.parts) > 1 else None


def _line(folder: Path, path: Path) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerow([path.as_posix(), _label(path), ""])
    return text.getvalue()[:-2].encode() + b"\\x%b\n" % (folder / path).read_bytes().hex().encode()
