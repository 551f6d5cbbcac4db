-- Unicode's case folding and normal forms come from Python, so that no server version or collation changes them.

CREATE FUNCTION @extschema@._pgkeras_normal_key(utf8 bytea)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "normal_key", utf8, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_normal_key(bytea) IS
    'Internal: the text that all the spellings of a value share.';

CREATE FUNCTION @extschema@._pgkeras_spelt_flags(texts bytea, known text, any_spelling boolean)
RETURNS @extschema@._pgkeras_reply LANGUAGE plpython3u IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
@find_library@
from pgkeras.entry import Session, run
return run(Session(plpy, '@extschema@'), "spelt_flags", texts, known, any_spelling, version="@version@")
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_spelt_flags(bytea, text, boolean) IS
    'Internal: which of the known values an array has.';
