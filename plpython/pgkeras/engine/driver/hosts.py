"""Asking the sites about their hosts, where one may lack pgkeras or have another version of it."""

from __future__ import annotations

import re

import pgkeras
from pgkeras import errors
from pgkeras.db import carrier
from pgkeras.db.carrier import Carrier
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.request import Reply, Request
from pgkeras.spec.messages.site import Address, Delivery, Examine, Exchange, HostFacts, HostReport, Replies, Survey

# The library of an earlier release can be imported, but it does not take the arguments of this release's SQL.
_CANNOT_IMPORT = re.compile(r"(?:ModuleNotFound|Import|Permission|Type)Error: (.*?)(?: \(|$)")
_NO_LIBRARY = f"the library of pgkeras {pgkeras.__version__} is missing or unreadable"
_INSTALL = f'Run "pgkeras install" of version {pgkeras.__version__} there, with the same prefix, and reconnect.'


def survey(session: Session, messenger: Carrier) -> list[HostFacts]:
    """Describe each site's host, in site order. Refuse a cluster whose hosts cannot all run this version."""
    try:
        facts = _ask(messenger, Survey())
    except PgKerasError as error:
        if not _CANNOT_IMPORT.match(error.message):
            raise
        lacking = [host for host, found in _ask_one_by_one(session, Survey()) if isinstance(found, str)]
        raise _unready(f"{_NO_LIBRARY} on {_listed(lacking)}", error.message) from None
    if others := [each for each in facts if each.pgkeras != pgkeras.__version__]:
        hosts = _listed([each.host for each in others if each.pgkeras == others[0].pgkeras])
        raise _unready(
            f"pgkeras is version {others[0].pgkeras} on {hosts}, but {pgkeras.__version__} on the coordinator"
        )
    return facts


def examine(session: Session) -> list[HostReport]:
    """Report on each site's installation, in site order. A missing library is reported, and raises no error."""
    with engine_settings(session):
        try:
            return _ask(carrier.messenger(session), Examine())
        except PgKerasError as error:
            if not _CANNOT_IMPORT.match(error.message):
                raise
        return [
            HostReport(host, problem=f"{_NO_LIBRARY}: {found}", fix=_INSTALL) if isinstance(found, str) else found
            for host, found in _ask_one_by_one(session, Examine())
        ]


def _ask_one_by_one(session: Session, request: Request[Reply]) -> list[tuple[str, Reply | str]]:
    """Return each site's host, with its reply or its import error.

    One statement to all would end at the first failure.
    """
    server = dialect(session)
    answers: list[tuple[str, Reply | str]] = []
    for segment in server.segments(session):
        messenger = carrier.messenger(session, f"(SELECT site FROM {server.sites} WHERE site = {segment['site']}) one")
        try:
            answers.append((segment["host"], _ask(messenger, request)[0]))
        except PgKerasError as error:
            if not (cause := _CANNOT_IMPORT.match(error.message)):
                raise
            answers.append((segment["host"], cause[1]))
    return answers


def _ask(messenger: Carrier, request: Request[Reply]) -> list[Reply]:
    delivery = Delivery([Address(site=None, rank=0)], request.to_frame().header)
    rows = sorted(messenger.run(codec.to_text(Exchange("", [delivery])), None), key=lambda row: row["site"])
    return [
        codec.from_frame(request.reply_type, codec.from_text(Replies, row["value"]).replies[0].header) for row in rows
    ]


def _listed(hosts: list[str]) -> str:
    distinct = list(dict.fromkeys(hosts))
    return f"host{'s' if len(distinct) > 1 else ''} {', '.join(distinct)}"


def _unready(message: str, detail: str | None = None) -> PgKerasError:
    return PgKerasError(errors.PREREQUISITE_STATE, message, detail, f'{_INSTALL} "pgkeras doctor" checks every host.')
