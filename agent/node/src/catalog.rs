//! The catalog: a hidden table in the replicated shard, so DDL commits and is copied as rows are.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use gridiron_shared::{Error, Result, ShardId, SqlType, Table, TableId, Timestamp};
use gridiron_store::{ReadView, Shape};
use parking_lot::Mutex;

use crate::node::Node;

pub(crate) const TABLE: TableId = TableId(0);

/// A schema's name, a table's name, and the table's definition in postcard.
pub(crate) static SHAPE: LazyLock<Arc<Shape>> = LazyLock::new(|| {
    Arc::new(Shape { table: TABLE, columns: vec![SqlType::Text, SqlType::Text, SqlType::Bytea], key: vec![0, 1] })
});

pub(crate) fn key_of(table: &Table) -> Vec<ArrayRef> {
    [&table.schema, &table.name].map(|name| Arc::new(StringArray::from(vec![name.as_str()])) as ArrayRef).into()
}

pub(crate) fn row_of(table: &Table) -> Result<Vec<ArrayRef>> {
    let definition = postcard::to_stdvec(table).map_err(Error::internal)?;
    Ok([key_of(table), vec![Arc::new(BinaryArray::from_vec(vec![&definition]))]].concat())
}

#[derive(Clone, Default)]
pub struct Catalog {
    schemas: BTreeMap<String, BTreeMap<String, Arc<Table>>>,
}

impl Catalog {
    pub fn table(&self, schema: &str, name: &str) -> Option<&Arc<Table>> {
        self.schemas.get(schema)?.get(name)
    }

    /// By schema and name.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.schemas.values().flat_map(BTreeMap::values)
    }

    pub(crate) fn contains(&self, table: &Table) -> bool {
        self.table(&table.schema, &table.name).is_some_and(|found| found.id == table.id)
    }

    pub(crate) fn insert(&mut self, table: Arc<Table>) {
        self.schemas.entry(table.schema.clone()).or_default().insert(table.name.clone(), table);
    }

    pub(crate) fn remove(&mut self, table: &Table) {
        self.schemas.get_mut(&table.schema).and_then(|tables| tables.remove(&table.name));
    }
}

/// The catalog as last read, and the number of commits to it then and now.
#[derive(Default)]
pub(crate) struct CatalogCache {
    commits: AtomicU64,
    read: Mutex<Option<(u64, Arc<Catalog>)>>,
}

impl CatalogCache {
    pub fn version(&self) -> u64 {
        self.commits.load(Ordering::SeqCst)
    }

    pub fn invalidate(&self) {
        self.commits.fetch_add(1, Ordering::SeqCst);
    }
}

impl Node {
    /// The catalog with every change that has been acknowledged, or that a snapshot at this node's clock would see.
    pub(crate) async fn committed_catalog(&self) -> Result<Arc<Catalog>> {
        self.read_latest(TABLE, || {
            let (mut read, version) = (self.catalog.read.lock(), self.catalog.version());
            match &*read {
                Some((as_of, catalog)) if *as_of == version => Ok(catalog.clone()),
                _ => Ok(read.insert((version, Arc::new(self.read_catalog()?))).1.clone()),
            }
        })
        .await
    }

    fn read_catalog(&self) -> Result<Catalog> {
        let latest = ReadView { timestamp: Timestamp::MAX, ..ReadView::default() };
        let schema = Arc::new(Schema::new(vec![Field::new("definition", DataType::Binary, false)]));
        let mut catalog = Catalog::default();
        for piece in self.store.scan(ShardId::REPLICATED, TABLE, &latest, None)? {
            for block in 0..piece.block_count() {
                for definition in piece.read(block, &[2], &schema)?.column(0).as_binary::<i32>().iter().flatten() {
                    catalog.insert(postcard::from_bytes(definition).map_err(Error::internal)?);
                }
            }
        }
        Ok(catalog)
    }
}
