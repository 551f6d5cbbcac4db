-- These functions run where the data is: on every Greenplum segment at once, or in the PostgreSQL backend.

CREATE FUNCTION @extschema@._pgkeras_stored_bytes(real[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT AS 'byteasend';
COMMENT ON FUNCTION @extschema@._pgkeras_stored_bytes(real[]) IS 'Internal: an array as the server stores it.';

CREATE FUNCTION @extschema@._pgkeras_elements(items real[], header bytea, size integer, name text, shape integer[])
RETURNS bytea LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored bytea := @extschema@._pgkeras_stored_bytes(items);
    found_shape integer[];
    problem text;
BEGIN
    IF substr(stored, 1, length(header)) IS DISTINCT FROM header THEN
        found_shape := ARRAY(SELECT array_length(items, axis) FROM generate_series(1, array_ndims(items)) axis);
        problem := CASE
            WHEN items IS NULL THEN 'NULL'
            WHEN found_shape = '{}' THEN 'an empty array'
            WHEN found_shape <> shape THEN 'an array of shape [' || array_to_string(found_shape, ', ') || ']'
        END;
        IF problem IS NULL AND EXISTS (SELECT 1 FROM unnest(items) item WHERE item IS NULL) THEN
            RAISE USING ERRCODE = 'data_exception', MESSAGE = format('column "%s" has an array with a NULL element', name),
                HINT = 'Replace such elements with a number, or leave their rows out with a view.';
        END IF;
    END IF;
    IF problem IS NOT NULL THEN
        RAISE USING ERRCODE = 'data_exception',
            MESSAGE = format('column "%s" should hold arrays of shape [%s], but a row has %s',
                             name, array_to_string(shape, ', '), problem),
            HINT = 'Mend such rows, or leave them out with a view.';
    END IF;
    RETURN substr(stored, length(stored) - size + 1);
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_elements(real[], bytea, integer, text, integer[]) IS
    'Internal: the elements of an array as float32 bytes, after a check of its shape.';

CREATE FUNCTION @extschema@._pgkeras_exchange(site integer, request text, payload bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "exchange", site, request, payload, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_exchange(integer, text, bytea) IS
    'Internal: passes requests and weights to this site''s workers.';

CREATE FUNCTION @extschema@._pgkeras_fit_transition(
    state @extschema@._pgkeras_reply, request text, shard integer, n integer, buffer bytea
)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "feed", state, request, shard, n, buffer, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_fit_transition(@extschema@._pgkeras_reply, text, integer, integer, bytea) IS
    'Internal: hands one buffer to the workers that train on its shard.';

CREATE FUNCTION @extschema@._pgkeras_finish_pass(state @extschema@._pgkeras_reply)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "finish_pass", state, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_finish_pass(@extschema@._pgkeras_reply) IS
    'Internal: waits for the workers of a pass, and returns their totals.';

CREATE AGGREGATE @extschema@._pgkeras_fit_step(text, integer, integer, bytea) (
    SFUNC = @extschema@._pgkeras_fit_transition,
    STYPE = @extschema@._pgkeras_reply,
    FINALFUNC = @extschema@._pgkeras_finish_pass
);
COMMENT ON AGGREGATE @extschema@._pgkeras_fit_step(text, integer, integer, bytea) IS 'Internal: one pass over packed buffers.';

CREATE FUNCTION @extschema@._pgkeras_evaluate_transition(state @extschema@._pgkeras_reply, request text, buffer bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "evaluate_buffer", state, request, buffer, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_evaluate_transition(@extschema@._pgkeras_reply, text, bytea) IS
    'Internal: scores one buffer with a stored model.';

CREATE AGGREGATE @extschema@._pgkeras_evaluate_step(text, bytea) (
    SFUNC = @extschema@._pgkeras_evaluate_transition,
    STYPE = @extschema@._pgkeras_reply,
    FINALFUNC = @extschema@._pgkeras_finish_pass
);
COMMENT ON AGGREGATE @extschema@._pgkeras_evaluate_step(text, bytea) IS 'Internal: the totals behind an evaluation.';

CREATE FUNCTION @extschema@._pgkeras_predict_buffer(request text, buffer bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "predict_buffer", request, buffer, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_predict_buffer(text, bytea) IS 'Internal: predictions for one buffer.';

CREATE FUNCTION @extschema@._pgkeras_fetched(query text) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE $1;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_fetched(text) IS 'Internal: brings the rows of a Citus table to the coordinator.';
