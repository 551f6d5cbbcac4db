-- These functions explain one row and give its interval. They reach the model as madlib_predict does, on Greenplum too.

CREATE FUNCTION @extschema@.madlib_explain(model text, input text, label text DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict(
        $1, @extschema@._pgkeras_utf8($2), 'explanation', NULL, argument := $3
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_explain(text, text, text) IS
    'Each column''s share in the prediction for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_explain(model text, input anyelement, label text DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict(
        $1, @extschema@._pgkeras_json($1, $2), 'explanation', NULL, argument := $3
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_explain(text, anyelement, text) IS
    'Each column''s share in the prediction for a table row, a JSON value or an array.';

CREATE FUNCTION @extschema@.madlib_predict_interval(model text, input text, coverage float8 DEFAULT 0.9)
RETURNS numrange LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict(
        $1, @extschema@._pgkeras_utf8($2), 'interval', NULL, argument := $3::numeric::pg_catalog.text
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.numrange;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_interval(text, text, float8) IS
    'The range that holds the target with this chance, for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict_interval(model text, input anyelement, coverage float8 DEFAULT 0.9)
RETURNS numrange LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict(
        $1, @extschema@._pgkeras_json($1, $2), 'interval', NULL, argument := $3::numeric::pg_catalog.text
    );
    @raise_failure@
    RETURN outcome.value::pg_catalog.numrange;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_interval(text, anyelement, float8) IS
    'The range that holds the target with this chance, for a table row, a JSON value or an array.';

DO $greenplum$
BEGIN
    IF @extschema@._pgkeras_on_greenplum() THEN
        CREATE OR REPLACE FUNCTION @extschema@.madlib_explain(model text, input text, label text DEFAULT NULL)
        RETURNS jsonb LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_utf8($2), 'explanation',
                @extschema@._pgkeras_token($1), argument := $3
            )).value::pg_catalog.jsonb
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_explain(model text, input anyelement, label text DEFAULT NULL)
        RETURNS jsonb LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_json($1, $2), 'explanation',
                @extschema@._pgkeras_token($1), argument := $3
            )).value::pg_catalog.jsonb
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_interval(model text, input text, coverage float8 DEFAULT 0.9)
        RETURNS numrange LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_utf8($2), 'interval',
                @extschema@._pgkeras_token($1), argument := $3::numeric::pg_catalog.text
            )).value::pg_catalog.numrange
        $$;

        CREATE OR REPLACE FUNCTION @extschema@.madlib_predict_interval(model text, input anyelement, coverage float8 DEFAULT 0.9)
        RETURNS numrange LANGUAGE sql STABLE AS $$
            SELECT (@extschema@._pgkeras_answer(
                $1, @extschema@._pgkeras_json($1, $2), 'interval',
                @extschema@._pgkeras_token($1), argument := $3::numeric::pg_catalog.text
            )).value::pg_catalog.numrange
        $$;
    END IF;
END
$greenplum$;
