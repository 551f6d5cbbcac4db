"""A timeout that strikes as a subtransaction begins or ends leaves the connection as any other error does."""

import pytest

ENDLESS = """DO LANGUAGE plpython3u $$
from pgkeras.db.subtransactions import subtransaction
try:
    while True:
        with subtransaction(plpy, {keep}):
            pass
except KeyboardInterrupt:
    pass
$$; SELECT pg_sleep(60)"""


@pytest.mark.greenplum_only
@pytest.mark.parametrize("keep", [False, True])
def test_timeouts_among_subtransactions_leave_the_connection_usable(connect, keep):
    db = connect()
    db.run("SELECT * FROM madlib_models()")  # This puts the library on Python's path.
    db.run("DO LANGUAGE plpython3u $$import ctypes, pgkeras.db.subtransactions$$")
    for milliseconds in range(60, 85):
        db.run(f"SET statement_timeout = {milliseconds}")
        assert db.error(ENDLESS.format(keep=keep)).sqlstate == "57014"
        db.run("RESET statement_timeout")
    assert db.value("SELECT count(*) FROM gp_dist_random('gp_id')") > 0
