//! URLs, hosts and passwords.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{ADMIN_PASSWORD, Cluster, HTTP_PORT, SQL_PORT, finish};

#[tokio::test]
async fn the_password_comes_from_the_url_the_environment_or_the_file() {
    let cluster = Cluster::start(1).await;
    let address = cluster.agents[0].address;
    let run = |password: Option<&str>| {
        let mut command = cluster.sandbox.gridiron();
        command.args(["sql", "--format", "csv", "-c", "SELECT 1 AS one"]);
        command.args(["--url", &format!("postgresql://{address}:{SQL_PORT}")]);
        command.envs(password.map(|password| ("PGPASSWORD", password)));
        finish(command)
    };
    assert!(run(None).await.failure().contains("wants a password for user admin"));
    assert!(run(Some("wrong")).await.failure().contains("28P01"));
    assert_eq!(run(Some(ADMIN_PASSWORD)).await.success(), "one\n1\n");

    let lines = format!("other:*:*:*:wrong\n{address}:{SQL_PORT}:gridiron:admin:{ADMIN_PASSWORD}\n");
    let file = cluster.sandbox.write(".pgpass", lines);
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(run(None).await.failure().contains("others can read it"));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    assert_eq!(run(None).await.success(), "one\n1\n");
}

#[tokio::test]
async fn hosts_are_tried_in_turn_and_each_failure_is_named() {
    let mut cluster = Cluster::start(1).await;
    let (absent, present) = (cluster.sandbox.address(9), cluster.agents[0].address);
    let url = format!("postgresql://admin:{ADMIN_PASSWORD}@{absent}:{SQL_PORT},{present}:{SQL_PORT}/gridiron");
    let arguments = ["--url", &url, "node", "list", "--format", "csv"];
    assert!(cluster.console(0, &arguments).await.success().contains("\nn1,up,data,"));

    let wrong_port = format!("postgresql://{present}:{HTTP_PORT}");
    assert!(cluster.console(0, &["status", "--url", &wrong_port]).await.failure().contains("SQL port?"));

    cluster.kill_all();
    let message = cluster.console(0, &arguments).await.failure();
    assert!([absent, present].iter().all(|host| message.contains(&format!("{host}:{SQL_PORT}: "))), "{message}");
    assert!(!message.contains(ADMIN_PASSWORD));
    assert!(cluster.console(0, &[]).await.failure().contains("needs a terminal"));
}
