"""The files that go into a server's extension directory."""

from __future__ import annotations

import re
from pathlib import Path

from pgkeras import __version__
from pgkeras.cli.locations import SOURCE

CONTROL_FILE = "pgkeras.control"
INSTALL_SCRIPT = f"pgkeras--{__version__}.sql"
EARLIER_RELEASES = ("0.1.0", "0.2.0")


def extension_files(library: Path) -> dict[str, str]:
    """Return each file's text by its name. The control file is last, because it makes the others visible."""
    declarations = "\n".join(_read(file) for file in sorted((SOURCE / "sql").glob("*.sql")))
    declarations = declarations.replace("@raise_failure@", _raise_failure())
    declarations = declarations.replace("@find_library@", find_library(library))
    declarations = declarations.replace("@version@", __version__)
    files = {INSTALL_SCRIPT: declarations}
    for release in EARLIER_RELEASES:
        files[f"pgkeras--{release}--{__version__}.sql"] = _upgrade_script(declarations)
    files[CONTROL_FILE] = _read(SOURCE / "extension" / CONTROL_FILE)
    return files


def find_library(library: Path) -> str:
    # Escaping all but the plainest characters keeps the path from ending a dollar quote or spelling @extschema@.
    path = re.sub(r"[^A-Za-z0-9/._-]", lambda match: f"\\U{ord(match[0]):08x}", str(library))
    return f'import sys; "{path}" in sys.path or sys.path.insert(0, "{path}")'


def _upgrade_script(declarations: str) -> str:
    """Return a script that declares everything again.

    A public function is replaced in place, so its dependants stay.
    """
    return "\n".join(
        [
            _read(SOURCE / "extension" / "before_upgrade.sql"),
            re.sub("CREATE FUNCTION (?!@extschema@._pgkeras_)", "CREATE OR REPLACE FUNCTION ", declarations),
            _read(SOURCE / "extension" / "after_upgrade.sql"),
        ]
    )


def _raise_failure() -> str:
    """Return the PL/pgSQL that raises a failure.

    It is one line, so that an error's CONTEXT has the line numbers of sql/.
    """
    lines = _read(SOURCE / "extension" / "raise_failure.sql").splitlines()
    return " ".join(line.strip() for line in lines if not line.startswith("--"))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")
