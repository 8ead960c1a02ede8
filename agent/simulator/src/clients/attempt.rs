//! One try at a job, through a real transaction, with each step told to the history.

use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select, try_join_all};
use gridiron_cluster::{Liveness, Member};
use gridiron_node::{Host, Node, Snapshot, Transaction};
use gridiron_shared::{Error, ShardId, SqlState, Table, bail};

use super::{Job, Statement};
use crate::agent::Agent;
use crate::history::Reading;
use crate::rows::{self, AttemptId, SCHEMA, Scanned};
use crate::verdict::{Rule, Violation, broken};

pub enum Failure {
    /// What a client would be told.
    Refused(Error),
    Broken(Violation),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Refused(error)
    }
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Failure {
        Failure::Broken(violation)
    }
}

pub struct Attempt<'a> {
    agent: &'a Arc<Agent>,
    id: AttemptId,
    transaction: Transaction,
    has_written: bool,
}

impl Attempt<'_> {
    /// Gives what the job read last.
    pub async fn run(agent: &Arc<Agent>, node: &Arc<Node>, job: &Job) -> Result<Vec<Reading>, Failure> {
        let id = agent.world.history.lock().begin();
        tracing::info!("attempt {id} begins: {job}");
        let outcome = Attempt { agent, id, transaction: node.begin(), has_written: false }.carry_out(job).await;
        match &outcome {
            Ok(_) => tracing::info!("attempt {id} is done"),
            Err(Failure::Refused(error)) => tracing::info!("attempt {id} fails with {}: {error}", error.state),
            Err(Failure::Broken(_)) => tracing::info!("attempt {id} finds a violation"),
        }
        outcome
    }

    async fn carry_out(mut self, job: &Job) -> Result<Vec<Reading>, Failure> {
        let (world, mut readings) = (&self.agent.world, Vec::new());
        for statement in &job.statements {
            self.transaction.next_statement();
            match statement {
                Statement::Insert { table, keys } => self.insert(table, keys).await?,
                Statement::Read { tables, pause } => readings = self.read(tables, *pause).await?,
                Statement::Create { table, layout } => {
                    let table = self.transaction.create_table(rows::define(table, *layout)).await?;
                    world.history.lock().creates(self.id, &table);
                    self.has_written = true;
                }
                Statement::Drop { table } => self.drop_table(table).await?,
                Statement::Think(time) => world.sleep(*time).await,
            }
        }
        if job.commits {
            self.commit().await?;
        }
        Ok(readings)
    }

    async fn commit(self) -> Result<(), Failure> {
        let (world, id) = (&self.agent.world, self.id);
        world.history.lock().asks_to_commit(id);
        match self.transaction.commit().await {
            Ok(()) if !self.has_written => Ok(()),
            Ok(()) => {
                world.history.lock().acknowledged(id);
                world.count("work", "commits");
                Ok(())
            }
            Err(error) => {
                if error.state != SqlState::STATEMENT_COMPLETION_UNKNOWN {
                    world.history.lock().refused(id)?;
                }
                Err(error.into())
            }
        }
    }

    /// Those of the named tables that exist.
    async fn look_up(&self, names: &[&str]) -> Result<Vec<Arc<Table>>, Failure> {
        let history = &self.agent.world.history;
        let begun = history.lock().moment();
        let catalog = self.transaction.catalog().await?;
        history.lock().check_catalog(self.id, begun, &Vec::from_iter(catalog.tables().cloned()))?;
        Ok(names.iter().filter_map(|name| catalog.table(SCHEMA, name).cloned()).collect())
    }

    async fn drop_table(&mut self, name: &str) -> Result<(), Failure> {
        let Some(table) = self.look_up(&[name]).await?.pop() else { return Ok(()) };
        self.agent.world.history.lock().drops(self.id, &table);
        self.has_written = true;
        Ok(self.transaction.drop_table(&table).await?)
    }

    async fn insert(&mut self, name: &str, keys: &Range<i64>) -> Result<(), Failure> {
        let Some(table) = self.look_up(&[name]).await?.pop() else { return Ok(()) };
        let (history, keys) = (&self.agent.world.history, Vec::from_iter(keys.clone()));
        history.lock().writes(self.id, &table, &keys);
        self.has_written = true;
        let inserted = self.transaction.insert(&table, rows::columns(self.id, &keys), None).await;
        if inserted.as_ref().is_err_and(|error| error.state == SqlState::UNIQUE_VIOLATION) {
            history.lock().check_key_taken(self.id, &table, &keys)?;
        }
        Ok(inserted?)
    }

    async fn read(&self, names: &[&str], pause: Option<Duration>) -> Result<Vec<Reading>, Failure> {
        let (world, tables) = (&self.agent.world, self.look_up(names).await?);
        let begun = world.history.lock().moment();
        let snapshot = self.transaction.snapshot(&tables).await?;
        let available = snapshot.map().shard_ids().filter(|&shard| snapshot.check_available(shard).is_ok());
        let available = Vec::from_iter(available);
        tracing::info!("attempt {} reads shards {available:?} at {:?}", self.id, snapshot.view().timestamp);
        let scan_all = || try_join_all(tables.iter().map(|table| self.scan_table(&snapshot, table, &available)));
        let readings = scan_all().await?;
        world.history.lock().check_read(self.id, begun, &readings)?;
        world.count("work", "reads");
        if let Some(pause) = pause {
            world.sleep(pause).await;
            if scan_all().await? != readings {
                broken!(Rule::SnapshotChanged, "attempt {} read {names:?} again after {pause:?}", self.id);
            }
        }
        Ok(readings)
    }

    async fn scan_table(&self, snapshot: &Snapshot, table: &Arc<Table>, shards: &[ShardId]) -> Result<Reading, Error> {
        let shards = if table.is_replicated() { &[ShardId::REPLICATED] } else { shards };
        let scanned = try_join_all(shards.iter().map(|&shard| self.scan(snapshot, table, shard))).await?;
        Ok(Reading { table: table.clone(), partitions: BTreeMap::from_iter(shards.iter().copied().zip(scanned)) })
    }

    /// Scans where a query's plan would: a replicated table here, and any other on the primary.
    async fn scan(&self, snapshot: &Snapshot, table: &Arc<Table>, shard: ShardId) -> Result<Scanned, Error> {
        let (table, view) = (table.clone(), snapshot.view());
        let reader = snapshot.map().shards.get(usize::from(shard.0)).map_or(self.agent.id, |placed| placed.primary);
        let scan = move |reader: Arc<Agent>| async move {
            rows::read(&reader.node().await.scan(&table, &[shard], &view).await?)
        };
        let is_down = |member: &Member| member.liveness == Liveness::Down;
        let is_lost = || reader != self.agent.id && self.agent.map().members.get(&reader).is_none_or(is_down);
        match select(pin!(self.agent.clone().ask(reader, scan)), pin!(self.agent.until(is_lost))).await {
            Either::Left((scanned, _)) => scanned?,
            Either::Right(_) => bail!(CONNECTION_FAILURE, "node {reader} is down"),
        }
    }
}
