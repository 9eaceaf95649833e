-- Once tracking is removed, a function of this name could be anyone's.
SELECT CASE WHEN ({{installed}}) THEN toolplane_tracking.unchanged($1::pg_catalog.jsonb) END
