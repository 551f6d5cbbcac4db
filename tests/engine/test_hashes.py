"""The slices of a record's hash, which choose its split, its shard and its buffer."""

import hashlib

from pgkeras.engine.packing.pack import hash_slice


def test_the_slices_are_the_last_hex_digits_in_sevens(db):
    slices = ", ".join(map(hash_slice, range(3)))
    hashes = "SELECT n, decode(md5(n::text), 'hex') AS hash FROM generate_series(0, 49) n"
    digits = [hashlib.md5(str(number).encode()).hexdigest() for number in range(50)]
    expected = [[int(each[start : start + 7], 16) for start in (25, 18, 11)] for each in digits]
    assert [[*row] for row in db.rows(f"SELECT {slices} FROM ({hashes}) hashes ORDER BY n")] == expected
