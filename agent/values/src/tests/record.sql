-- Fills in the results in recorded.tsv from a real PostgreSQL. To add a case, add a line with a type, an input and two
-- empty fields, and run `psql -f record.sql` in this directory.
\set ON_ERROR_STOP on
SET TIME ZONE 'America/New_York';
CREATE TEMP TABLE cases (position serial, type text, input text, output text, binary_output text);
\copy cases (type, input, output, binary_output) FROM 'recorded.tsv' (FORMAT csv, DELIMITER E'\t', QUOTE E'\x01', NULL 'none')
DO $$
DECLARE
    name text;
    send text;
    item record;
BEGIN
    FOR name IN SELECT DISTINCT type FROM cases LOOP
        EXECUTE format('CREATE TEMP TABLE target (value %s)', name);
        send := (SELECT typsend FROM pg_type WHERE oid = name::regtype);
        FOR item IN SELECT * FROM cases WHERE type = name LOOP
            BEGIN
                EXECUTE format($q$INSERT INTO target VALUES (%L) RETURNING concat(value), encode(%s(value), 'hex')$q$, item.input, send)
                    INTO item.output, item.binary_output;
            EXCEPTION WHEN OTHERS THEN
                item.output := SQLERRM;
                item.binary_output := 'error ' || SQLSTATE;
            END;
            INSERT INTO cases VALUES (-item.position, name, item.input, item.output, item.binary_output);
        END LOOP;
        DROP TABLE target;
    END LOOP;
END
$$;
\copy (SELECT type, input, output, binary_output FROM cases WHERE position < 0 ORDER BY position DESC) TO 'recorded.tsv' (FORMAT csv, DELIMITER E'\t', QUOTE E'\x01', NULL 'none')
