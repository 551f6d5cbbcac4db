"""Moving a file between the client and the server in pieces, with a progress bar."""

from __future__ import annotations

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from psycopg2.sql import SQL, Composable, Literal
from tqdm import tqdm

from pgkeras.cli.extension import Extension
from pgkeras.cli.process import CommandError

_PIECE_BYTES = 1024**2


def download(extension: Extension, expression: Composable, file: BinaryIO) -> None:
    """Write the value of a bytea expression. COPY streams it, where a result would hold it all, as hex."""
    statement = SQL("""COPY (
        SELECT length(content), encode(substring(content FROM start FOR {piece}), 'hex')
        FROM (SELECT {expression} AS content OFFSET 0) file, generate_series(1, length(content), {piece}) start
    ) TO STDOUT""").format(expression=expression, piece=Literal(_PIECE_BYTES))
    with _bar("download") as bar, extension.connection.cursor() as cursor:

        def write_row(row: bytes) -> None:
            size, piece = row.decode().split()
            bar.total = int(size)
            bar.update(file.write(bytes.fromhex(piece)))

        rows: Any = SimpleNamespace(write=write_row)
        cursor.copy_expert(statement, rows)


@contextmanager
def uploaded(extension: Extension, file: BinaryIO, size: int) -> Iterator[Composable]:
    """Upload a file, and yield SQL for its content.

    The block is one transaction, so a pooler keeps it on one server.
    """
    with extension.connection:
        _upload(extension, file, size)
        yield SQL("(SELECT coalesce(string_agg(piece, '' ORDER BY n), '') FROM pg_temp.pgkeras_upload)")


def _upload(extension: Extension, file: BinaryIO, size: int) -> None:
    with _bar("upload") as bar, extension.connection.cursor() as cursor:
        bar.total = size

        def read_row(_: int) -> str:
            piece = file.read(_PIECE_BYTES)
            bar.update(len(piece))
            return f"{next(numbers)}\t\\\\x{piece.hex()}\n" if piece else ""

        numbers = itertools.count()
        rows: Any = SimpleNamespace(read=read_row, readline=read_row)
        cursor.execute("CREATE TEMP TABLE pgkeras_upload (n integer, piece bytea) ON COMMIT DROP")
        cursor.execute("ALTER TABLE pg_temp.pgkeras_upload ALTER piece SET STORAGE EXTERNAL")
        cursor.copy_expert("COPY pg_temp.pgkeras_upload FROM STDIN", rows)


@contextmanager
def new_file(path: Path, replace: bool) -> Iterator[BinaryIO]:
    """Yield a file that takes its name only once it is complete. Until then, no other user can read it."""
    _require_free(path, replace)
    if not path.parent.is_dir():
        raise CommandError(f"there is no directory {path.parent}")
    with tempfile.TemporaryDirectory(prefix=".pgkeras-", dir=path.parent) as directory:
        partial = Path(directory, "partial")
        with partial.open("xb") as file:
            yield file
        try:
            path.touch(exist_ok=False)  # This claims the name, or fails if a file has appeared meanwhile.
        except FileExistsError:
            _require_free(path, replace)
            _copy_access(path, partial)
        partial.replace(path)


def _require_free(path: Path, replace: bool) -> None:
    if os.path.lexists(path) and not (replace and path.is_file()):
        raise CommandError(f"{path} already exists", "Choose another name, or pass --replace to overwrite a file.")


def _copy_access(old: Path, new: Path) -> None:
    """Let nobody read the new file who could not read the old one."""
    status = old.stat()
    shutil.copystat(old, new)  # Unlike copymode, it also copies an access control list.
    os.utime(new)
    try:
        os.chown(new, -1, status.st_gid)
    except OSError:  # The old group's rights must not go to another group.
        new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
    with suppress(OSError):  # Only root can give a file away.
        os.chown(new, status.st_uid, -1)


def _bar(action: str) -> tqdm[Any]:
    """Return a progress bar, which is shown only on a terminal."""
    return tqdm(desc=action, unit="B", unit_scale=True, disable=None, leave=False)
