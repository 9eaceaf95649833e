SELECT json_object_agg(oid, pg_stat_get_xact_numscans(oid)) FROM pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'm', 'i') AND relnamespace <> 'pg_toast'::regnamespace
    AND pg_stat_get_xact_numscans(oid) > 0
