"""Making a model's profile, and using it."""

from __future__ import annotations

from pgkeras.spec.messages.profiling import BeginBinning, BeginProfiling, ExplainRow, PredictNoise
from pgkeras.spec.messages.serving import Applied
from pgkeras.spec.profile import Noise
from pgkeras.worker.handlers.context import Context
from pgkeras.worker.profile.histograms import BinningPass


def begin_profiling(context: Context, request: BeginProfiling) -> None:
    job = context.job
    from pgkeras.worker.profile.profiling import ProfilingPass

    definition = job.definitions[request.key]
    context.current_pass = ProfilingPass(job.select(definition).scorer, definition.recipe, request)


def begin_binning(context: Context, request: BeginBinning) -> None:
    context.current_pass = BinningPass(request.encoding, request.columns)


def explain_row(context: Context, request: ExplainRow) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return Applied(found=False)
    return Applied(
        found=True, payload=model.explain_row(request.payload, request.references, request.weights, request.label)
    )


def predict_noise(context: Context, request: PredictNoise) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return Applied(found=False)
    noise = Noise(request.positions, request.thresholds, request.rises)
    return Applied(found=True, payload=model.predict_noise(request.payload, noise, request.features))
