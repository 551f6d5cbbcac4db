"""The worker's own training classes, driven in this process, and plain Keras on the same batches."""

from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from pgkeras.columns.array.spec import Array
from pgkeras.spec.calls import parse_call
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import normalise
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.examples import Examples
from pgkeras.worker.data.vectorizer import Vectorizer
from pgkeras.worker.model.network import Network
from pgkeras.worker.profile import references
from pgkeras.worker.train.loop import TrainingLoop
from pgkeras.worker.train.passes import TrainingPass
from tests.support.networks import assign_flat, flatten
from tests.support.soak import SOAK

BATCH_SIZE = 8


class Rows:
    """Rows that are encoded already. It stands where a pass has its decoder, and a buffer is a slice of them."""

    def __init__(self, inputs, truths, target):
        self.inputs = inputs
        self.truths = truths
        self.encoding = Encoding([Array("x", list(inputs.shape[1:]))], [target], joined=False)

    def decode(self, buffer, name):
        return Examples([self.inputs[buffer]], [self.truths[buffer]])


def recipe(optimizer="sgd", loss="mse", metrics=(), **more):
    calls = [parse_call(text, "metric") for text in metrics]
    more = {"batch_size": BATCH_SIZE, "shuffle": False, **more}
    return Recipe(parse_call(optimizer, "optimizer"), parse_call(loss, "loss"), calls, **more)


@contextmanager
def uncompiled():
    """Compiling takes a second and these few steps do not, so only `make soak` compiles every case."""
    tf.config.run_functions_eagerly(not SOAK)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


class Fit:
    """Passes as the driver runs them: the state is fetched after each, and put back once the next has begun."""

    def __init__(self, architecture, rows, recipe):
        self.rows = rows
        self.recipe = recipe
        self.network = Network(normalise(architecture), rows.encoding, seed=1)
        self.loop = TrainingLoop(self.network, recipe, recipe.optimizer, recipe.batch_size)
        # Not the weights that the network was built with, as in a warm start.
        drawn = self.network.weights.read(0)
        self.start_weights = drawn * np.float32(0.9) + np.float32(0.01)
        self.weights = self.start_weights
        self.optimizer_state = None
        self.iterations = None

    def epoch(self):
        """Returns the pass's totals."""
        self._scramble()
        self.loop.reset(0, self.iterations)
        training = TrainingPass(self.loop, self.recipe, self.rows, 0)
        self.network.weights.write(0, self.weights.tobytes())
        if self.optimizer_state is not None:
            self.loop.optimizer_state.write(0, self.optimizer_state.tobytes())
        training.feed(slice(None), None)
        trained = training.finish()
        self.weights = self.network.weights.read(0)
        self.optimizer_state = self.loop.optimizer_state.read(0)
        self.iterations = trained.iterations
        return trained.totals

    def losses(self, epochs):
        return [self.epoch()["loss"] / len(self.rows.inputs) for _ in range(epochs)]

    def _scramble(self):
        """As another model's turn on this worker would."""
        for section in (self.network.weights, self.loop.optimizer_state):
            section.write(0, np.full(section.size // 4, 7, np.float32).tobytes())


def plain_keras(fit, optimizer, loss, labels, epochs, **more):
    """The weights and each epoch's loss from model.fit, with the same start and the same batches."""
    model = keras.models.model_from_json(fit.network.model.to_json())
    assign_flat(model.weights, fit.start_weights)
    model.compile(optimizer, loss, run_eagerly=not SOAK)
    # ScheduleFreeAdamW copies the weights as it is built, and loses that copy if a traced step builds it.
    model.optimizer.build(model.trainable_variables)
    history = model.fit(fit.rows.inputs, labels, BATCH_SIZE, epochs, verbose=0, shuffle=False, **more)
    return flatten(model.get_weights()), history.history["loss"]


def references_for(encoding, pool, answers):
    """Return the stored references and weights for these columns, under the model `answers`."""
    inputs = Vectorizer(encoding).inputs(Columns(list(pool), []))
    return references.make_references(encoding, pool, inputs, answers(inputs), answers)
