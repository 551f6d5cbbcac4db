"""What a GPU would do differently from a CPU. These run on any server that has one."""

import numpy as np
import pytest

from tests.support import fits
from tests.support.networks import layer

WORDS = layer("Embedding", input_dim=9, output_dim=4, mask_zero=True)
SMALL_IMAGE = [layer("Conv2D", filters=2, kernel_size=1), layer("Resizing", height=4, width=4, interpolation="nearest")]
NETWORKS = {
    "masked": (["clicks"], [WORDS, layer("LSTM", units=4, return_sequences=True), layer("GRU", units=4)]),
    "masked both ways": (["clicks"], [WORDS, layer("Bidirectional", layer=layer("LSTM", units=4))]),
    "cudnn": (["clicks"], [layer("LSTM", units=4)]),
    "counts": (["clicks"], [layer("CategoryEncoding", num_tokens=9, output_mode="count")]),
    "nearest neighbours": (["pixels"], SMALL_IMAGE),
    "default with embeddings": (["shop_id", "amount"], None),
}


@pytest.fixture(scope="module", autouse=True)
def _rows(db):
    if not db.value("SELECT min(gpus) FROM madlib_version()"):
        pytest.skip("needs a server with a GPU, and a worker that was installed with --gpu")
    # Some rows are padded on the left and some are all padding, which cuDNN refuses.
    db.run("""CREATE TABLE visits AS SELECT i AS id, ARRAY[0, i % 2, i % 4, i % 8] AS clicks, i % 40 * 1000 AS shop_id,
                  sin(i) AS amount, ARRAY[[i % 8, 1], [2, i % 3]] AS pixels, i % 8 > 3 AS y
              FROM generate_series(1, 1600) i""")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_learns_on_a_gpu_and_answers_there_as_on_a_cpu(db, name):
    features, hidden = NETWORKS[name]
    given = {"architecture": hidden, "optimizer": "Adam(learning_rate=0.05)"} if hidden else {}
    db.run("BEGIN")
    fits.fit(db, "visits", "m", "y", features=features, epochs=10, use_gpus=True, **given)
    assert fits.evaluate(db, "m", "visits")["accuracy"] > 0.9
    db.run("SELECT madlib_predict_table('m', 'visits', 'on_gpu', 'id', use_gpus := true)")
    on_gpu = db.column("SELECT probability FROM on_gpu ORDER BY id")
    np.testing.assert_allclose(on_gpu, fits.predicted_table(db, "m", "visits", "probability"), atol=1e-4)
