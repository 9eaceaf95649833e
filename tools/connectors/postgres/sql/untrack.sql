DROP EVENT TRIGGER IF EXISTS toolplane_tracking_ddl;
DROP EVENT TRIGGER IF EXISTS toolplane_tracking_drop;
-- The tables' triggers go with their function.
DROP SCHEMA IF EXISTS toolplane_tracking CASCADE;
