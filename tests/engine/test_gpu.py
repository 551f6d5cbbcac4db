"""What a GPU would do differently from a CPU. These run on any server that has one."""

import ctypes
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support import fits, images, madlib
from tests.support.networks import layer
from tests.support.soak import soak_only
from tests.support.watching import Processes, is_training, require_local, running, wait_for_end, wait_until

WORDS = layer("Embedding", input_dim=9, output_dim=4, mask_zero=True)
SMALL_IMAGE = [layer("Conv2D", filters=2, kernel_size=1), layer("Resizing", height=4, width=4, interpolation="nearest")]
NETWORKS = {
    "masked": (["clicks"], [WORDS, layer("LSTM", units=4, return_sequences=True), layer("GRU", units=4)]),
    "masked both ways": (["clicks"], [WORDS, layer("Bidirectional", layer=layer("LSTM", units=4))]),
    "cudnn": (["clicks"], [layer("LSTM", units=4)]),
    "counts": (["clicks"], [layer("CategoryEncoding", num_tokens=9, output_mode="count")]),
    "nearest neighbours": (["pixels"], SMALL_IMAGE),
    "default with embeddings": (["shop_id", "amount"], None),
    "default with text": (["note"], None),
    "default with a sequence": (["pages"], None),
}
ENDLESS = "SELECT madlib_fit('visits', 'endless', 'y', '{amount}', epochs := 1000000, use_gpus := %s)"


@pytest.fixture(scope="module", autouse=True)
def _rows(db):
    if not db.value("SELECT min(gpus) FROM madlib_version()"):
        pytest.skip("needs a server with a GPU, and a worker that was installed with --gpu")
    # Some rows are padded on the left and some are all padding, which cuDNN refuses.
    db.run("""CREATE TABLE visits AS SELECT i AS id, ARRAY[0, i % 2, i % 4, i % 8] AS clicks, i % 40 * 1000 AS shop_id,
                  sin(i) AS amount, ARRAY[[i % 8, 1], [2, i % 3]] AS pixels, i % 8 > 3 AS y,
                  format('order %s was %s for the buyer', i, CASE WHEN i % 8 > 3 THEN 'late' ELSE 'fine' END) AS note,
                  array_fill(cos(i % 8 / 3.0), ARRAY[2 + i % 5]) AS pages
              FROM generate_series(1, 1600) i""")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_learns_on_a_gpu_and_answers_there_as_on_a_cpu(db, name):
    features, hidden = NETWORKS[name]
    given = {"architecture": hidden, "optimizer": "Adam(learning_rate=0.05)"} if hidden else {}
    db.run("BEGIN")
    fits.fit(db, "visits", "m", "y", features=features, epochs=10, use_gpus=True, **given)
    assert fits.evaluate(db, "m", "visits")["accuracy"] > 0.9
    assert_answers_as_on_a_cpu(db, "visits", "probability")


def test_a_network_learns_from_image_files(db):
    labels = ["ring", "bars"] * 150
    db.run("BEGIN")
    rows = zip(range(len(labels)), images.mixed_files(labels), labels, strict=True)
    fits.load(db, "photos", "id int, photo bytea, y text", rows)
    fits.fit(db, "photos", "m", "y", features=["photo"], use_gpus=True)
    assert fits.evaluate(db, "m", "photos")["accuracy"] > 0.9
    assert_answers_as_on_a_cpu(db, "photos", "probability")


@pytest.mark.parametrize("arguments", [{}, {"shards": 2}, {"trials": 2}, {"group_by": ["y"]}], ids=str)
def test_each_way_of_fitting_learns(db, arguments):
    db.run("BEGIN; CREATE TABLE priced AS SELECT id, y, amount, 50 + 20 * amount AS price FROM visits")
    fits.fit(db, "priced", "m", "price", features=["amount"], use_gpus=True, **arguments)
    assert fits.evaluate(db, "m", "priced")["r2"] > 0.95
    assert_answers_as_on_a_cpu(db, "priced", "prediction")


def test_a_model_from_a_cpu_trains_further_on_a_gpu(db):
    db.run("BEGIN")
    before = fits.fit(db, "visits", "m", "y", features=["clicks"], epochs=1, architecture=[])
    after = fits.fit(db, "visits", "m", "y", epochs=10, warm_start=True, use_gpus=True)
    assert after["metrics"]["loss"] < before["metrics"]["loss"]


