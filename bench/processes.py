"""Finding a server's pgkeras processes, as far as they are on this host."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path


def dedicated_workers(backend: int) -> list[int]:
    return [pid for pid, name in _of_every_process("comm").items() if name == b"pgkeras %d\n" % backend]


def daemons(backend: int, role: str) -> list[int]:
    """Return the shared workers ("shared") or the fork servers ("forks") of this backend's server."""
    wanted = [role.encode(), Path(f"/proc/{backend}/stat").read_bytes().rpartition(b")")[2].split()[1]]
    forked = {pid for pid, name in _of_every_process("comm").items() if name.startswith(b"pgkeras ")}
    commands = _of_every_process("cmdline")
    return [pid for pid, command in commands.items() if command.split(b"\0")[3:5] == wanted and pid not in forked]


def _of_every_process(name: str) -> dict[int, bytes]:
    contents = {}
    for file in Path("/proc").glob(f"[0-9]*/{name}"):
        with suppress(OSError):
            contents[int(file.parent.name)] = file.read_bytes()
    return contents
