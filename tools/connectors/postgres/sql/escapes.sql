-- Of the roles named in $1, those that row-level policies do not bind, each with the reason.
SELECT json_object_agg(rolname, reason) FILTER (WHERE reason IS NOT NULL)
FROM (
    SELECT rolname, CASE
        WHEN rolsuper THEN 'it is a superuser'
        WHEN rolbypassrls THEN 'it has BYPASSRLS'
        ELSE (
            SELECT format('it owns %s, whose policies are not forced', c.oid::regclass) FROM pg_class c
            WHERE c.oid >= 16384 AND relrowsecurity AND NOT relforcerowsecurity AND pg_has_role(r.oid, relowner, 'USAGE')
            LIMIT 1)
        END AS reason
    FROM pg_roles r WHERE rolname = ANY (ARRAY(SELECT json_array_elements_text($1::json))::name[])
) roles
