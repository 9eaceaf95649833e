-- A digest of definitions, grants and roles. Temporary objects, and what VACUUM or TRUNCATE changes, are left out.
WITH spaces AS (
    SELECT oid, xmin FROM pg_namespace WHERE nspname !~ '^pg_(temp|toast)'
), relations AS (
    SELECT * FROM pg_class
    WHERE oid >= 16384 AND relkind NOT IN ('i', 'I') AND relnamespace IN (SELECT oid FROM spaces)
), facts(fact) AS (
    SELECT concat('n', oid, ':', xmin) FROM spaces
    UNION ALL SELECT ROW(oid, relname, relnamespace, relowner, relacl, relrowsecurity, relforcerowsecurity, reloptions,
        relpartbound)::text FROM relations
    UNION ALL SELECT ROW(attrelid, attnum, attname, atttypid, atttypmod, attnotnull, attcollation, attacl)::text
        FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN (SELECT oid FROM relations)
    UNION ALL SELECT concat('k', oid, ':', xmin) FROM pg_constraint
        WHERE oid >= 16384 AND connamespace IN (SELECT oid FROM spaces)
    UNION ALL SELECT concat('f', oid, ':', xmin) FROM pg_proc
        WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM spaces)
    UNION ALL SELECT concat('t', oid, ':', xmin) FROM pg_type
        WHERE oid >= 16384 AND typtype <> 'c' AND typcategory <> 'A' AND typnamespace IN (SELECT oid FROM spaces)
    UNION ALL SELECT concat('v', oid, ':', xmin) FROM pg_rewrite
        WHERE oid >= 16384 AND ev_class IN (SELECT oid FROM relations)
    UNION ALL SELECT concat('p', oid, ':', xmin) FROM pg_policy
    UNION ALL SELECT concat('e', oid, ':', xmin) FROM pg_enum
    UNION ALL SELECT concat('o', oid, ':', xmin) FROM pg_operator WHERE oid >= 16384
    UNION ALL SELECT concat('c', oid, ':', xmin) FROM pg_cast WHERE oid >= 16384
    UNION ALL SELECT concat('d', objoid, ':', objsubid, ':', xmin) FROM pg_description WHERE objoid >= 16384
    UNION ALL SELECT concat('i', inhrelid, ':', inhparent, ':', inhdetachpending) FROM pg_inherits
    UNION ALL {{access}}
)
SELECT to_json(left(encode(sha256(convert_to(sum(hashtextextended(fact COLLATE "C", 0))::text, 'UTF8')), 'hex'), 16))
FROM facts
