"""Messages, failures and child processes. The bootstrap uses this, so it needs no package."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn


class CommandError(Exception):
    """An error that ends the command with its message and no traceback."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(f"{message}\nhint: {hint}" if hint else message)


@contextmanager
def reporting_failures(*also: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (CommandError, OSError, *also)
    try:
        yield
    except expected as error:
        sys.exit(f"pgkeras: {str(error).strip()}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def say(message: str) -> None:
    """Print progress to standard error, which leaves standard output to results."""
    print(message, file=sys.stderr)


def run(*command: str | Path, **options: Any) -> str:
    """Return the standard output of a program that must succeed."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
    )
    if done.returncode:
        raise CommandError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def become(*command: str | Path, variables: Mapping[str, str]) -> NoReturn:
    """Replace this process, so that signals and the exit status are the program's own."""
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(command[0], command, {**os.environ, **variables})
