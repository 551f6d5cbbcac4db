CREATE FUNCTION @extschema@.madlib_confusion(model text, source text)
RETURNS TABLE (actual text, predicted text, "rows" bigint) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.confusion.confusion', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS cells(actual pg_catalog.text, predicted pg_catalog.text, "rows" bigint);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_confusion(text, text) IS
    'How many rows of source have each pair of an actual and a predicted label.';

CREATE FUNCTION @extschema@.madlib_importance(model text, source text, repeats integer DEFAULT 5, seed integer DEFAULT 0)
RETURNS TABLE (feature text, importance float8, stddev float8) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.importance.importance', pg_catalog.json_build_array($1, $2, $3, $4));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS features(feature pg_catalog.text, importance pg_catalog.float8, stddev pg_catalog.float8);
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_importance(text, text, integer, integer) IS
    'How much a model''s loss on source rises when each feature''s values are shuffled among the rows.';

CREATE FUNCTION @extschema@.madlib_roc(model text, source text, label text DEFAULT NULL)
RETURNS TABLE (
    threshold float8, "precision" float8, recall float8, false_positive_rate float8, f1 float8, true_positives bigint,
    false_positives bigint, false_negatives bigint, true_negatives bigint, positive_label text
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.roc.roc', pg_catalog.json_build_array($1, $2, $3));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(
        threshold pg_catalog.float8, "precision" pg_catalog.float8, recall pg_catalog.float8,
        false_positive_rate pg_catalog.float8, f1 pg_catalog.float8, true_positives bigint, false_positives bigint,
        false_negatives bigint, true_negatives bigint, positive_label pg_catalog.text
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_roc(text, text, text) IS
    'What choosing the rows whose probability of label reaches each threshold would give.';

CREATE FUNCTION @extschema@.madlib_drift(model text, source text)
RETURNS TABLE (
    feature text, distance float8, missing float8, unseen float8, verdict text, expected_missing float8,
    expected_unseen float8
) LANGUAGE plpgsql AS $$
DECLARE outcome @extschema@._pgkeras_outcome;
BEGIN
    outcome := @extschema@._pgkeras_call('api.drift.drift', pg_catalog.json_build_array($1, $2));
    @raise_failure@
    RETURN QUERY SELECT * FROM pg_catalog.json_to_recordset(outcome.value::pg_catalog.json)
    AS result(
        feature pg_catalog.text, distance pg_catalog.float8, missing pg_catalog.float8, unseen pg_catalog.float8,
        verdict pg_catalog.text, expected_missing pg_catalog.float8, expected_unseen pg_catalog.float8
    );
END
$$;
COMMENT ON FUNCTION @extschema@.madlib_drift(text, text) IS
    'How far each feature of source has moved from the rows that the model was trained on.';
