-- On the database host: sudo -u postgres psql < database.sql
-- bouncebox creates its tables itself. `openssl rand -hex 24` makes a password that a URL can hold as it is.
CREATE ROLE bouncebox LOGIN PASSWORD 'PASSWORD';
CREATE DATABASE bouncebox OWNER bouncebox;
REVOKE ALL ON DATABASE bouncebox FROM PUBLIC;
