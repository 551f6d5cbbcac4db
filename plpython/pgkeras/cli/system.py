"""What the host's system must offer. The bootstrap uses this, so it needs no package."""

from __future__ import annotations

import platform

from pgkeras.cli.process import CommandError

_LEAST_GLIBC = (2, 28)
"""The wheels in constraints/ are built for it."""


def require_glibc(found: tuple[str, str] | None = None) -> None:
    """Refuse an old glibc before any download, since an installer that finds no wheel fails obscurely."""
    library, version = found or platform.libc_ver()
    if library == "glibc" and tuple(map(int, version.split(".")[:2])) < _LEAST_GLIBC:
        raise CommandError(
            f"this host has glibc {version}, and the wheels of TensorFlow and its companions need 2.28 or later",
            "CentOS 7 and Ubuntu 18.04 are too old. Use Red Hat or Rocky Linux 8, Debian 10, Ubuntu 20.04, or later.",
        )
