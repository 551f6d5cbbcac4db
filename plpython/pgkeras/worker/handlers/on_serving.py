"""Loading stored models, and applying them."""

from __future__ import annotations

import hashlib
import json

import orjson

from pgkeras.networks import families
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import (
    Applied,
    BeginEvaluation,
    BeginLoading,
    FinishLoading,
    LoadWeights,
    PredictBuffer,
    PredictRow,
    Shared,
    ShareModel,
)
from pgkeras.spec.network import architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.worker import task_of
from pgkeras.worker.handlers.context import Context
from pgkeras.worker.runtime import KerasForbiddenError

_NOT_FOUND = Applied(found=False)


def begin_loading(context: Context, request: BeginLoading) -> None:
    context.served.make_room()
    network = families.read(request.architecture)
    model = task_of(request.encoding).served(network, request.encoding, request.recipe, request.with_keras)
    model.add_weights(request.payload)
    context.served.loading = model


def load_weights(context: Context, request: LoadWeights) -> None:
    model = context.served.take_loading()
    model.add_weights(request.payload)
    context.served.loading = model


def finish_loading(context: Context, request: FinishLoading) -> None:
    context.served.add(request.model, context.served.take_loading())


def share_model(context: Context, request: ShareModel) -> Shared:
    """Load a model, unless an equal one is loaded.

    Only a backend that has all of a model's contents can learn its name.
    """
    digest = hashlib.sha256(orjson.dumps([request.architecture, request.encoding, request.recipe]))
    digest.update(request.payload)
    name = digest.hexdigest()
    if context.served.find(name) is None:
        context.served.make_room()
        network = families.read(architecture.parse(request.architecture))
        encoding = serialiser.load(Encoding, json.loads(request.encoding))
        recipe = serialiser.load(Recipe, json.loads(request.recipe))
        try:
            model = task_of(encoding).served(network, encoding, recipe, with_keras=False)
        except KerasForbiddenError:
            return Shared(None)
        model.add_weights(request.payload)
        context.served.add(name, model)
    return Shared(name)


def predict_row(context: Context, request: PredictRow) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    return Applied(found=True, payload=model.predict_row(request.payload, request.form))


def predict_buffer(context: Context, request: PredictBuffer) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    return model.predict_buffer(request.payload, request.form)


def begin_evaluation(context: Context, request: BeginEvaluation) -> Applied:
    model = context.served.find(request.model)
    if model is None:
        return _NOT_FOUND
    if request.shuffles:
        context.current_pass = model.importance_pass(request.shuffles)
    else:
        context.current_pass = model.scoring_pass(request.layout)
    return Applied(found=True)
