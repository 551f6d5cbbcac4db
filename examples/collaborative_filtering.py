"""Predict ratings from the product of a user's embedding and a film's.

    python examples/collaborative_filtering.py DSN

It replaces the tables ratings and ratings_test, and the model rating_model. The rows are made up: a rating follows from
three hidden tastes, with some noise.
"""

import sys

import keras
import numpy as np
import psycopg2
from keras import layers
from psycopg2.extras import execute_values

USERS, FILMS = 100, 60


def network() -> keras.Model:
    """An Embedding reads each input, so pgkeras leaves its column unscaled and checks its ids."""
    user, film = keras.Input((1,), name="user"), keras.Input((1,), name="film")
    tastes = layers.Flatten()(layers.Embedding(USERS, 4)(user))
    traits = layers.Flatten()(layers.Embedding(FILMS, 4)(film))
    return keras.Model([user, film], layers.Dense(1)(layers.Dot(axes=1)([tastes, traits])))


def main(cursor: psycopg2.extensions.cursor) -> None:
    random = np.random.default_rng(0)
    stars = 3 + random.normal(0, 0.7, (USERS, 3)) @ random.normal(0, 0.7, (3, FILMS))
    stars += random.normal(0, 0.2, stars.shape)
    rows = [(*divmod(int(cell), FILMS), float(stars.flat[cell])) for cell in random.permutation(stars.size)]
    for table, some in ("ratings", rows[:4000]), ("ratings_test", rows[4000:5000]):
        cursor.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (user_id int, film_id int, stars real)")
        execute_values(cursor, f"INSERT INTO {table} VALUES %s", some)

    cursor.execute(
        """SELECT madlib_fit('ratings', 'rating_model', 'stars', architecture := %s, replace := true,
               inputs := '{"user": ["user_id"], "film": ["film_id"]}', optimizer := 'Adam(0.01)', epochs := 15)""",
        [network().to_json()],
    )
    cursor.execute("SELECT * FROM madlib_evaluate('rating_model', 'ratings_test')")
    print(dict(cursor.fetchall()))


if __name__ == "__main__":
    with psycopg2.connect(sys.argv[1]) as connection:
        main(connection.cursor())
