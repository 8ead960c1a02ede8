//! `gridiron sql`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{Cluster, finish_with_input, in_time};

#[tokio::test]
async fn commands_and_files_run_in_order_up_to_the_first_error() {
    let cluster = Cluster::start(1).await;
    let script = "\u{feff}-- a note; with a quote '\r\nINSERT INTO t VALUES (1, $$a;b$$);\r\n\
                  COPY t FROM STDIN;\r\n2\tit's\r\n\\.\r\nSELECT\r\n  nope FROM t;\r\nINSERT INTO t VALUES (3, '');";
    let script = cluster.sandbox.write("script.sql", script);
    let create = "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, name text)";
    let run = cluster.console(0, &["sql", "-c", create, "-f", &script, "-c", "INSERT INTO t VALUES (4, '')"]).await;
    assert_eq!(run.stdout, "DROP TABLE\nCREATE TABLE\nINSERT 0 1\nCOPY 1\n");
    let messages = run.failure();
    assert!(messages.starts_with("NOTICE: "), "{messages}");
    assert!(messages.contains("script.sql:6: ERROR 42703: "), "{messages}");
    assert!(messages.contains("LINE 7:   nope FROM t;\n          ^"), "{messages}");
    assert_eq!(cluster.connect(0).await.rows("SELECT * FROM t ORDER BY id").await, ["1 a;b", "2 it's"]);

    let repeated = cluster.console(0, &["sql", "-c", "INSERT INTO t VALUES (1, '')"]).await.failure();
    assert!(repeated.starts_with("ERROR 23505: ") && repeated.contains("\nDETAIL: "), "{repeated}");
}

#[tokio::test]
async fn csv_and_json_keep_types_and_nulls() {
    let cluster = Cluster::start(1).await;
    let mut copy = cluster.console_command(0);
    copy.args(["sql", "--format", "csv", "-c", "CREATE TABLE t (n numeric(5,2), b boolean, s text)"]);
    copy.args(["-c", "COPY t FROM STDIN (FORMAT csv)", "-c", "SELECT * FROM t ORDER BY n"]);
    let data = "1.50,t,\"a,\"\"b\"\"\nc\"\n2.00,f,\"\"\n,,\n";
    assert_eq!(finish_with_input(copy, data.as_bytes()).await.success(), format!("n,b,s\n{data}"));

    let exported = cluster.console(0, &["sql", "-c", "COPY (SELECT * FROM t ORDER BY n) TO STDOUT (FORMAT csv)"]).await;
    assert_eq!(exported.success(), data);

    let mut query = cluster.console_command(0);
    query.args(["sql", "--format", "json"]);
    let printed = finish_with_input(query, b"SET TIME ZONE 'UTC'; SELECT * FROM t ORDER BY n").await.success();
    let expected = json!([
        {"n": 1.5, "b": true, "s": "a,\"b\"\nc"},
        {"n": 2.0, "b": false, "s": ""},
        {"n": null, "b": null, "s": null},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), expected);
}

/// Starts `gridiron sql` on a result with no end in sight, and returns once its rows are flowing.
async fn start_endless(cluster: &Cluster) -> (tokio::process::Child, BufReader<tokio::process::ChildStdout>) {
    let mut command = tokio::process::Command::from(cluster.console_command(0));
    command.args(["sql", "--format", "csv", "-c", "SELECT * FROM generate_series(1, 1000000000000) g"]);
    command.args(["-c", "CREATE TABLE never (id int)"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let mut header = String::new();
    in_time("the first rows", output.read_line(&mut header)).await.unwrap();
    assert_eq!(header, "g\n");
    (child, output)
}

#[tokio::test]
async fn a_closed_pipe_is_quiet_and_ctrl_c_stops_the_script() {
    let cluster = Cluster::start(1).await;
    let (child, output) = start_endless(&cluster).await;
    drop(output);
    let ended = in_time("the end of gridiron sql", child.wait_with_output()).await.unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), Vec::new()));

    let (mut child, mut output) = start_endless(&cluster).await;
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    in_time("the last rows", tokio::io::copy(&mut output, &mut tokio::io::sink())).await.unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(130));
    assert_eq!(cluster.connect(0).await.sqlstate("SELECT * FROM never").await, "42P01");
}
