"""The table from each request that a worker takes to its handler, and what becomes of a handler's failure."""

from __future__ import annotations

import socket

from pgkeras import errors
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame
from pgkeras.spec.messages import lifecycle, passes, serving, tools, training
from pgkeras.spec.messages.request import Router
from pgkeras.worker.complaints import complaint
from pgkeras.worker.handlers import on_lifecycle, on_passes, on_serving, on_tools, on_training
from pgkeras.worker.handlers.context import Context

ROUTER: Router[Context] = Router(
    "a worker",
    [
        lifecycle.Configure.handled_by(on_lifecycle.configure),
        lifecycle.OpenJob.handled_by(on_lifecycle.open_job),
        lifecycle.CloseJob.handled_by(on_lifecycle.close_job),
        lifecycle.ReportVersions.handled_by(on_lifecycle.report_versions),
        training.CompileAhead.handled_by(on_training.compile_ahead),
        training.Define.handled_by(on_training.define),
        training.UseEncoding.handled_by(on_training.use_encoding),
        training.Initialise.handled_by(on_training.initialise),
        training.PutPart.handled_by(on_training.put_part),
        training.GetPart.handled_by(on_training.get_part),
        training.AddToMean.handled_by(on_training.add_to_mean),
        training.TakeMean.handled_by(on_training.take_mean),
        passes.BeginMeasuring.handled_by(on_passes.begin_measuring),
        passes.BeginTraining.handled_by(on_passes.begin_training),
        passes.BeginScoring.handled_by(on_passes.begin_scoring),
        passes.Feed.handled_by(on_passes.feed),
        passes.Finish.handled_by(on_passes.finish),
        passes.Summarise.handled_by(on_passes.summarise),
        serving.BeginLoading.handled_by(on_serving.begin_loading),
        serving.LoadWeights.handled_by(on_serving.load_weights),
        serving.FinishLoading.handled_by(on_serving.finish_loading),
        serving.PredictRow.handled_by(on_serving.predict_row),
        serving.PredictBuffer.handled_by(on_serving.predict_buffer),
        serving.BeginEvaluation.handled_by(on_serving.begin_evaluation),
        tools.DescribeLayers.handled_by(on_tools.describe_layers),
        tools.ExportFile.handled_by(on_tools.export_file),
        tools.ImportFile.handled_by(on_tools.import_file),
        tools.MakeBlocks.handled_by(on_tools.make_blocks),
        tools.ListGpus.handled_by(on_tools.list_gpus),
        tools.CheckRecipe.handled_by(on_tools.check_recipe),
        tools.KeepFunction.handled_by(on_tools.keep_function),
        tools.CheckFunction.handled_by(on_tools.check_function),
        tools.PickleTopK.handled_by(on_tools.pickle_top_k),
        tools.Suggest.handled_by(on_tools.suggest),
    ],
)


def answer(context: Context, frame: Frame) -> Frame:
    try:
        return ROUTER.handle(context, ROUTER.read(frame.header, frame.payload))
    except Exception as error:
        return Frame({"error": _as_failure(error).fields()})


def _comes_of_no_memory(error: BaseException | None) -> bool:
    """Looks behind the errors that blame a layer or an argument for whatever Keras raised."""
    return error is not None and (
        isinstance(error, MemoryError)
        or type(error).__name__ == "ResourceExhaustedError"
        or _comes_of_no_memory(error.__context__)
    )


def _as_failure(error: Exception) -> PgKerasError:
    if _comes_of_no_memory(error):
        hint = "Try a smaller batch_size or network."
        return PgKerasError(errors.OUT_OF_MEMORY, "the pgkeras worker ran out of memory", hint=hint)
    if isinstance(error, PgKerasError):
        return error
    if isinstance(error, ImportError):
        message = f"the pgkeras worker on host {socket.gethostname()} lacks a package"
        return PgKerasError(errors.WORKER_FAILED, message, complaint(error), 'Run "pgkeras install" on that host.')
    return PgKerasError(
        errors.WORKER_FAILED, "Keras could not run the model", f"{type(error).__name__}: {complaint(error)}"
    )
