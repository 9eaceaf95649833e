CREATE ROLE reader;
CREATE ROLE gateway LOGIN NOINHERIT IN ROLE reader;
CREATE TABLE devices (id int PRIMARY KEY, tenant text, name text);
INSERT INTO devices VALUES (1, 'acme', 'press'), (2, 'globex', 'lathe');
ALTER TABLE devices ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON devices USING (tenant = current_setting('app.tenant'));
CREATE TABLE unrelated (n int);
GRANT ALL ON devices, unrelated TO reader;
