//! Logging in, and what a client may ask for as it does.

use super::wire::Wire;
use crate::harness::{ADMIN_PASSWORD, Client, Cluster, describe_error};

async fn refusal(url: &str) -> String {
    describe_error(&Client::connect(url).await.err().unwrap_or_else(|| panic!("{url} was let in")))
}

#[tokio::test]
async fn only_the_admin_with_the_password_reaches_the_database() {
    let cluster = Cluster::start(1).await;
    let url = cluster.agents[0].url();
    let wrong_password = url.replace(ADMIN_PASSWORD, "wrong");
    assert_eq!(refusal(&wrong_password).await, "28P01: password authentication failed for user \"admin\"");
    assert_eq!(refusal(&url.replace("admin:", "ann:")).await, "28P01: password authentication failed for user \"ann\"");
    assert_eq!(refusal(&url.replace("/gridiron", "/other")).await, "3D000: database \"other\" does not exist");
    assert!(refusal(&wrong_password.replace("/gridiron", "/other")).await.starts_with("28P01"));
}

#[tokio::test]
async fn nothing_but_a_small_password_message_is_read_before_the_login() {
    let cluster = Cluster::start(1).await;
    let faults: [(&[u8], &str); 3] =
        [(b"Q\0\0\0\x0dSELECT 1\0", "FATAL 08P01"), (b"p\0\0\0\x05\0", "FATAL 08P01"), (b"p\0\x01\0\0", "FATAL 54000")];
    for (bytes, expected) in faults {
        let mut wire = Wire::open(&cluster.agents[0].url()).await;
        wire.start(0, &[]).await;
        assert_eq!(wire.reply().await, "Message R");
        wire.send_bytes(bytes).await;
        assert_eq!([wire.reply().await, wire.reply().await], [expected, "Closed"], "{}", bytes.escape_ascii());
    }
}

#[tokio::test]
async fn a_client_that_never_finishes_logging_in_is_dropped() {
    let cluster = Cluster::start(1).await;
    Wire::open(&cluster.agents[0].url()).await.converse("< FATAL 57014\n< Closed").await;
}

#[tokio::test]
async fn a_client_that_asks_for_tls_or_a_newer_protocol_is_offered_what_there_is() {
    let cluster = Cluster::start(1).await;
    let mut wire = Wire::open(&cluster.agents[0].url()).await;
    wire.send_bytes(&[8, 80_877_103].map(u32::to_be_bytes).concat()).await;
    assert_eq!(wire.byte().await, Some(b'N'));
    wire.start(2, &["_pq_.novelty", "on"]).await;
    assert_eq!(wire.reply().await, "Version 0x30000, 1 options refused");
    wire.authenticate().await;
    let mut greeting = Vec::new();
    while greeting.last().is_none_or(|reply| reply != "Ready I") {
        greeting.push(wire.reply().await);
    }
    for setting in ["client_encoding=UTF8", "DateStyle=ISO, MDY", "integer_datetimes=on", "server_version=15."] {
        assert!(greeting.iter().any(|reply| reply.starts_with(&format!("Setting {setting}"))), "{greeting:?}");
    }
}

#[tokio::test]
async fn reset_returns_to_the_settings_of_the_login() {
    let mut cluster = Cluster::plan(1);
    cluster.agents[0].argument("--time-zone", "Asia/Tokyo");
    cluster.start_all().await;
    let url = cluster.agents[0].url();
    let client = Client::connect(&format!("{url}?application_name=app&options=-c%20statement_timeout%3D1h")).await;
    let client = client.expect("a login");
    client.run("SET TIME ZONE 'UTC'; SET application_name = other; SET statement_timeout = 0; RESET ALL").await;
    for (name, value) in [("TimeZone", "Asia/Tokyo"), ("application_name", "app"), ("statement_timeout", "1h")] {
        assert_eq!(client.row(&format!("SHOW {name}")).await, value);
    }
    assert!(refusal(&format!("{url}?options=-c%20client_encoding%3DSJIS%20-c%20x%3D1")).await.starts_with("0A000"));
}
