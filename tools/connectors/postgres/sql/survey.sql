WITH relations AS (
    SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname !~ '^(pg_|information_schema$|toolplane_tracking$)'
)
SELECT json_build_object(
    'login', session_user,
    'version', current_setting('server_version'),
    'started', extract(epoch FROM pg_postmaster_start_time()),
    'roles', ARRAY(SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' AND pg_has_role(oid, 'MEMBER') ORDER BY 1),
    'tables', ARRAY(SELECT oid::bigint FROM relations WHERE relkind IN ('r', 'p', 'm')),
    'secured', ARRAY(SELECT oid::bigint FROM relations WHERE relrowsecurity),
    'views', ARRAY(SELECT oid::bigint FROM relations WHERE relkind = 'v'),
    'foreign', ARRAY(SELECT oid::regclass::text FROM relations WHERE relkind = 'f' ORDER BY 1),
    -- A view reads its tables as its owner, unless it is a security invoker.
    'unboundViews', ARRAY(
        SELECT DISTINCT v.oid::regclass::text
        FROM relations v
        JOIN pg_roles owner ON owner.oid = v.relowner
        JOIN pg_rewrite r ON r.ev_class = v.oid
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
        JOIN relations t ON t.oid = d.refobjid AND t.relrowsecurity
        WHERE v.relkind = 'm' OR v.relkind = 'v'
            AND NOT EXISTS (SELECT FROM pg_options_to_table(v.reloptions)
                WHERE CASE option_name WHEN 'security_invoker' THEN option_value::bool END)
            AND (owner.rolsuper OR owner.rolbypassrls
                OR NOT t.relforcerowsecurity AND pg_has_role(owner.oid, t.relowner, 'USAGE'))
        ORDER BY 1))
