-- PL/Python takes no polymorphic argument. Two wrappers resolve every form of input: text means JSON, and
-- anything else is made JSON, with floats in full whatever the caller's extra_float_digits.

CREATE FUNCTION @extschema@._pgkeras_on_greenplum() RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.version() OPERATOR(pg_catalog.~~) '%Greenplum%'
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_on_greenplum() IS 'Internal: whether the server is Greenplum.';

CREATE FUNCTION @extschema@._pgkeras_predict(
    model text, input bytea, form text, token text, schemas name[] DEFAULT pg_catalog.current_schemas(true),
    argument text DEFAULT NULL, trigger_depth integer DEFAULT pg_catalog.pg_trigger_depth()
) RETURNS @extschema@._pgkeras_outcome
LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
session = Session(plpy, '@extschema@', schemas)
return run(session, "predict_row", model, input, form, argument, token, trigger_depth, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_predict(text, bytea, text, text, name[], text, integer) IS
    'Internal: predicts one row given as JSON.';

-- The row travels as bytes. As text, every column of a SQL_ASCII database would have to be UTF-8 to reach Python.
CREATE FUNCTION @extschema@._pgkeras_utf8(input text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.convert_to($1, CASE
        WHEN pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.=) 'SQL_ASCII' THEN 'SQL_ASCII'::pg_catalog.name
        ELSE 'UTF8'::pg_catalog.name
    END)
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_utf8(text) IS 'Internal: text as UTF-8, or as it is in a SQL_ASCII database.';

CREATE FUNCTION @extschema@._pgkeras_unused(
    model text, row_type oid, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "unused_columns", model, row_type, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_unused(text, oid, name[]) IS
    'Internal: a JSON object with null for the columns of a row type that a model does not use.';

CREATE FUNCTION @extschema@._pgkeras_blanked(input anyelement, nulls json) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN $2 IS NULL THEN pg_catalog.to_json($1) ELSE pg_catalog.to_json(pg_catalog.json_populate_record($1, $2))
    END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_blanked(anyelement, json) IS 'Internal: a row as JSON, with some columns null.';

-- For a small row, asking which columns to leave out would cost more than converting those columns.
CREATE FUNCTION @extschema@._pgkeras_json(
    model text, input anyelement, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS bytea LANGUAGE sql STABLE SET extra_float_digits = 3 AS $$
    SELECT @extschema@._pgkeras_utf8(CASE
        WHEN pg_catalog.pg_column_size($2) OPERATOR(pg_catalog.>) 1024 THEN @extschema@._pgkeras_blanked(
            $2, (@extschema@._pgkeras_unused($1, pg_catalog.pg_typeof($2)::pg_catalog.oid, $3)).value::pg_catalog.json
        )
        ELSE pg_catalog.to_json($2)
    END::pg_catalog.text)
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_json(text, anyelement, name[]) IS 'Internal: a row, an array or a vector as JSON.';

CREATE FUNCTION @extschema@.madlib_predict(model text, input text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_utf8($2), 'answer', NULL);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict(text, text) IS
    'The label, or the number, that a model predicts for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict(model text, input anyelement) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($1, $2), 'answer', NULL);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict(text, anyelement) IS
    'The label, or the number, that a model predicts for a table row, a JSON value or an array.';

CREATE FUNCTION @extschema@.madlib_predict_proba(model text, input text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_utf8($2), 'probabilities', NULL);
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_proba(text, text) IS
    'The probability of each label for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict_proba(model text, input anyelement) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($1, $2), 'probabilities', NULL);
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_proba(text, anyelement) IS
    'The probability of each label for a table row, a JSON value or an array.';

CREATE FUNCTION @extschema@.madlib_predict_raw(model text, input text) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_utf8($2), 'outputs', NULL);
    @raise_failure@
    RETURN outcome.numbers::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_raw(text, text) IS
    'The network''s output for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict_raw(model text, input anyelement) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($1, $2), 'outputs', NULL);
    @raise_failure@
    RETURN outcome.numbers::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_raw(text, anyelement) IS
    'The network''s output for a table row, a JSON value or an array.';
