-- Runs the command in the setting toolplane.command. An error can quote a value of up to 1 GB, which libpq would take
-- in whole, so a long one is replaced here.
DO $$
DECLARE
    detail pg_catalog.text;
    hint pg_catalog.text;
    context pg_catalog.text;
BEGIN
    EXECUTE pg_catalog.current_setting('toolplane.command');
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
    IF pg_catalog.octet_length(pg_catalog.concat(SQLERRM, detail, hint, context)) OPERATOR(pg_catalog.<) 1000000 THEN
        RAISE;
    END IF;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = pg_catalog.left(SQLERRM, 1000);
END $$
