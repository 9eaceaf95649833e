-- What decides access outside the database's own catalogs. No event trigger fires for any of it.
SELECT ROW(oid, rolname, rolsuper, rolinherit, rolbypassrls, rolcanlogin)::text FROM pg_roles
UNION ALL SELECT m::text FROM pg_auth_members m
UNION ALL SELECT s::text FROM pg_db_role_setting s
UNION ALL SELECT ROW(oid, datdba, datacl)::text FROM pg_database WHERE datname = current_database()
