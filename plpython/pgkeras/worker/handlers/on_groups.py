"""Measuring, gathering and training the groups of group_by."""

from __future__ import annotations

from pgkeras.spec.messages.groups import BeginGathering, BeginMeasuringGroups, TrainedGroups, TrainGroups
from pgkeras.worker.data.groups import GatheringPass, GroupMeasuringPass
from pgkeras.worker.handlers.context import Context


def begin_measuring_groups(context: Context, request: BeginMeasuringGroups) -> None:
    context.current_pass = GroupMeasuringPass(request.encoding)


def begin_gathering(context: Context, request: BeginGathering) -> None:
    context.gathered[request.split] = {}
    context.current_pass = GatheringPass(request.encoding, context.gathered[request.split])


def train_groups(context: Context, request: TrainGroups) -> TrainedGroups:
    job, gathered, context.gathered = context.job, context.gathered, {}
    from pgkeras.worker.train import groups

    return groups.train_groups(job, request, gathered)
