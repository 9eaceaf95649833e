-- Names what can change with no commit, as the clock and chance do: among the read policies of the tables in $1, the
-- views in $2, and the SQL texts in $3.
-- A function's body records no dependencies, so each word in a definition is followed as a possible name.
WITH RECURSIVE reached(subject, definition) AS (
    SELECT format('policy %I on %s', polname, polrelid::regclass) COLLATE "C", pg_get_expr(polqual, polrelid) COLLATE "C"
    FROM pg_policy
    WHERE polcmd IN ('r', '*') AND polrelid = ANY (ARRAY(SELECT json_array_elements_text($1::json))::oid[])
    UNION
    SELECT format('view %s', id::oid::regclass), pg_get_viewdef(id::oid) FROM json_array_elements_text($2::json) id
    UNION
    SELECT 'statement', json_array_elements_text($3::json)
    UNION
    SELECT subject, found.definition COLLATE "C"
    FROM reached,
        LATERAL (
            SELECT DISTINCT coalesce(word[1], lower(word[2]), word[4])::name, word[3] IS NOT NULL
            FROM regexp_matches(reached.definition COLLATE "default",
                '(?:"([^"]+)"|([[:alpha:]_][\w$]*))(\s*\()?|([-+*/<>=~!@#%^&|`?]+)', 'g') word
        ) words(name, is_call),
        LATERAL (
            SELECT concat_ws(' ', prosrc, pg_get_function_sqlbody(oid), pg_get_expr(proargdefaults, 0), CASE
                -- The default marking is VOLATILE, so a body that can be read says more.
                WHEN prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('sql', 'plpgsql')) THEN NULL
                -- Any other is judged by the catalog, and stands for the clock if its value moves. STABLE promises
                -- one value for one statement only: a time that comes from no argument moves, and so do statistics.
                WHEN provolatile = 'v' AND prorettype <> 'void'::regtype
                    OR provolatile = 's' AND (starts_with(proname, 'pg_stat_get_')
                        OR pronargs = 0 AND (SELECT typcategory = 'D' FROM pg_type WHERE oid = prorettype))
                    THEN 'current_timestamp'
                END) COLLATE "C"
            FROM pg_proc WHERE proname = name COLLATE "C" AND (is_call OR oid >= 16384)
            UNION ALL
            SELECT oprcode::text FROM pg_operator WHERE oprname = name COLLATE "C" AND oid >= 16384
            UNION ALL
            SELECT pg_get_viewdef(oid) FROM pg_class WHERE relname = name COLLATE "C" AND relkind = 'v' AND oid >= 16384
        ) found(definition)
)
SELECT json_agg(DISTINCT subject) FROM reached
-- The grammar's own words for the clock, and those that a date's text may hold, as in 'tomorrow 10:00 UTC'.
WHERE definition ~* ('\m(current_(date|time|timestamp)|localtime|localtimestamp)\M'
    || '|[''$]([\w\s:+/.,-]*[^a-z_''])?(now|today|tomorrow|yesterday)([^a-z_''][\w\s:+/.,-]*)?[''$]')
