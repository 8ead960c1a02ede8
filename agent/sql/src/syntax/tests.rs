use gridiron_values::copy::OptionValue;

use super::*;

fn one(sql: &str) -> Arc<Syntax> {
    let mut statements = parse(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    assert_eq!(statements.len(), 1, "{sql}");
    statements.remove(0).0
}

#[test]
fn a_missing_feature_is_refused_by_name() {
    for (sql, feature) in [
        ("UPDATE t SET a = 1", "UPDATE"),
        ("merge into t (id) values (1)", "MERGE"),
        ("CREATE UNIQUE INDEX ON t (a)", "CREATE UNIQUE INDEX"),
        ("CREATE OR REPLACE TEMPORARY VIEW v AS SELECT 1", "CREATE OR REPLACE TEMPORARY VIEW"),
        ("CREATE TEMP TABLE t (a int)", "CREATE TEMP TABLE"),
        ("ALTER TABLE t ADD b int", "ALTER TABLE"),
        ("EXPLAIN DELETE FROM t", "DELETE"),
        ("EXPLAIN (FORMAT json) SELECT 1", "an EXPLAIN format other than TEXT"),
        ("ROLLBACK WORK TO s", "ROLLBACK TO SAVEPOINT"),
        ("CREATE TABLE t (a int DEFAULT 1 CHECK (a > 0))", "a CHECK constraint"),
        ("CREATE TABLE t (a int, CONSTRAINT u UNIQUE (a))", "a UNIQUE constraint"),
        ("CREATE TABLE t (a int REFERENCES u)", "a FOREIGN KEY constraint"),
        ("CREATE TABLE t (a int PRIMARY KEY DEFERRABLE)", "a DEFERRABLE key"),
        ("CREATE TABLE t (a int GENERATED ALWAYS AS IDENTITY)", "a generated or identity column"),
        ("CREATE TABLE t (a int) PARTITION BY HASH (a)", "CREATE TABLE ... PARTITION BY"),
        ("CREATE TABLE t (LIKE u)", "CREATE TABLE ... LIKE"),
        ("INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "INSERT ... ON CONFLICT"),
        ("INSERT INTO t SELECT * FROM u ON CONFLICT DO NOTHING", "INSERT ... ON CONFLICT"),
        ("COPY t FROM STDIN CSV WHERE a > 1", "COPY FROM ... WHERE"),
        ("COPY t FROM PROGRAM 'true'", "COPY with a file or program on the server"),
    ] {
        let Syntax::Refused(error) = &*one(sql) else { panic!("{sql} was accepted") };
        assert_eq!(
            (error.state, &error.message),
            (SqlState::FEATURE_NOT_SUPPORTED, &format!("{feature} is not supported"))
        );
    }
}

#[test]
fn no_statement_ignores_what_follows_it() {
    for sql in [
        "CREATE TABLE t (a int NOT NULL DEFAULT 1) WITH (backups = 0)",
        "CREATE TABLE t AS SELECT 1 WITH NO DATA",
        "DROP TABLE a, b CASCADE",
        "ALTER CLUSTER SET backups TO 2",
        "ALTER CLUSTER REMOVE NODE n1",
        "ALTER CLUSTER RECOVER ACCEPT LOSS",
        "INSERT INTO t DEFAULT VALUES",
        "INSERT INTO t VALUES (1) RETURNING a AS b",
        "COPY t FROM STDIN (FORMAT csv)",
        "COPY t TO STDOUT CSV",
        "BEGIN READ ONLY",
        "COMMIT AND NO CHAIN",
        "SET a.b = 1",
        "SHOW TIME ZONE",
        "EXECUTE p (1)",
        "DISCARD ALL",
    ] {
        assert!(!matches!(*one(sql), Syntax::Refused(_)), "{sql}");
        let error = parse(&format!("{sql} extra")).unwrap_err();
        assert_eq!((error.state, error.position), (SqlState::SYNTAX_ERROR, Some(sql.len() as u32 + 2)), "{sql}");
    }
}

#[test]
fn a_default_is_kept_as_written_and_ends_before_the_next_constraint() {
    let defaults = ["0", "NULL", "'é, )' || E'\\''", "CASE WHEN 1 IS NOT NULL THEN NULL END", "now() /* ! */ + '1 h'"];
    let columns = defaults.map(|default| format!("c text DEFAULT {default} NOT NULL"));
    let Syntax::CreateTable(CreateTable { contents: TableContents::Columns { columns, .. }, .. }) =
        &*one(&format!("CREATE TABLE t ({})", columns.join(", ")))
    else {
        panic!("not a table of columns");
    };
    let found: Vec<_> = columns.iter().map(|(column, _)| (column.default.as_deref(), column.nullable)).collect();
    assert_eq!(found, defaults.map(|default| (Some(default), false)));
}

#[test]
fn the_two_spellings_of_placement_read_alike() {
    let options = |spelling: &str| match &*one(&format!("CREATE TABLE t (a int) WITH {spelling}")) {
        Syntax::CreateTable(create) => create.options.clone(),
        other => panic!("{other:?}"),
    };
    let expected = options("(template = 'partitioned', backups = 1, affinity_key = 'a, b', wrap_key)");
    assert_eq!(expected.len(), 4);
    assert_eq!(options("\" TEMPLATE = partitioned,\n Backups=1,AFFINITY_KEY='a, b' , wrap_key,\""), expected);
}

#[test]
fn the_old_and_new_options_of_copy_read_alike() {
    let options = |spelling: &str| match &*one(&format!("COPY t TO STDOUT {spelling}")) {
        Syntax::CopyTo(copy) => copy.options.clone(),
        other => panic!("{other:?}"),
    };
    let expected = options("(delimiter ';', null '', format csv, header, force_quote (a, \"B\"), force_null *)");
    assert_eq!(expected[4].1, OptionValue::Columns(vec!["a".into(), "B".into()]));
    assert_eq!(options("WITH DELIMITER AS ';' NULL '' CSV HEADER FORCE QUOTE A, \"B\" FORCE NULL *"), expected);
}
