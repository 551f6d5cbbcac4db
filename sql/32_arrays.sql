-- A plain cast to real[] fails on a value too near zero, such as 1e-60, and does not say in which column.

CREATE FUNCTION @extschema@._pgkeras_reals(items float8[], name text) RETURNS real[]
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    -- Catching an error takes a subtransaction, which Greenplum's coordinator cannot begin while a query runs.
    IF (CASE WHEN @extschema@._pgkeras_on_greenplum() THEN current_setting('gp_role') <> 'dispatch' ELSE true END) THEN
        BEGIN
            RETURN items::real[];
        EXCEPTION WHEN numeric_value_out_of_range THEN
            NULL;
        END;
    END IF;
    IF EXISTS (SELECT 1 FROM unnest(items) item WHERE abs(item) > 3.4028235e38) THEN
        RAISE USING ERRCODE = 'data_exception',
            MESSAGE = format('column "%s" holds NaN, infinity or a number too large for the type real', name),
            HINT = 'Mend such rows, or leave them out with a view.';
    END IF;
    -- The cast goes by way of text, which keeps the array's shape.
    RETURN regexp_replace(items::text, '[0-9.]+e-(4[6-9]|[5-9][0-9]|[0-9]{3})', '0', 'g')::float8[]::real[];
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_reals(float8[], text) IS 'Internal: an array rounded to real.';
