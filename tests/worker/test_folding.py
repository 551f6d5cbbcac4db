"""The faster form of the default network's first layer gives Keras's outputs and gradients."""

import numpy as np
import tensorflow as tf

from pgkeras.networks.ensemble import Ensemble, side_by_side
from pgkeras.networks.inputs.values import Values
from pgkeras.worker.model import building
from pgkeras.worker.model.folding import fold_scales_into_kernels


def test_outputs_gradients_and_config_stay_the_same():
    sizes = side_by_side([Ensemble(members, units, inputs=[Values(3)]) for members, units in ((2, 5), (4, 6))])
    model = building.build(sizes.architecture(), seed=0)
    rows = np.random.default_rng(0).normal(size=(7, 3)).astype(np.float32)

    def results():
        with tf.GradientTape() as tape:
            outputs = model(rows)
        return [outputs, *tape.gradient(outputs, model.trainable_variables)]

    config, before = model.to_json(), results()
    fold_scales_into_kernels(model)
    assert model.get_layer("views")(rows).shape == rows.shape
    assert model.to_json() == config
    for expected, found in zip(before, results(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
