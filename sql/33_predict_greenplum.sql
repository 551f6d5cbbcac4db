-- Greenplum's coordinator cannot read a table while a query runs, yet it predicts above a LIMIT or an aggregate.
-- So there the per-row functions are plain SQL, which the planner inlines. It then evaluates _pgkeras_token for a
-- constant name, and that reads the model before the query starts. Greenplum 6 shows no CONTEXT for a RAISE.

-- This function is VOLATILE because a function's query is planned under the snapshot of the outer statement, which
-- lacks a model that the calling function has just written.
CREATE FUNCTION @extschema@._pgkeras_hold(model text, schemas name[] DEFAULT pg_catalog.current_schemas(true))
RETURNS @extschema@._pgkeras_outcome LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "hold", model, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_hold(text, name[]) IS 'Internal: reads a model on Greenplum''s coordinator.';

CREATE FUNCTION @extschema@._pgkeras_token(model text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    IF pg_catalog.current_setting('gp_role') OPERATOR(pg_catalog.<>) 'dispatch' THEN
        RETURN NULL;
    END IF;
    outcome := @extschema@._pgkeras_hold($1);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_token(text) IS 'Internal: the token of a model that the coordinator holds.';

-- Python cannot query on a busy coordinator, so it hands back the query that applies a model's readings to the row.
CREATE FUNCTION @extschema@._pgkeras_deferred(query text) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE result record;
BEGIN
    EXECUTE $1 INTO result;
    RETURN @extschema@._pgkeras_utf8(row_to_json(result)::text) || decode('00', 'hex');
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_deferred(text) IS 'Internal: the row of a query as JSON, and a zero byte.';

-- The planner evaluates the default on the coordinator. A segment does not see a calling function's search_path.
CREATE FUNCTION @extschema@._pgkeras_answer(
    model text, input bytea, form text, token text, schemas name[] DEFAULT pg_catalog.current_schemas(true),
    argument text DEFAULT NULL
) RETURNS @extschema@._pgkeras_outcome LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, $2, $3, $4, $5, $6);
    IF outcome.bytes IS NOT NULL THEN
        input := @extschema@._pgkeras_deferred(outcome.value) OPERATOR(pg_catalog.||) input;
        outcome := @extschema@._pgkeras_predict($1, input, $3, $4, $5, $6);
    END IF;
    @raise_failure@
    RETURN outcome;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_answer(text, bytea, text, text, name[], text) IS
    'Internal: predicts one row on Greenplum, or raises the failure.';

DO $greenplum$
BEGIN
    IF @extschema@._pgkeras_on_greenplum() THEN
        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict(model text, input text) RETURNS text
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_utf8($2), 'answer', @extschema@._pgkeras_token($1)
            )).value
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict(model text, input anyelement) RETURNS text
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_json($1, $2), 'answer', @extschema@._pgkeras_token($1)
            )).value
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_proba(model text, input text) RETURNS jsonb
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_utf8($2), 'probabilities', @extschema@._pgkeras_token($1)
            )).value::pg_catalog.jsonb
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_proba(model text, input anyelement) RETURNS jsonb
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_json($1, $2), 'probabilities', @extschema@._pgkeras_token($1)
            )).value::pg_catalog.jsonb
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_raw(model text, input text) RETURNS real[]
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_utf8($2), 'outputs', @extschema@._pgkeras_token($1)
            )).numbers::real[]
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_raw(model text, input anyelement) RETURNS real[]
        LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_json($1, $2), 'outputs', @extschema@._pgkeras_token($1)
            )).numbers::real[]
        $$;
    END IF;
END
$greenplum$;
