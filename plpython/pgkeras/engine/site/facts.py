"""What a site can tell of its host and its installation."""

from __future__ import annotations

import platform
import socket
from dataclasses import replace

import pgkeras
from pgkeras import errors
from pgkeras.cores import usable_cores
from pgkeras.db.session import Session
from pgkeras.engine.site.worker import Worker
from pgkeras.errors import PgKerasError
from pgkeras.settings import read_settings
from pgkeras.spec.messages.lifecycle import ReportVersions, Versions
from pgkeras.spec.messages.site import HostFacts, HostReport


def survey() -> HostFacts:
    return HostFacts(socket.gethostname(), usable_cores(), pgkeras.__version__)


def examine(session: Session) -> HostReport:
    """Report on the installation. A broken worker goes into the report, and raises no error."""
    host = survey()
    server = session.value("SELECT split_part(version(), ' on ', 1)")
    report = HostReport(host.host, host.cores, host.pgkeras, platform.python_version(), server)
    try:
        report.worker_path = read_settings().worker_python
        report.versions = _worker_versions(session)
    except PgKerasError as error:
        if error.sqlstate == errors.QUERY_CANCELED:
            raise
        report.problem = error.one_line
        has_specific_hint = error.hint and "doctor" not in error.hint
        report.fix = error.hint if has_specific_hint else 'Run "pgkeras install" on that host.'
    return report


def _worker_versions(session: Session) -> Versions:
    # The files may have changed under the usual fork server. Other settings get a new one, which soon ends.
    worker = Worker(session, replace(read_settings(), idle_seconds=1), import_keras=True)
    try:
        return worker.ask(session, ReportVersions())
    finally:
        worker.kill()
