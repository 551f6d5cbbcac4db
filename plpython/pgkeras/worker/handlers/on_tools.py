"""The requests that stand alone."""

from __future__ import annotations

import numpy as np

from pgkeras.spec.grids import Space
from pgkeras.spec.messages import tools
from pgkeras.spec.messages.request import Bytes
from pgkeras.spec.messages.tools import ImageShape, MeasureImage
from pgkeras.worker import custom, devices, runtime
from pgkeras.worker.data.blocks import as_blocks
from pgkeras.worker.handlers.context import Context


def describe_layers(context: Context, request: tools.DescribeLayers) -> tools.Layers:
    from pgkeras.worker.model import layer_list

    return tools.Layers(layer_list.describe_layers(request.architecture))


def export_file(context: Context, request: tools.ExportFile) -> Bytes:
    runtime.require_keras()
    from pgkeras.worker.files import exporting

    return Bytes(exporting.export_file(request.payload, request.architecture, request.manifest))


def grow_weights(context: Context, request: tools.GrowWeights) -> Bytes:
    runtime.require_keras()
    from pgkeras.worker.model import growing

    return Bytes(growing.grown_weights(request))


def reorder_weights(context: Context, request: tools.ReorderWeights) -> Bytes:
    runtime.require_keras()
    from pgkeras.worker.model import building

    return Bytes(building.in_keras3_order(request.architecture, request.payload))


def import_file(context: Context, request: tools.ImportFile) -> tools.Imported:
    from pgkeras.worker.files import importing

    return importing.import_file(request.payload)


def make_blocks(context: Context, request: tools.MakeBlocks) -> Bytes:
    return Bytes(as_blocks(request.encoding, request.payload).reshape(-1).view(np.uint8).data)


def list_gpus(context: Context, request: tools.ListGpus) -> tools.Gpus:
    return tools.Gpus(devices.describe_gpus(request.source))


def check_recipe(context: Context, request: tools.CheckRecipe) -> None:
    runtime.require_keras()
    from pgkeras.worker.model import compiling

    compiling.check_recipe(request.recipe)


def keep_function(context: Context, request: tools.KeepFunction) -> None:
    custom.keep(request.table, request.name, bytes(request.payload))


def check_function(context: Context, request: tools.CheckFunction) -> None:
    custom.load(request.name, bytes(request.payload))


def pickle_top_k(context: Context, request: tools.PickleTopK) -> Bytes:
    return Bytes(custom.pickled_top_k_accuracy(request.k))


def suggest(context: Context, request: tools.Suggest) -> tools.Suggestions:
    from pgkeras.worker.train import suggestions

    space = Space(request.model_ids, request.compile_grid, request.fit_grid)
    history = [(tried.picks, tried.loss) for tried in request.tried]
    chosen = suggestions.suggest(space, history, request.wanted, request.total, request.seed)
    return tools.Suggestions([tools.Suggestion(picks, *configuration) for picks, configuration in chosen])


def measure_image(context: Context, request: MeasureImage) -> ImageShape:
    from pgkeras.worker.images import upright_shape

    return ImageShape(upright_shape(bytes(request.payload), request.column))
