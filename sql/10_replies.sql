-- An exception that leaves PL/Python shows a traceback, so a PL/Python function returns its failure in a field.

-- A public function gets this type from Python. It raises the failure itself, so that the error's CONTEXT names no
-- internal function.
CREATE TYPE @extschema@._pgkeras_outcome AS (value text, bytes bytea, numbers float8[], failure json);

CREATE FUNCTION @extschema@._pgkeras_raise(failure text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := ROW(NULL::text, NULL::bytea, NULL::float8[], failure::json);
    @raise_failure@
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_raise(text) IS 'Internal: raises a failure that PL/Python returned.';

CREATE FUNCTION @extschema@._pgkeras_notice(message text) RETURNS boolean
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE NOTICE '%', message;
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_notice(text) IS 'Internal: gives a notice from within a query.';

CREATE DOMAIN @extschema@._pgkeras_failure AS text CONSTRAINT raised CHECK (@extschema@._pgkeras_raise(VALUE));

-- The engine's statements get this type from Python. The domain raises a failure as soon as it is returned.
CREATE TYPE @extschema@._pgkeras_reply AS (value text, bytes bytea, numbers float8[], failure @extschema@._pgkeras_failure);

-- The defaults are evaluated in the caller, before this function's own search_path applies.
CREATE FUNCTION @extschema@._pgkeras_call(
    name text, arguments json, payload bytea DEFAULT NULL,
    schemas name[] DEFAULT pg_catalog.current_schemas(true), creation_schema name DEFAULT pg_catalog.current_schema()
) RETURNS @extschema@._pgkeras_outcome
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas, creation_schema), "call", name, arguments, payload, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_call(text, json, bytea, name[], name) IS
    'Internal: runs the Python behind a public function.';

-- A STABLE function's queries share its caller's snapshot.
CREATE FUNCTION @extschema@._pgkeras_read(
    name text, arguments json, schemas name[] DEFAULT pg_catalog.current_schemas(true)
) RETURNS @extschema@._pgkeras_outcome LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@', schemas), "read", name, arguments, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_read(text, json, name[]) IS
    'Internal: runs the Python behind a public function that is STABLE.';

CREATE FUNCTION @extschema@._pgkeras_resume() RETURNS @extschema@._pgkeras_reply
LANGUAGE plpython3u VOLATILE SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "resume", version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_resume() IS
    'Internal: lets a STABLE function read a model that was created after its snapshot.';
