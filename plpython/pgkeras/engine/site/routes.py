"""The table of the requests that a site takes from SQL.

Any role can send any of them, with any contents, so only those that are safe for any role are here.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pgkeras.db.session import Session
from pgkeras.engine.site import custom, facts, lifecycle
from pgkeras.engine.site.worker import Worker
from pgkeras.spec.messages import grouping, groups, passes, profiling, site, tools, training
from pgkeras.spec.messages.request import Request, Route, Router


@dataclass
class Recipient:
    """The site and the worker that one request is delivered to."""

    session: Session
    job: str
    site: int
    rank: int
    relayed: bool = False
    """This says whether the request went on to the worker, whose reply is then the one that counts."""

    @property
    def worker(self) -> Worker:
        return lifecycle.held_worker(self.rank, self.job)


def _survey(recipient: Recipient, request: site.Survey) -> site.HostFacts:
    return facts.survey()


def _examine(recipient: Recipient, request: site.Examine) -> site.HostReport:
    return facts.examine(recipient.session)


def _hold(recipient: Recipient, request: site.Hold) -> None:
    lifecycle.hold(recipient.session, recipient.rank, recipient.job, request.import_keras)


def _prepare(recipient: Recipient, request: site.Prepare) -> None:
    worker = lifecycle.configure_held(recipient.session, recipient.rank, recipient.job, request.runtime)
    custom.hand_over(recipient.session, worker, request.definition.recipe)
    worker.post(recipient.session, training.CompileAhead(request.definition))


def _release(recipient: Recipient, request: site.Release) -> None:
    lifecycle.release(recipient.session, recipient.job, request.ending, request.every_worker)


def _define(recipient: Recipient, request: training.Define | groups.TrainGroups) -> None:
    custom.hand_over(recipient.session, recipient.worker, request.definition.recipe)
    _relay(recipient, request)


def _relay_for_local_shard(recipient: Recipient, request: passes.TrainKept | passes.ScoreKept) -> None:
    request.rows.shard += recipient.site
    _relay(recipient, request)


def _relay(recipient: Recipient, request: Request[Any]) -> None:
    recipient.worker.post(recipient.session, request)
    recipient.relayed = True


ROUTER: Router[Recipient] = Router(
    "a site",
    [
        site.Survey.handled_by(_survey),
        site.Examine.handled_by(_examine),
        site.Hold.handled_by(_hold),
        site.Prepare.handled_by(_prepare),
        site.Release.handled_by(_release),
        training.Define.handled_by(_define),
        Route(training.UseEncoding, _relay),
        Route(training.Initialise, _relay),
        Route(training.PutPart, _relay),
        Route(training.GetPart, _relay),
        Route(grouping.BeginGrouping, _relay),
        Route(groups.BeginMeasuringGroups, _relay),
        Route(groups.BeginGathering, _relay),
        Route(groups.TrainGroups, _define),
        Route(passes.BeginMeasuring, _relay),
        Route(passes.BeginTraining, _relay),
        Route(passes.BeginScoring, _relay),
        Route(profiling.BeginProfiling, _relay),
        Route(passes.TrainKept, _relay_for_local_shard),
        Route(passes.ScoreKept, _relay_for_local_shard),
        Route(tools.ListGpus, _relay),
    ],
)
