"""Import a pretrained network, train a new head on it, and then unfreeze it.

    python examples/transfer_learning.py DSN

It replaces the tables textures and textures_test, and the model texture_model. The images are made-up stripes. A small
network that has learnt to tell upright stripes from level ones stands in for a member of keras.applications.
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import psycopg2
from keras import layers
from psycopg2.extras import execute_values

SIDE, ANGLES = 12, [30, 60, 120, 150]


def stripes(angles: list[int], count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy images, and the position in `angles` of each one's direction."""
    labels, (y, x) = random.integers(len(angles), size=count), np.mgrid[:SIDE, :SIDE]
    turn, phase = np.radians(angles)[labels, None, None], random.uniform(0, 2 * np.pi, (count, 1, 1))
    images = np.sin(1.5 * (x * np.cos(turn) + y * np.sin(turn)) + phase) + random.normal(0, 1, (count, SIDE, SIDE))
    return images[..., None].astype(np.float32), labels


def network() -> keras.Model:
    """Return a frozen, pretrained base under a new head."""
    keras.utils.set_random_seed(0)
    convolutions = [layers.Conv2D(8, 3, activation="relu") for _ in range(2)]
    base = keras.Sequential([keras.Input((SIDE, SIDE, 1)), *convolutions, layers.GlobalAveragePooling2D()], name="base")
    first = keras.Sequential([base, layers.Dense(2, activation="softmax")])
    first.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    first.fit(*stripes([0, 90], 1000, np.random.default_rng(1)), epochs=2, verbose=0)
    base.trainable = False
    return keras.Sequential([keras.Input((SIDE, SIDE, 1)), base, layers.Dense(len(ANGLES), activation="softmax")])


def main(cursor: psycopg2.extensions.cursor) -> None:
    random = np.random.default_rng(0)
    for table, count in ("textures", 800), ("textures_test", 400):
        images, labels = stripes(ANGLES, count, random)
        cursor.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (image real[], direction int)")
        execute_values(cursor, f"INSERT INTO {table} VALUES %s", [*zip(images.tolist(), labels.tolist(), strict=True)])

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pretrained.keras")
        network().save(file)
        cursor.execute(
            "SELECT madlib_import('texture_model', %s, features := '{image}', target := 'direction', replace := true)",
            [file.read_bytes()],
        )

    for stage, arguments in [
        ("the head alone", "optimizer := 'Adam(0.01)'"),
        ("every layer", """optimizer := 'Adam(0.003)', trainable := '{"base": true}'"""),
    ]:
        cursor.execute(
            f"SELECT madlib_fit('textures', 'texture_model', 'direction', warm_start := true, epochs := 8, {arguments})"
        )
        cursor.execute("SELECT value FROM madlib_evaluate('texture_model', 'textures_test') WHERE metric = 'accuracy'")
        print(f"accuracy after training {stage}:", *cursor.fetchall()[0])


if __name__ == "__main__":
    with psycopg2.connect(sys.argv[1]) as connection:
        main(connection.cursor())
