-- Whether tracking is in force, and open to the login role. Only a superuser can make an event trigger.
SELECT pg_catalog.count(*) OPERATOR(pg_catalog.=) 2
FROM pg_catalog.pg_event_trigger e JOIN pg_catalog.pg_proc p ON p.oid OPERATOR(pg_catalog.=) e.evtfoid
WHERE e.evtname OPERATOR(pg_catalog.=) ANY ('{toolplane_tracking_ddl,toolplane_tracking_drop}'::pg_catalog.name[])
    AND e.evtenabled OPERATOR(pg_catalog.=) 'A'
    AND pg_catalog.has_schema_privilege(session_user, p.pronamespace, 'USAGE')
