"""`python3 -m pgkeras.cli.bootstrap MODULE ARGUMENT...` runs a module of a checkout with the package's dependencies.

This is the Makefile's way in, so it needs nothing but Python: not even pip or venv.
"""

from __future__ import annotations

import importlib.util
import sys
import tempfile
from pathlib import Path

from pgkeras.cli.locations import PACKAGE, SOURCE, build_once, default_prefix, fingerprint
from pgkeras.cli.process import CommandError, become, reporting_failures, run, say
from pgkeras.cli.system import require_glibc

PROJECT = SOURCE / "pyproject.toml"
CONSTRAINTS = SOURCE / "constraints" / "command.txt"


def find_pip(scratch: Path) -> list[str | Path]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if importlib.util.find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", scratch / "venv")
        return [scratch / "venv" / "bin" / "python", "-m", "pip"]
    try:
        # Debian and Ubuntu package venv and pip apart from Python. Unpacking a package takes no privileges.
        run("apt-get", "download", "python3-pip-whl", cwd=scratch)
        run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch)
    except (CommandError, FileNotFoundError):
        raise CommandError(
            f"{sys.executable} has neither pip nor venv", "Install your system's python3-pip package."
        ) from None
    return [sys.executable, next(scratch.rglob("pip-*.whl")) / "pip"]


def build(environment: Path) -> None:
    require_glibc()
    say("Installing the pgkeras command's dependencies")
    with tempfile.TemporaryDirectory(dir=environment.parent) as name:
        scratch = Path(name)
        pip = [*find_pip(scratch), "--disable-pip-version-check"]
        run(*pip, "install", "--target", scratch / "uv", "--constraint", CONSTRAINTS, "uv")
        uv = (scratch / "uv" / "bin" / "uv", f"--cache-dir={default_prefix() / 'cache' / 'uv'}")
        run(*uv, "venv", "--python", sys.executable, environment)
        run(*uv, "pip", "install", "--python", environment, "-r", PROJECT, "-c", CONSTRAINTS, "--compile-bytecode")


def main() -> None:
    # The rest of pyproject.toml does not shape this environment, and Python 3.9 cannot parse TOML.
    project_table = PROJECT.read_text().partition("[dependency-groups]")[0]
    key = fingerprint(Path(sys.executable).resolve(), sys.version, project_table, CONSTRAINTS.read_text())
    environment = build_once(default_prefix() / "environments" / f"command-{key}", build)
    become(environment / "bin" / "python", "-m", *sys.argv[1:], variables={"PYTHONPATH": str(PACKAGE.parent)})


if __name__ == "__main__":
    with reporting_failures():
        main()
