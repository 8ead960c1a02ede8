//! Agents that must not start, or must not get in.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gridiron_shared::config::Secret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::limits::MAX_PENDING_HANDSHAKES;

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

async fn assert_refused(config: &Config, cause: &str) {
    let error = refusal(config).await;
    assert!(error.message.contains(cause), "{error}");
}

pub async fn assert_refused_untouched(config: &Config, cause: &str) {
    fs::create_dir_all(&config.data_dir).unwrap();
    let before = files(&config.data_dir);
    assert_refused(config, cause).await;
    assert!(files(&config.data_dir) == before, "files changed");
}

fn other_secret(config: Config) -> Config {
    Config { secret: Some("the secret of another cluster".to_owned().into()), ..config }
}

#[tokio::test]
async fn a_wrong_secret_or_another_cluster_is_refused_with_its_files_untouched() {
    let site = Site::new();
    let cluster = start_all([site.lone(1)]).await;
    assert_refused_untouched(&other_secret(site.joiner(2, 1)), "different cluster secret").await;

    stop_all(start_all([site.lone(3)]).await).await;
    assert_refused_untouched(&site.joiner(3, 1), "belongs to another cluster").await;
    assert_refused_untouched(&other_secret(site.joiner(3, 1)), "different cluster secret").await;
    assert_eq!(cluster[0].peers().len(), 1);
}

#[tokio::test]
async fn a_founder_with_the_wrong_secret_stops_no_other() {
    let site = Site::new();
    let (first, wrong) = (start(&site.founder(1, 2)).await, start(&other_secret(site.founder(2, 2))).await);
    until(&first, |node| node.awaited().iter().any(|awaited| awaited.contains("different cluster secret"))).await;
    stop(wrong).await;
    all_up(&[first, start(&site.founder(2, 2)).await]).await;
}

#[tokio::test]
async fn a_name_in_use_is_refused() {
    let site = Site::new();
    let named = |name: &str, config| Config { name: Some(name.into()), ..config };
    let waiting = start(&site.founder(2, 2)).await;
    assert_refused(&named("n2", site.founder(3, 2)), "already has the name n2").await;

    let nodes = [start(&site.founder(1, 2)).await, waiting];
    all_up(&nodes).await;
    for name in ["n1", "n2"] {
        assert_refused_untouched(&named(name, site.joiner(3, 2)), &format!("already has a node with the name {name}"))
            .await;
    }
    assert_eq!(nodes[0].map().members.len(), 2);
    all_up(&[start(&site.joiner(3, 2)).await]).await;
}

#[tokio::test]
async fn a_member_that_was_replaced_is_refused() {
    let site = Site::new();
    let mut nodes = start_all([site.lone(1), site.joiner(2, 1)]).await;
    stop(nodes.remove(1)).await;
    nodes.push(start(&Config { name: Some("n2".into()), ..site.joiner(3, 1) }).await);
    all_up(&nodes).await;
    assert_eq!(nodes[0].map().members.len(), 2);
    assert_refused_untouched(&site.joiner(2, 1), "has been replaced").await;
}

#[tokio::test]
async fn a_data_directory_serves_one_agent() {
    let site = Site::new();
    let node = start_all([site.lone(1)]).await.remove(0);
    until(&node, |node| !node.core.identity.lock().addresses.is_empty()).await;
    assert_refused(&site.moved(site.lone(1), 2), "already in use by another agent").await;
    assert_refused(&site.moved(site.lone(2), 1), "could not bind the cluster port").await;

    let copy = Config { name: None, ..site.lone(3) };
    fs::create_dir_all(copy.data_dir.join("membership")).unwrap();
    for (path, bytes) in files(&site.lone(1).data_dir) {
        fs::write(copy.data_dir.join("membership").join(path.file_name().unwrap()), bytes).unwrap();
    }
    assert_refused_untouched(&copy, "is a copy of that of node n1").await;
    stop(node).await;
    assert_refused_untouched(&Config { name: Some("other".into()), ..site.lone(1) }, "belongs to node n1").await;
}