def test_madlibs_functions_use_a_gpu(db):
    db.run("BEGIN")
    madlib.create_spots(db)
    madlib.call(db, "load_model_selection_table", "archs", "choices", [1], [madlib.COMPILE], ["epochs=2", "epochs=3"])
    madlib.call(db, "madlib_keras_fit_multiple_model", "packed", "several", "choices", 5, use_gpus=True)
    assert db.value("SELECT min(training_metrics_final) FROM several_info") > 0.9
    madlib.call(db, "madlib_keras_fit", "packed", "m", "archs", 1, madlib.COMPILE, "epochs=2", 5, use_gpus=True)
    madlib.call(db, "madlib_keras_evaluate", "m", "packed", "judged", use_gpus=True)
    assert db.value("SELECT metric FROM judged") > 0.9
    madlib.call(db, "madlib_keras_predict", "m", "spots", "id", "x", "answers", use_gpus=True)
    expected = madlib.forward(madlib.weights(db, "m"), np.array(db.column("SELECT x FROM spots ORDER BY id")) / 2)
    found = db.column("SELECT prob FROM answers ORDER BY id, class_value")
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-5)


def test_both_sources_list_the_same_gpus(db):
    db.run("BEGIN; SELECT gpu_configuration('by_tensorflow'), gpu_configuration('by_nvidia', 'nvidia')")
    by_tensorflow, by_nvidia = (
        db.column(f"SELECT gpu_descr FROM by_{source} ORDER BY hostname, gpu_descr")
        for source in ("tensorflow", "nvidia")
    )
    assert by_tensorflow
    for described, listed in zip(by_tensorflow, by_nvidia, strict=True):
        assert described.split(", ")[1].removeprefix("name: ") in listed


@pytest.mark.parametrize("use_gpus", [True, False])
def test_a_fit_holds_a_gpu_only_if_asked_and_only_until_it_is_cancelled(db, connect, use_gpus):
    require_local(db)
    fitting = connect()
    processes = Processes(fitting)
    with running(fitting, ENDLESS % use_gpus):
        wait_until(lambda: is_training(db, fitting))
        workers = processes.workers()
        assert workers and bool(users_of_gpus() & set(workers)) == use_gpus
    wait_until(lambda: not users_of_gpus() & set(workers), 20)


def test_a_worker_that_used_a_gpu_ends_with_the_call(db):
    require_local(db)
    processes = Processes(db)
    db.run("BEGIN")
    fits.fit(db, "visits", "m", "y", features=["amount"], epochs=1, use_gpus=True)
    wait_for_end(processes.workers())
    db.run("SELECT madlib_predict_table('m', 'visits', 'on_gpu', 'id', use_gpus := true)")
    wait_for_end(processes.workers())


def test_a_fit_on_the_cpu_gives_the_same_bits_after_one_on_a_gpu(db):
    db.run("BEGIN")
    for model, use_gpus in ("before", False), ("between", True), ("after", False):
        fits.fit(db, "visits", model, "y", features=["shop_id", "amount"], epochs=2, use_gpus=use_gpus)
    assert fits.weights(db, "before") == fits.weights(db, "after")


@soak_only
def test_a_gpu_that_another_program_has_filled_is_named_as_the_cause(db):
    require_local(db)
    fits.fit(db, "visits", "kept", "y", features=["amount"], epochs=1)
    scoring = "SELECT madlib_predict_table('kept', 'visits', 'scored', 'id', use_gpus := %s)"
    with first_gpu_filled():
        for error in fits.refusal(db, "visits", "y", features=["amount"], use_gpus=True), db.error(scoring, [True]):
            assert error.sqlstate == "55000" and "could not open a GPU" in error.message_primary
            assert "out of memory" in error.message_detail
        db.run(scoring, [False])
    db.run("DROP TABLE scored")
    db.run(scoring, [True])


@soak_only
def test_a_batch_that_no_gpu_holds_runs_out_of_memory(db):
    huge = [layer("UpSampling2D", size=512), layer("Conv2D", filters=512, kernel_size=1), layer("GlobalMaxPooling2D")]
    error = fits.refusal(db, "visits", "y", features=["pixels"], architecture=huge, batch_size=256, use_gpus=True)
    assert error.sqlstate == "53200" and "nvidia-smi" in error.message_hint


@contextmanager
def first_gpu_filled():
    cuda = ctypes.CDLL("libcuda.so.1")
    context, block, free, total = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    try:
        assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(free.value - 2**25)) == 0
        yield
    finally:
        cuda.cuCtxDestroy_v2(context)


def assert_answers_as_on_a_cpu(db, source, column):
    db.run("SELECT madlib_predict_table('m', %s, 'on_gpu', 'id', use_gpus := true)", [source])
    on_gpu = db.column(f"SELECT {column} FROM on_gpu ORDER BY id")
    np.testing.assert_allclose(on_gpu, fits.predicted_table(db, "m", source, column), atol=1e-4)


def users_of_gpus():
    listing = subprocess.check_output(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"], text=True)
    return set(map(int, listing.split()))
