-- These functions forecast time series.

CREATE FUNCTION @extschema@.madlib_fit_series(
    source text, model text, target text,
    time_column text DEFAULT NULL, series text[] DEFAULT NULL, horizon integer DEFAULT NULL,
    features text[] DEFAULT NULL, step text DEFAULT NULL, seasons integer[] DEFAULT NULL, fill text DEFAULT NULL,
    epochs integer DEFAULT NULL, seed integer DEFAULT NULL, shards integer DEFAULT NULL, replace boolean DEFAULT false,
    holidays text DEFAULT NULL, encoding json DEFAULT NULL
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.fit_series.fit_series', pg_catalog.json_build_object(
        'source', $1, 'model', $2, 'target', $3, 'time_column', $4, 'series', $5, 'horizon', $6, 'features', $7,
        'step', $8, 'seasons', $9, 'fill', $10, 'epochs', $11, 'seed', $12, 'shards', $13, 'replace', $14,
        'holidays', $15, 'encoding', $16::pg_catalog.text
    ));
    @raise_failure@
    RETURN outcome.value::pg_catalog.jsonb;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_fit_series(
    text, text, text, text, text[], integer, text[], text, integer[], text, integer, integer, integer, boolean, text, json
) IS 'Trains one model to forecast the column target of every series in source. Pass the rest by name.';

-- A hash aggregate would hold every series in memory at once.
CREATE FUNCTION @extschema@._pgkeras_forecasts(query text, request text)
RETURNS TABLE (series jsonb, at timestamptz, step integer, forecast float8, lower float8, upper float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET enable_hashagg = off AS $$
DECLARE detail text; hint text;
BEGIN
    RETURN QUERY EXECUTE $1 USING $2;
EXCEPTION WHEN data_exception THEN  -- The error is raised anew, or its CONTEXT would quote the whole query.
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    IF hint = '' THEN
        RAISE;
    ELSIF detail = '' THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = hint;
    END IF;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail, HINT = hint;
END
$$;
COMMENT ON FUNCTION @extschema@._pgkeras_forecasts(text, text) IS 'Internal: runs the query that forecasts a table.';

CREATE FUNCTION @extschema@.madlib_forecast(
    model text, source text, coverage float8 DEFAULT 0.8, statistic text DEFAULT NULL
) RETURNS TABLE (series jsonb, at timestamptz, step integer, forecast float8, lower float8, upper float8)
LANGUAGE plpgsql AS $$
DECLARE
    outcome @extschema@._pgkeras_outcome;
    optimizer text;
BEGIN
    FOR attempts_left IN REVERSE 29..0 LOOP
        outcome := @extschema@._pgkeras_call('api.forecast.forecast_query', pg_catalog.json_build_array($1, $2, $3, $4));
        @raise_failure@
        BEGIN
            optimizer := @extschema@._pgkeras_swap_optimizer('off');
            RETURN QUERY SELECT * FROM @extschema@._pgkeras_forecasts(
                pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 0),
                pg_catalog.json_array_element_text(outcome.value::pg_catalog.json, 1)
            );
            PERFORM @extschema@._pgkeras_swap_optimizer(optimizer);
            RETURN;
        EXCEPTION WHEN serialization_failure THEN  -- The model was replaced between the two steps.
            IF attempts_left OPERATOR(pg_catalog.=) 0 THEN
                RAISE;
            END IF;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_forecast(text, text, float8, text) IS
    'Continues each series of source from its end, with an interval. It writes nothing.';

CREATE FUNCTION @extschema@.madlib_forecast_table(
    model text, source text, output text, coverage float8 DEFAULT 0.8, replace boolean DEFAULT false,
    statistic text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call(
        'api.forecast.forecast_table', pg_catalog.json_build_array($1, $2, $3, $4, $5, $6)
    );
    @raise_failure@
    RETURN outcome.value::bigint;
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_forecast_table(text, text, text, float8, boolean, text) IS
    'Creates output with the rows of madlib_forecast, and returns their number.';

-- Compiling the query would take longer than running it.
DO $planner$
BEGIN
    IF NOT @extschema@._pgkeras_on_greenplum() THEN
        ALTER FUNCTION @extschema@._pgkeras_forecasts(text, text) SET jit = off;
    END IF;
END
$planner$;