#[tokio::test]
async fn missing_damaged_and_newer_files_stop_the_agent() {
    let site = Site::new();
    let config = site.lone(1);
    stop_all(start_all([config.clone()]).await).await;
    let [identity, raft] = ["identity.json", "raft.redb"].map(|name| config.data_dir.join("membership").join(name));
    let (identity_text, raft_bytes) = (fs::read_to_string(&identity).unwrap(), fs::read(&raft).unwrap());

    fs::write(&identity, identity_text.replace("\"format\": 2", "\"format\": 3")).unwrap();
    assert_refused_untouched(&config, "has format 3").await;
    fs::write(&identity, &identity_text[..20]).unwrap();
    assert_refused_untouched(&config, "identity.json is damaged").await;
    fs::write(&identity, identity_text.replace("\"n1\"", "\"m1\"")).unwrap();
    assert_refused_untouched(&config, "identity.json is damaged").await;
    fs::remove_file(&identity).unwrap();
    assert_refused_untouched(&config, "could not read").await;
    fs::write(&identity, identity_text).unwrap();

    let renamed =
        raft_bytes.iter().enumerate().map(|(at, &byte)| if raft_bytes[at..].starts_with(b"UTC") { b'X' } else { byte });
    for damaged in [renamed.collect(), raft_bytes[..10_000].to_vec(), Vec::new(), vec![7; raft_bytes.len()]] {
        fs::write(&raft, damaged).unwrap();
        assert_refused(&config, "raft.redb is damaged").await;
    }
    fs::remove_file(&raft).unwrap();
    assert_refused_untouched(&config, "raft.redb is missing").await;
}

#[tokio::test]
async fn damage_to_any_page_of_the_raft_file_is_refused_or_harmless() {
    let site = Site::new();
    let node = start_all([site.lone(1)]).await.remove(0);
    let (path, state) = (node.core.home.raft_file(), node.core.published.state.borrow().clone());
    stop(node).await;
    let whole = fs::read(&path).unwrap();
    let in_use = whole.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|byte| *byte != 0));
    let mut refusals = 0;
    for at in in_use.flat_map(|(page, _)| [2, 20, 70].map(|offset| page * 4096 + offset)) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        fs::write(&path, damaged).unwrap();
        match raft::RaftFile::open(&path, false, Default::default()).await {
            Ok(file) => assert_eq!(file.furthest_state().state, state, "damage at {at}"),
            Err(error) => {
                assert!(error.message.contains("is damaged") && !error.message.contains("panic"), "{at}: {error}");
                refusals += 1;
            }
        }
        // The file closes once its writer has noticed that it is dropped.
        tokio::task::yield_now().await;
    }
    assert!(refusals > 0);
}

#[tokio::test]
async fn only_a_new_lone_agent_makes_its_own_credentials() {
    let site = Site::new();
    let bare = |config| Config { secret: None, admin_password: None, ..config };
    assert_refused_untouched(&bare(site.joiner(2, 1)), "the cluster secret is needed").await;

    stop_all(start_all([bare(site.lone(1))]).await).await;
    let [secret, password] = ["secret", "admin-password"].map(|name| site.lone(1).data_dir.join(name));
    for file in [&secret, &password] {
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_ne!(fs::read(&secret).unwrap(), fs::read(&password).unwrap());
    start_all([bare(site.lone(1)), Config { secret: Some(Secret::from_file(&secret).unwrap()), ..site.joiner(2, 1) }])
        .await;
}

#[tokio::test]
async fn strangers_on_the_cluster_port_are_dropped_and_keep_nobody_out() {
    let site = Site::new();
    let first = start_all([site.lone(1)]).await.remove(0);
    let connect = async || TcpStream::connect(site.lone(1).cluster_address()).await.unwrap();
    for input in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"GRIDIRON\0\x02\x01 and then no TLS", b"GRIDIRON\xff\xff\x01"] {
        let (mut stranger, mut reply) = (connect().await, Vec::new());
        stranger.write_all(input).await.unwrap();
        let _ = tokio::time::timeout(PATIENCE, stranger.read_to_end(&mut reply)).await.expect("to be dropped");
        assert!(reply.len() < 32, "it was told {reply:?}");
    }
    let mut idle = Vec::new();
    for _ in 0..MAX_PENDING_HANDSHAKES + 8 {
        idle.push(connect().await);
    }
    let nodes = [first, start(&site.joiner(2, 1)).await];
    all_up(&nodes).await;
    assert_eq!(nodes[0].core.directory().others().len(), 1);
}
