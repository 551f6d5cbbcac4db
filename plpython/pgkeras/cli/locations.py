"""Where pgkeras's own files are, and where it builds things. The bootstrap uses this, so it needs no package."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_BUNDLED = PACKAGE / "cli" / "bundled"
# This folder holds sql/, extension/, examples/, constraints/ and pyproject.toml, in a wheel or in the checkout.
SOURCE = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parent.parent


def default_prefix() -> Path:
    if chosen := os.environ.get("PGKERAS_PREFIX"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        return Path("/opt/pgkeras")  # A server never runs as root, and cannot read root's home.
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "pgkeras"


def fingerprint(*contents: object) -> str:
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:10]


@contextmanager
def readable_by_all() -> Iterator[None]:
    """Let a server's user read the files that the block creates, whatever the caller's umask."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


@contextmanager
def changing(directory: Path) -> Iterator[None]:
    """Lock the directory, so that one process at a time creates, changes or removes it."""
    with readable_by_all():
        directory.parent.mkdir(parents=True, exist_ok=True)
        # Whoever can open a lock can hold it, so only its owner may.
        lock = os.open(directory.with_name(f".{directory.name}.lock"), os.O_CREAT | os.O_WRONLY, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)


def build_once(directory: Path, build: Callable[[Path], object]) -> Path:
    """Build the directory in place, since environments cannot be moved. An interrupted build is started again."""
    complete = directory / ".complete"
    if not complete.exists():
        with changing(directory):
            if not complete.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                complete.touch()
    return directory
