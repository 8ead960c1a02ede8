//! A flipped bit in an arena, a manifest or the log is never served, and is repaired from the other copy.

use std::fs;
use std::path::{Path, PathBuf};

use super::{NEVER, REPLICATED_SHARD, start_with_rows};
use crate::harness::{Agent, Cluster, Placement, damage, eventually};
use crate::workload::Workload;

async fn start() -> (Cluster, Workload, Placement) {
    let (cluster, load) = start_with_rows(Cluster::plan(3).with("--replace-after", NEVER)).await;
    let placement = cluster.placements(0).await.remove(0);
    (cluster, load, placement)
}

/// A place in the text of a row, which every check of the workload reads.
fn in_a_row(bytes: &[u8]) -> usize {
    bytes.windows(5).position(|text| text.starts_with(b"row ") && text[4].is_ascii_digit()).expect("a row") + 4
}

/// Returns the arena's path and its right bytes.
fn damage_arena(agent: &Agent, shard: u16) -> (PathBuf, Vec<u8>) {
    let path = agent.arenas_of(shard).into_iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let bytes = fs::read(&path).unwrap();
    damage(&path, in_a_row);
    (path, bytes)
}

fn damage_manifest(agent: &Agent, shard: u16) {
    damage(&agent.data_directory.join(format!("shards/{shard}.manifest")), |bytes| bytes.len() - 1);
}

fn damage_log(agent: &Agent) {
    damage(&agent.files("log", "log")[0], in_a_row);
}

async fn wait_until_repaired(path: &Path, bytes: &[u8]) {
    eventually(&format!("{} to be repaired", path.display()), async || match fs::read(path) {
        Ok(found) if found == bytes => Ok(()),
        _ => Err("it is not".to_owned()),
    })
    .await;
}

/// Waits for a `damaged` event about the node, and a later one of the kind `remedy`.
async fn wait_for_events(cluster: &Cluster, node: usize, remedy: &str) {
    let name = &cluster.agents[node].name;
    let sql = format!(
        "SELECT min(number) FILTER (WHERE kind = 'damaged') < max(number) FILTER (WHERE kind = '{remedy}')
         FROM gridiron.events WHERE node = '{name}'"
    );
    cluster.connect(node).await.wait_for_rows(&sql, &["t"]).await;
}

/// Restarts everything and takes the shard's other copy away, so that only the files of `node` can give its rows.
async fn check_files_of(node: usize, cluster: &mut Cluster, load: &Workload, placement: &Placement) {
    cluster.wait_until_settled().await;
    cluster.kill_all();
    cluster.start_all().await;
    cluster.agents[placement.holders().find(|&holder| holder != node).unwrap()].kill();
    load.check_everything(cluster).await;
    cluster.start_all().await;
}

#[tokio::test]
async fn a_read_that_finds_a_damaged_arena_gets_the_right_rows_and_has_it_repaired() {
    let (mut cluster, load, Placement { shard, primary, .. }) = start().await;
    cluster.kill_all();
    let damaged = [shard, REPLICATED_SHARD].map(|shard| damage_arena(&cluster.agents[primary], shard));
    cluster.start_all().await;
    load.check_everything(&cluster).await;
    for (path, bytes) in damaged {
        wait_until_repaired(&path, &bytes).await;
    }
    wait_for_events(&cluster, primary, "repaired").await;
}

#[tokio::test]
async fn verify_repairs_the_files_of_running_primaries_and_backups() {
    let (mut cluster, load, placement) = start().await;
    for node in placement.holders() {
        let (path, bytes) = damage_arena(&cluster.agents[node], placement.shard);
        let findings = cluster.console(0, &["verify"]).await.success();
        let file = path.file_name().unwrap().to_str().unwrap();
        assert!(findings.contains(file) && findings.contains(&cluster.agents[node].name), "{findings}");
        assert!(fs::read(&path).unwrap() == bytes);

        damage_manifest(&cluster.agents[node], placement.shard);
        let findings = cluster.console(0, &["verify"]).await.success();
        assert!(findings.contains(".manifest"), "{findings}");

        load.write_to_each_table(&cluster.connect(0).await, 500).await;
        load.write_to_each_table(&cluster.connect(0).await, 1).await;
        damage_log(&cluster.agents[node]);
        let findings = cluster.console(0, &["verify"]).await.success();
        assert!(findings.contains(".log"), "{findings}");
        assert_eq!(cluster.console(0, &["verify", "--format", "json"]).await.success().trim(), "[]");
        check_files_of(node, &mut cluster, &load, &placement).await;
    }
}

#[tokio::test]
async fn a_damaged_backup_that_is_promoted_gives_an_error_until_the_other_copy_returns() {
    let (mut cluster, load, Placement { shard, primary, backups }) = start().await;
    cluster.agents[primary].pause();
    let (path, bytes) = damage_arena(&cluster.agents[backups[0]], shard);
    cluster.agents[primary].kill();
    let error = cluster.connect(backups[0]).await.error("SELECT max(note) FROM partitioned").await;
    assert_eq!(error.code().code(), "XX001", "{error}");
    cluster.start_all().await;
    load.check_everything(&cluster).await;
    wait_until_repaired(&path, &bytes).await;
}

#[tokio::test]
async fn a_node_that_starts_with_a_damaged_manifest_is_refilled() {
    refill_primary_then_backup(damage_manifest).await;
}

#[tokio::test]
async fn a_node_that_starts_with_a_damaged_log_is_refilled() {
    refill_primary_then_backup(|agent, _| damage_log(agent)).await;
}

async fn refill_primary_then_backup(spoil: fn(&Agent, u16)) {
    let (mut cluster, load, placement) = start().await;
    for node in placement.holders() {
        load.write_to_each_table(&cluster.connect(0).await, 500).await;
        // A record is known to have been synced only from a later one.
        load.write_to_each_table(&cluster.connect(0).await, 1).await;
        cluster.kill_all();
        spoil(&cluster.agents[node], placement.shard);
        cluster.start_all().await;
        load.check_everything(&cluster).await;
        wait_for_events(&cluster, node, "copy_added").await;
        check_files_of(node, &mut cluster, &load, &placement).await;
    }
}

#[tokio::test]
async fn a_node_with_a_damaged_log_and_a_last_copy_stops_with_its_files_untouched() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3).with("--backups", "0")).await;
    let agent = &mut cluster.agents[1];
    agent.kill();
    let whole = agent.image();
    damage_log(agent);
    let store = |agent: &Agent| ["log", "shards"].map(|folder| agent.image_of(folder));
    let before = store(agent);
    agent.assert_stops(".log\" in the data directory is damaged").await;
    assert!(store(agent) == before, "files changed");

    agent.restore(&whole);
    cluster.start_all().await;
    load.check_everything(&cluster).await;
}
