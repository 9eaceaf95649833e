-- A digest of what ALTER DATABASE and ALTER ROLE have set for this login. A session takes these only as it starts.
SELECT to_json(coalesce(sum(hashtextextended(s::text COLLATE "C", 0)), 0)::text) FROM pg_db_role_setting s
WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    AND setrole IN (0, to_regrole(quote_ident(session_user))::oid)
