"""The files that go into a server's extension directory."""

from __future__ import annotations

import re
from pathlib import Path

from pgkeras import __version__
from pgkeras.cli.locations import SOURCE

CONTROL_FILE = "pgkeras.control"
INSTALL_SCRIPT = f"pgkeras--{__version__}.sql"


def extension_files(library: Path) -> dict[str, str]:
    """Each file's text by its name. The control file is last: it makes the others visible."""
    scripts = {INSTALL_SCRIPT: "\n".join(_read(file) for file in sorted((SOURCE / "sql").glob("*.sql")))}
    scripts.update({file.name: _read(file) for file in (SOURCE / "extension").glob("pgkeras--*--*.sql")})
    line = find_library(library)
    files = {name: text.replace("@find_library@", line) for name, text in scripts.items()}
    return {**files, CONTROL_FILE: _read(SOURCE / "extension" / CONTROL_FILE)}


def find_library(library: Path) -> str:
    # Escaping all but the plainest characters keeps the path from ending a dollar quote or spelling @extschema@.
    path = re.sub(r"[^A-Za-z0-9/._-]", lambda match: f"\\U{ord(match[0]):08x}", str(library))
    return f'import sys; "{path}" in sys.path or sys.path.insert(0, "{path}")'


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")
