-- This text replaces @raise_failure@ in sql/. The failure is a JSON array: SQLSTATE, message, detail and hint.
-- RAISE takes no NULL option, hence the four forms.
IF outcome.failure IS NOT NULL THEN
    DECLARE
        code pg_catalog.text := pg_catalog.json_array_element_text(outcome.failure, 0);
        message pg_catalog.text := pg_catalog.json_array_element_text(outcome.failure, 1);
        detail pg_catalog.text := pg_catalog.json_array_element_text(outcome.failure, 2);
        hint pg_catalog.text := pg_catalog.json_array_element_text(outcome.failure, 3);
    BEGIN
        IF detail IS NULL AND hint IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message;
        ELSIF detail IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
        ELSIF hint IS NULL THEN
            RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
        END IF;
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
    END;
END IF;
