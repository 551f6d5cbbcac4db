"""Keeping a Greenplum segment's reader process from taking a table's name for that of another.

A query with a motion runs partly in such processes. They hear of changes to the catalogue only at a commit. After a
rename, a drop or a rollback within the connection, a query of ours would read the table that had the name before.
"""

from __future__ import annotations

import functools

from pgkeras.db import internals


def forget_stale_names() -> None:
    if internals.in_greenplum() and not _reader().is_writer:
        _reader().refresh()


class _Reader:
    def __init__(self) -> None:
        import ctypes

        self.is_writer = ctypes.c_bool.from_address(internals.address_of("Gp_is_writer")).value
        self._command = ctypes.c_int.from_address(internals.address_of("gp_command_count"))
        self._reset = ctypes.PYFUNCTYPE(None)(internals.address_of("ResetCatalogCaches"))
        self._refreshed_for: int | None = None

    def refresh(self) -> None:
        """Clear the catalogue cache once for each of the coordinator's commands."""
        if self._command.value != self._refreshed_for:
            self._refreshed_for = self._command.value
            self._reset()


@functools.cache
def _reader() -> _Reader:
    return _Reader()
