"""Runs the `pgkeras` command as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CONVERTER = os.environ.get("PGKERAS_CONVERTER_PYTHON")


def pgkeras(*arguments, status=0, source=CHECKOUT, variables=None, python=sys.executable, **options):
    """The finished process, which must end with this status and without a traceback."""
    done = subprocess.run(
        [python, "-m", "pgkeras.cli", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(source / "plpython"), **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def copy_of_checkout(directory):
    """A copy that a test may change. It has private servers of its own."""
    for name in "constraints", "examples", "extension", "plpython", "sql":
        shutil.copytree(CHECKOUT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(CHECKOUT / "pyproject.toml", directory)
    return directory
