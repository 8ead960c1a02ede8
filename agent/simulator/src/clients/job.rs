//! What a client sets out to do in one transaction.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::rows::Layout;
use crate::scenario::milliseconds;
use crate::world::World;

/// These are created before the first fault, and never dropped.
const LASTING_TABLES: [(&str, Layout); 3] =
    [("keyed", Layout::Keyed), ("keyless", Layout::Keyless), ("replicated", Layout::Replicated)];

/// Clients race to create, fill and drop these.
const PASSING_TABLES: [(&str, Layout); 3] = [
    ("passing_keyed", Layout::Keyed),
    ("passing_keyless", Layout::Keyless),
    ("passing_replicated", Layout::Replicated),
];

/// One that names a table that does not exist does nothing.
#[derive(Debug)]
pub enum Statement {
    Insert {
        table: &'static str,
        keys: Range<i64>,
    },
    /// Under one snapshot: once, and if there is a pause, again after it.
    Read {
        tables: Vec<&'static str>,
        pause: Option<Duration>,
    },
    Create {
        table: &'static str,
        layout: Layout,
    },
    Drop {
        table: &'static str,
    },
    Think(Duration),
}

pub struct Job {
    pub statements: Vec<Statement>,
    pub commits: bool,
    /// The client goes away after this long, whatever it is waiting for.
    pub hangs_up_after: Option<Duration>,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.statements, if self.commits { "" } else { ", to roll back" })?;
        self.hangs_up_after.map_or(Ok(()), |time| write!(f, ", hanging up after {time:?}"))
    }
}

impl Job {
    fn of(statements: impl IntoIterator<Item = Statement>) -> Job {
        Job { statements: Vec::from_iter(statements), commits: true, hangs_up_after: None }
    }

    pub fn create_lasting_tables(_: &World) -> Job {
        Job::of(LASTING_TABLES.map(|(table, layout)| Statement::Create { table, layout }))
    }

    pub fn write_everywhere(world: &World) -> Job {
        let rows = 4 * usize::from(world.scenario.shards);
        Job::of(LASTING_TABLES.map(|(table, _)| Statement::Insert { table, keys: fresh_keys(world, rows) }))
    }

    pub fn read_everything(_: &World) -> Job {
        let tables = LASTING_TABLES.into_iter().chain(PASSING_TABLES).map(|(table, _)| table).collect();
        Job::of([Statement::Read { tables, pause: None }])
    }

    pub fn drop_everything(_: &World) -> Job {
        Job::of(LASTING_TABLES.into_iter().chain(PASSING_TABLES).map(|(table, _)| Statement::Drop { table }))
    }

    /// A read of the tables that this job uses.
    pub fn echo(&self) -> Job {
        let used = self.statements.iter().flat_map(|statement| match statement {
            Statement::Insert { table, .. } | Statement::Create { table, .. } | Statement::Drop { table } => {
                std::slice::from_ref(table)
            }
            Statement::Read { tables, .. } => tables,
            Statement::Think(_) => &[],
        });
        Job::of([Statement::Read { tables: BTreeSet::from_iter(used.copied()).into_iter().collect(), pause: None }])
    }

    pub fn draw(world: &World) -> Job {
        let dice = world.dice();
        let (table, layout) = dice.one_of(PASSING_TABLES);
        let think = || Statement::Think(idle_time(world));
        let statements = match dice.below(20) {
            0..12 => vec![insert(world)],
            12..14 => vec![insert(world), insert(world), insert(world)],
            14 => vec![insert(world), think(), insert(world), read(world)],
            15 if dice.chance(0.4) => vec![Statement::Drop { table }],
            15 => vec![Statement::Create { table, layout }, Statement::Insert { table, keys: fresh_keys(world, 3) }],
            _ => vec![read(world)],
        };
        let hangs_up_after = dice.chance(0.03).then(|| dice.spread(Duration::from_micros(100), milliseconds(50)));
        Job { statements, commits: dice.chance(0.95), hangs_up_after }
    }
}

/// How long a client leaves its transaction open. Where pauses are bounded, it must not be the cause of one.
fn idle_time(world: &World) -> Duration {
    world.dice().spread(Duration::from_micros(100), milliseconds(if world.scenario.is_gentle { 5 } else { 1500 }))
}

fn fresh_keys(world: &World, count: usize) -> Range<i64> {
    let first = world.clients.last_key.fetch_add(count as i64, Ordering::Relaxed) + 1;
    first..first + count as i64
}

fn any_table(world: &World) -> (&'static str, Layout) {
    let [keyed, keyless, replicated] = if world.dice().chance(0.9) { LASTING_TABLES } else { PASSING_TABLES };
    world.dice().one_of([keyed, keyed, keyed, keyless, replicated])
}

fn insert(world: &World) -> Statement {
    let (dice, (table, layout)) = (world.dice(), any_table(world));
    let mut keys = fresh_keys(world, if dice.chance(0.04) { dice.among(30..=150) } else { dice.one_of([1, 1, 2, 5]) });
    // The keys just before are most likely a transaction's that is still open.
    if layout != Layout::Keyless && dice.chance(0.15) {
        keys.start -= dice.among(1..=4) as i64;
    }
    Statement::Insert { table, keys }
}

fn read(world: &World) -> Statement {
    let dice = world.dice();
    let mut tables: Vec<_> = (0..dice.one_of([1, 1, 3])).map(|_| any_table(world).0).collect();
    tables.sort_unstable();
    tables.dedup();
    Statement::Read { tables, pause: dice.chance(0.2).then(|| idle_time(world)) }
}
