"""The driver's own contract, beyond what the SQL functions show of it."""

from tests.support import small_model
from tests.support.soak import soak_only

FIT = """
CREATE FUNCTION fitted_weights(start_first boolean, threads integer) RETURNS bytea LANGUAGE plpython3u AS $$
plpy.execute("SELECT madlib._pgkeras_exchange(0, NULL, NULL)")
from pgkeras.db import models, names
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.epochs import ordinary_run
from pgkeras.engine.driver.stopping import FixedEpochs
from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.packing.pack import packed_table
from pgkeras.engine.packing.rows import record_sql

session = Session(plpy, "madlib", [plpy.execute("SELECT current_schema() AS name")[0]["name"]])
model, points = models.read_model(session, names.existing(session, "m")), names.existing(session, "points")
learner = Learner(model.architecture, model.training.recipe)
with cluster_job(session) as cluster, packed_table(session, 1) as packed:
    cluster.open(1)
    driver = Driver(cluster, packed, model.encoding, seed=0, most_rows=120)
    if start_first:
        driver.start(learner, threads)
    record = record_sql(session, model.encoding, points, with_targets=True)
    packed.add_records(f"SELECT {record} AS record FROM {points.sql}", 120, 50, 0, 0)
    driver.use_encoding(measured(cluster, packed, model.encoding))
    if not start_first:
        driver.start(learner, threads)
    driver.train([learner], ordinary_run(driver, learner, FixedEpochs(2)).strategy)
return b"".join(learner.state.weights)
$$"""


@soak_only
def test_the_network_may_come_after_measuring_even_if_it_takes_a_new_worker(db):
    small_model.create_model(db)  # Leaves a worker with one thread.
    db.run(FIT)
    late = bytes(db.value("SELECT fitted_weights(false, 2)"))
    assert len(late) == db.value("SELECT length(model_weights) FROM m")
    assert late == bytes(db.value("SELECT fitted_weights(true, 2)"))
