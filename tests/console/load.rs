//! `gridiron load`.

use crate::harness::{Cluster, finish_with_input};

#[tokio::test]
async fn create_keeps_every_value() {
    let cluster = Cluster::start(3).await;
    let text = "\u{feff}ID;Zip Code;Total;Big;Day;Paid;Note\r\n\
                1;01234;10.50;99999999999999999999;2024-02-29;true;\"a;\r\nb\"\r\n\
                2;99999;\"\";1;;FALSE;\"\"\r\n\r\n";
    let file = cluster.sandbox.write("orders.csv", text);
    let loaded = cluster.console(0, &["load", &file, "--table", "Order", "--create", "--primary-key", "id"]).await;
    assert!(loaded.success().starts_with("Loaded 2 rows into Order"));

    let client = cluster.connect(1).await;
    let columns =
        client.rows("SELECT column_name, type FROM gridiron.columns WHERE table_name = 'order' ORDER BY position");
    let expected =
        "id bigint, zip_code text, total numeric(18,2), big numeric(38,0), day date, paid boolean, note text";
    assert_eq!(columns.await.join(", "), expected);
    let expected = [r#"1 01234 10.50 99999999999999999999 2024-02-29 t "a;\r\nb""#, "2 99999 NULL 1 NULL f (empty)"];
    assert_eq!(client.rows("SELECT * FROM \"order\" ORDER BY id").await, expected);

    let again = cluster.console(0, &["load", &file, "--table", "order", "--create"]).await.failure();
    assert!(again.contains("42P07") && again.contains("Leave out --create"), "{again}");
}

#[tokio::test]
async fn columns_match_by_name_from_a_pipe() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY, absent int, full_name text)").await;
    let load = |table: &str, flags: &[&str]| {
        let mut command = cluster.console_command(0);
        command.args(["load", "-", "--table", table]).args(flags);
        finish_with_input(command, b"Full Name\textra\t ID\nann\tx\t1\n")
    };
    assert!(load("t", &[]).await.failure().contains("\"extra\" is not in table"));
    assert!(load("u", &[]).await.failure().contains("Add --create"));
    load("t", &["--ignore-column", "extra"]).await.success();
    load("u", &["--create"]).await.success();
    assert_eq!(client.row("SELECT * FROM t, u").await, "1 NULL ann ann x 1");
}

#[tokio::test]
async fn a_late_fault_is_named_by_its_place_in_the_file_and_leaves_nothing() {
    let cluster = Cluster::start(3).await;
    let client = cluster.connect(2).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY, note text, amount int)").await;
    // The header, a blank line and a quoted line break put each row three lines past its number.
    let rows = |numbers: std::ops::Range<u32>| numbers.map(|number| format!("{number},x,1\n")).collect::<String>();
    let file = |fault: &str| {
        let text = format!("id,note,amount\n\n1,\"a\nb\",1\n{}{fault}\n{}", rows(2..39_998), rows(40_000..50_000));
        cluster.sandbox.write("t.csv", text)
    };
    for (fault, flags, cause) in [
        ("39998,x,oops", &["--table", "t"][..], "CONTEXT: line 40001, column amount"),
        ("39998,x", &["--table", "t"], "CONTEXT: line 40001"),
        ("39998,\"x,1", &["--table", "t"], "line 40001, column 2: a quote is never closed"),
        ("7,x,1", &["--table", "t"], "23505"),
        ("7,x,1", &["--table", "fresh", "--create", "--primary-key", "id"], "23505"),
    ] {
        let message = cluster.console(0, &[&["load", &file(fault)], flags].concat()).await.failure();
        assert!(message.contains("nothing was loaded") && message.contains(cause), "{fault}: {message}");
    }
    assert_eq!(client.row("SELECT count(*) FROM t").await, "0");
    assert_eq!(client.sqlstate("SELECT * FROM fresh").await, "42P01");

    cluster.console(0, &["load", &file("39998,x,1"), "--table", "t"]).await.success();
    assert_eq!(client.row("SELECT count(*), sum(amount) FROM t").await, "49998 49998");
}

#[tokio::test]
async fn with_no_header_the_table_says_whether_a_last_separator_starts_a_column() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE two (id int, name text); CREATE TABLE three (id int, name text, note text)").await;
    let load = async |table: &str, rows: String| {
        let mut command = cluster.console_command(0);
        command.args(["load", "-", "--no-header", "--table", table]);
        finish_with_input(command, rows.as_bytes()).await
    };
    let rows: String = (1..=2000).map(|id| format!("{id}|ann|\n")).collect();
    load("two", rows.clone()).await.success();
    load("three", rows.clone()).await.success();
    assert!(load("two", rows + "0|bo|late\n").await.failure().contains("line 2001 has 3 fields"));
    assert_eq!(client.row("SELECT count(*), max(name) FROM two").await, "2000 ann");
    assert_eq!(client.row("SELECT count(*), count(note) FROM three").await, "2000 0");
}

#[tokio::test]
async fn an_ambiguous_date_is_refused_however_late_it_comes() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (day date, moment timestamptz)").await;
    let load = async |last: &str, flags: &[&str]| {
        let mut command = cluster.console_command(0);
        command.args(["load", "-", "--table", "t"]).args(flags);
        let clean = "2024-01-31,2024-01-31 10:00\n".repeat(3000);
        finish_with_input(command, format!("day,moment\n{clean}{last}\n{clean}").as_bytes()).await
    };
    for last in ["01/02/2024,", "1.2.24,", "25-12-2024,", ",01/02/2024 10:00"] {
        let complaint = load(last, &[]).await.failure();
        assert!(complaint.contains("line 3002") && complaint.contains("--date-order"), "{complaint}");
    }
    load("1 Feb 2024,2024/02/01 10:00", &[]).await.success();
    load("01/02/2024,", &["--date-order", "dmy"]).await.success();
    assert_eq!(
        client.rows("SELECT day, count(*) FROM t GROUP BY 1 ORDER BY 1").await,
        ["2024-01-31 12000", "2024-02-01 2"]
    );
}
