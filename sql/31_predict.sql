-- PL/Python takes no polymorphic argument. Two wrappers resolve every form of input: text means JSON, and
-- anything else is made JSON, with floats in full whatever the caller's extra_float_digits.

CREATE FUNCTION @extschema@._pgkeras_on_greenplum() RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.version() OPERATOR(pg_catalog.~~) '%Greenplum%'
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_on_greenplum() IS 'Internal: whether the server is Greenplum.';

CREATE FUNCTION @extschema@._pgkeras_predict(
    model text, input text, form text, token text, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS @extschema@._pgkeras_outcome
LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "predict_row", model, input, form, token)
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_predict(text, text, text, text, name[]) IS 'Internal: predicts one row given as JSON.';

CREATE FUNCTION @extschema@._pgkeras_json(input anyelement) RETURNS text
LANGUAGE sql STABLE STRICT SET extra_float_digits = 3 AS $$
    SELECT pg_catalog.to_json($1)::pg_catalog.text
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_json(anyelement) IS 'Internal: a row, an array or a vector as JSON.';

CREATE FUNCTION @extschema@.madlib_predict(model text, input text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, $2, 'answer', NULL);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict(text, text) IS
    'The label, or the number, that a model predicts for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict(model text, input anyelement) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($2), 'answer', NULL);
    @raise_failure@
    RETURN outcome.value;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict(text, anyelement) IS
    'The label, or the number, that a model predicts for a table row, a JSON value or an array.';

CREATE FUNCTION @extschema@.madlib_predict_proba(model text, input text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, $2, 'probabilities', NULL);
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_proba(text, text) IS
    'The probability of each label for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict_proba(model text, input anyelement) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($2), 'probabilities', NULL);
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_proba(text, anyelement) IS
    'The probability of each label for a table row, a JSON value or an array.';

CREATE FUNCTION @extschema@.madlib_predict_raw(model text, input text) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, $2, 'outputs', NULL);
    @raise_failure@
    RETURN outcome.numbers::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_raw(text, text) IS
    'The network''s output for a JSON object or array.';

CREATE FUNCTION @extschema@.madlib_predict_raw(model text, input anyelement) RETURNS real[] LANGUAGE plpgsql STABLE AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_predict($1, @extschema@._pgkeras_json($2), 'outputs', NULL);
    @raise_failure@
    RETURN outcome.numbers::real[];
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_predict_raw(text, anyelement) IS
    'The network''s output for a table row, a JSON value or an array.';
