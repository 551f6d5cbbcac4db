"""Loading stored models, and applying them."""

from __future__ import annotations

from pgkeras.spec.messages.serving import (
    Applied,
    BeginEvaluation,
    BeginLoading,
    FinishLoading,
    LoadWeights,
    PredictBuffer,
    PredictRow,
)
from pgkeras.worker.handlers.context import Context
from pgkeras.worker.model.served import ServedModel

_NOT_FOUND = Applied(found=False)


def begin_loading(context: Context, request: BeginLoading) -> None:
    context.served.make_room()
    context.served.loading = ServedModel(request.architecture, request.encoding, request.recipe, request.with_keras)


def load_weights(context: Context, request: LoadWeights) -> None:
    assert context.served.loading is not None
    context.served.loading.add_weights(request.payload)


def finish_loading(context: Context, request: FinishLoading) -> None:
    context.served.finish_loading(request.model)


def predict_row(context: Context, request: PredictRow) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    return Applied(found=True, payload=model.predict_row(request.payload, request.form))


def predict_buffer(context: Context, request: PredictBuffer) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    return Applied(found=True, payload=model.predict_buffer(request.payload, request.form))


def begin_evaluation(context: Context, request: BeginEvaluation) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    if request.shuffles:
        context.current_pass = model.importance_pass(request.shuffles)
    else:
        context.current_pass = model.scoring_pass(request.layout)
    return Applied(found=True)
