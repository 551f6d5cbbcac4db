"""Installing pgkeras into a server's software, and removing it again."""

from __future__ import annotations

import compileall
import json
import os
import re
import shutil
from pathlib import Path

from pgkeras.cli.locations import PACKAGE, changing, default_prefix, fingerprint
from pgkeras.cli.process import CommandError, run
from pgkeras.cli.scripts import extension_files
from pgkeras.cli.target import Target
from pgkeras.settings import SETTINGS_FILE

SETTINGS = Path(SETTINGS_FILE).name
# This file lies beside the control file, so that the next install or uninstall finds the same library.
LIBRARY_RECORD = "pgkeras.library"


def installed_library(target: Target) -> Path | None:
    record = target.extension_directory / LIBRARY_RECORD
    return Path(record.read_text().rstrip("\n")) if record.exists() else None


def choose_library(target: Target, prefix: Path | None) -> Path:
    """Choose the library's folder.

    The library's path is written into every database's functions, so it stays where it first went.
    """
    installed = installed_library(target)
    if installed is None:
        name = f"{target.product.lower()}{target.major}-{fingerprint(str(target.extension_directory))}"
        return (prefix or default_prefix()) / "libraries" / name
    if prefix and prefix != prefix_of(installed):
        raise CommandError(
            f"pgkeras is already installed for this server, under {prefix_of(installed)}",
            "To move it, drop the extension in each database and run pgkeras uninstall first.",
        )
    return installed


def prefix_of(library: Path) -> Path:
    return library.parent.parent


def require_writable(target: Target) -> None:
    if not os.access(target.extension_directory, os.W_OK):
        raise CommandError(f"cannot write to {target.extension_directory}", "Run this as its owner, or with sudo.")


def install(target: Target, library: Path, worker_python: Path) -> None:
    """Install the files that differ, without ever leaving a running server with half a file."""
    with changing(library):
        settings = {**_read_settings(library), "worker_python": str(worker_python)}
        _copy_package(library, worker_python)
        _write(library / SETTINGS, json.dumps(settings, indent=2) + "\n")
        files = {LIBRARY_RECORD: f"{library}\n", **extension_files(library)}
        for name, text in files.items():
            _write(target.extension_directory / name, text)
        for file in _installed_files(target):
            if file.name not in files:
                file.unlink()


def uninstall(target: Target, library: Path) -> Path:
    """Remove the extension's files and the library. Return the worker's Python, which others may share."""
    with changing(library):
        worker_python = Path(_read_settings(library).get("worker_python", ""))
        if library.exists():
            shutil.rmtree(library)
        for file in _installed_files(target):
            file.unlink()
    return worker_python


def remove_unused_worker(prefix: Path, worker_python: Path) -> None:
    """Remove an environment that pgkeras built, unless another server's library still names it."""
    environment = worker_python.parent.parent
    in_use = {_read_settings(file.parent).get("worker_python") for file in prefix.glob(f"libraries/*/{SETTINGS}")}
    if environment in prefix.glob("environments/worker-*") and str(worker_python) not in in_use:
        with changing(environment):
            shutil.rmtree(environment)


def _installed_files(target: Target) -> list[Path]:
    return [*target.extension_directory.glob("pgkeras--*.sql"), *target.extension_directory.glob("pgkeras.*")]


def _read_settings(library: Path) -> dict:
    file = library / SETTINGS
    try:
        return {**json.loads(file.read_bytes())} if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise CommandError(f"{file} is not a JSON object: {error}", "Correct the file, or delete it.") from None


def _copy_package(library: Path, worker_python: Path) -> None:
    sources = {
        file.relative_to(PACKAGE): file.read_bytes()
        for file in sorted(PACKAGE.rglob("*"))
        if file.is_file() and not {"cli", "__pycache__"} & set(file.relative_to(PACKAGE).parts)
    }
    package, staging, retired = (library / name for name in ("pgkeras", ".staging", ".retired"))
    stamp = f".{fingerprint(sources, str(worker_python))}"
    if (package / stamp).exists():
        return
    for leftover in staging, retired:
        shutil.rmtree(leftover, ignore_errors=True)
    for name, content in {**sources, Path(stamp): b""}.items():
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).write_bytes(content)
    # The server's user cannot write bytecode here. PL/Python is most often the system's Python, which runs this.
    run(worker_python, "-I", "-m", "compileall", "-q", "-d", package, staging)
    compileall.compile_dir(str(staging), ddir=str(package), rx=re.compile(re.escape(f"{staging}/worker/")), quiet=1)
    if package.exists():
        package.rename(retired)
    staging.rename(package)
    shutil.rmtree(retired, ignore_errors=True)


def _write(file: Path, text: str) -> None:
    if not file.exists() or file.read_bytes() != text.encode():
        partial = file.with_name(f".{file.name}.partial")
        partial.write_bytes(text.encode())
        partial.replace(file)
