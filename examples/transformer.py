"""Classify sequences of different lengths with a transformer block that is made of standard layers.

    python examples/transformer.py DSN

It replaces the tables phrases and phrases_test, and the model order_model. The rows are made up: each has the words 1
and 2 somewhere among others, and its label says whether 1 comes first.
"""

import sys

import keras
import numpy as np
import psycopg2
from keras import layers
from psycopg2.extras import execute_values

WORDS, LONGEST, WIDTH = 20, 12, 16


def network() -> keras.Model:
    """The inputs have no fixed length. pgkeras masks their padding in the attention and in the pooling."""
    words, positions = keras.Input((None,), dtype="int32", name="words"), keras.Input((None,), dtype="int32", name="at")
    steps = layers.Embedding(WORDS, WIDTH)(words) + layers.Embedding(LONGEST, WIDTH)(positions)
    steps = layers.LayerNormalization()(steps + layers.MultiHeadAttention(num_heads=2, key_dim=8)(steps, steps))
    steps = layers.LayerNormalization()(steps + layers.Dense(WIDTH)(layers.Dense(32, activation="relu")(steps)))
    return keras.Model(
        [words, positions], layers.Dense(1, activation="sigmoid")(layers.GlobalAveragePooling1D()(steps))
    )


def load(cursor: psycopg2.extensions.cursor, table: str, count: int, random: np.random.Generator) -> None:
    rows = []
    for length in random.integers(4, LONGEST + 1, count):
        words = random.permutation([1, 2, *random.integers(3, WORDS, length - 2)]).tolist()
        rows.append((words, [*range(length)], words.index(1) < words.index(2)))
    cursor.execute(
        f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (words int[], positions int[], ordered boolean)"
    )
    execute_values(cursor, f"INSERT INTO {table} VALUES %s", rows)


def main(cursor: psycopg2.extensions.cursor) -> None:
    random = np.random.default_rng(0)
    load(cursor, "phrases", 3000, random)
    load(cursor, "phrases_test", 500, random)
    cursor.execute(
        """SELECT madlib_fit('phrases', 'order_model', 'ordered', architecture := %s, replace := true,
               inputs := '{"words": ["words"], "at": ["positions"]}',
               optimizer := 'Adam(CosineDecay(0.01, 850))', epochs := 10)""",
        [network().to_json()],
    )
    cursor.execute("SELECT * FROM madlib_evaluate('order_model', 'phrases_test')")
    print(dict(cursor.fetchall()))


if __name__ == "__main__":
    with psycopg2.connect(sys.argv[1]) as connection:
        main(connection.cursor())
