-- A query that a user gives as a source runs on that user's search_path. The SET clause restores the path afterwards.

CREATE FUNCTION @extschema@._pgkeras_execute(statement text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', $2, true);
    EXECUTE $1;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_execute(text, text) IS 'Internal: runs a statement on the caller''s search_path.';

CREATE FUNCTION @extschema@._pgkeras_query(query text, path text) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', $2, true);
    RETURN QUERY EXECUTE $1;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_query(text, text) IS 'Internal: the rows of a query on the caller''s search_path.';

CREATE FUNCTION @extschema@._pgkeras_replayed(cursor_name text) RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE pg_catalog.format('MOVE ABSOLUTE 0 IN %I', $1);
    RETURN QUERY EXECUTE pg_catalog.format('FETCH ALL FROM %I', $1);
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_replayed(text) IS 'Internal: all the rows of a scrollable cursor, from its start.';
