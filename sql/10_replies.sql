-- An exception that leaves PL/Python shows a traceback. So every PL/Python function returns a _pgkeras_reply,
-- and a failure in it is raised by its domain's constraint, as a plain error.

CREATE FUNCTION @extschema@._pgkeras_raise(failure text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    code text := failure::json ->> 0;
    message text := failure::json ->> 1;
    detail text := failure::json ->> 2;
    hint text := failure::json ->> 3;
BEGIN
    IF detail IS NULL AND hint IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message;
    ELSIF detail IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    ELSIF hint IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
    END IF;
    RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_raise(text) IS 'Internal: raises a failure that PL/Python returned.';

CREATE DOMAIN @extschema@._pgkeras_failure AS text CHECK (@extschema@._pgkeras_raise(VALUE));

CREATE TYPE @extschema@._pgkeras_reply AS (value text, bytes bytea, numbers float8[], failure @extschema@._pgkeras_failure);

-- The defaults are evaluated in the caller, before this function's own search_path applies.
CREATE FUNCTION @extschema@._pgkeras_call(
    name text, arguments json, payload bytea DEFAULT NULL,
    schemas name[] DEFAULT pg_catalog.current_schemas(true), creation_schema name DEFAULT pg_catalog.current_schema()
) RETURNS @extschema@._pgkeras_reply
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, call, reply
return reply(Session(plpy, '@extschema@', schemas, creation_schema), call, name, arguments, payload)
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_call(text, json, bytea, name[], name) IS
    'Internal: runs the Python behind a public function.';
