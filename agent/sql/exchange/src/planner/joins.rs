//! Brings the rows that a join must compare onto one node, by the way that moves fewest, and picks its algorithm.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinSide, JoinType, Result};
use datafusion::logical_expr::logical_plan::builder::build_join_schema;
use datafusion::logical_expr::{Expr, Join};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};

use super::location::{Equalities, Key, Location, Scheme};
use super::placed::{Placed, column_references};
use super::{FEW_ROWS, Planner};
use crate::Plan;
use crate::expressions::compile_filter;
use crate::operators::{Operator, Pacing, Portioning};

/// A hash table of more rows than this is built by all cores, unless the other side is far larger still.
const LARGE_BUILD_ROWS: f64 = 500_000.0;

/// A join of two planned inputs.
struct Pairing {
    kind: JoinType,
    left: Placed,
    right: Placed,
    on: Equalities,
    filter: Option<Expr>,
    /// Both sides have been divided among a node's partitions by the same hash.
    is_partitioned: bool,
}

enum Movement {
    BroadcastLeft,
    BroadcastRight,
    /// Shuffles one side by these of its columns, to where an earlier shuffle has put the other.
    ShuffleLeft(Vec<usize>),
    ShuffleRight(Vec<usize>),
    ShuffleBoth,
    GatherBoth,
}

impl Planner<'_> {
    pub(super) fn join(&mut self, join: &Join, left: Placed, right: Placed) -> Result<Placed> {
        let (keys, nulls, filter) = (&join.on, join.null_equality, join.filter.clone());
        let (left, left_keys) = left.with_columns_for(keys.iter().map(|(left, _)| left), "left key")?;
        let (right, right_keys) = right.with_columns_for(keys.iter().map(|(_, right)| right), "right key")?;
        let mut pairing = Pairing {
            kind: join.join_type,
            left,
            right,
            on: Equalities { left: left_keys, right: right_keys, nulls },
            filter,
            is_partitioned: false,
        };
        if let Some(movement) = pairing.cheapest_movement(self.data_nodes.len() as f64) {
            pairing = self.carry_out(movement, pairing)?;
        }
        // DataFusion holds the left side in memory.
        if pairing.right.rows < pairing.left.rows {
            pairing = pairing.swapped();
        }
        let joined = pairing.partitioned(self.cores)?.finish()?;
        let is_mark = matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark);
        let position = |(at, (qualifier, field)): (usize, _)| match is_mark && at + 1 == join.schema.fields().len() {
            true => Ok(joined.width() - 1),
            false => joined.schema.index_of_column(&(qualifier, field).into()),
        };
        let columns = join.schema.iter().enumerate().map(position).collect::<Result<Vec<_>>>()?;
        joined.keeping(&columns)?.named(&join.schema)
    }

    fn carry_out(&mut self, movement: Movement, mut pairing: Pairing) -> Result<Pairing> {
        match movement {
            Movement::BroadcastLeft => pairing.left = self.broadcast(pairing.left)?,
            Movement::BroadcastRight => pairing.right = self.broadcast(pairing.right)?,
            Movement::ShuffleLeft(columns) => pairing.left = self.shuffle(pairing.left, &columns)?,
            Movement::ShuffleRight(columns) => pairing.right = self.shuffle(pairing.right, &columns)?,
            Movement::ShuffleBoth => {
                pairing.left = self.shuffle(pairing.left, &pairing.on.left)?;
                pairing.right = self.shuffle(pairing.right, &pairing.on.right)?;
                pairing.is_partitioned = true;
            }
            Movement::GatherBoth => {
                pairing.left = self.gather(pairing.left)?;
                pairing.right = self.gather(pairing.right)?;
            }
        }
        Ok(pairing)
    }
}

/// Whether each node may hold a whole copy of the right side: whether its rows come out only by matching.
fn right_may_be_copied(kind: JoinType) -> bool {
    matches!(kind, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
}

impl Pairing {
    /// None if the rows are where they need to be.
    fn cheapest_movement(&self, nodes: f64) -> Option<Movement> {
        let (left, right) = (&self.left, &self.right);
        let may_copy_left = right.location.is_spread() && right_may_be_copied(self.kind.swap());
        let may_copy_right = left.location.is_spread() && right_may_be_copied(self.kind);
        let may_divide = !self.on.left.is_empty();
        match (&left.location, &right.location) {
            (Location::One(left), Location::One(right)) if left != right => return Some(Movement::GatherBoth),
            (left, right) if !left.is_spread() && !right.is_spread() => return None,
            (Location::Everywhere, _) if may_copy_left => return None,
            (_, Location::Everywhere) if may_copy_right => return None,
            (left, right) if may_divide && self.on.are_colocated(left, right) => return None,
            _ => {}
        }
        // Costs are in rows moved. A shuffle has more messages than the others, and a gather leaves one node the work.
        let spread_rows = [left, right].into_iter().filter(|side| side.location.is_spread()).map(|side| side.rows);
        let mut choices = Vec::new();
        choices.extend(may_copy_left.then_some((left.rows * (nodes - 1.0), Movement::BroadcastLeft)));
        choices.extend(may_copy_right.then_some((right.rows * (nodes - 1.0), Movement::BroadcastRight)));
        if may_divide {
            let shuffled = |key: &Key| key.scheme == Scheme::Shuffle;
            let to_right = self.on.carry_left(&right.location).find(shuffled);
            let to_left = self.on.carry_right(&left.location).find(shuffled);
            choices.extend(to_right.map(|key| (left.rows, Movement::ShuffleLeft(key.columns))));
            choices.extend(to_left.map(|key| (right.rows, Movement::ShuffleRight(key.columns))));
            choices.push((left.rows + right.rows + FEW_ROWS, Movement::ShuffleBoth));
        }
        choices.push((spread_rows.sum::<f64>() * nodes, Movement::GatherBoth));
        choices.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, movement)| movement)
    }

    fn swapped(self) -> Pairing {
        let on = Equalities { left: self.on.right, right: self.on.left, nulls: self.on.nulls };
        Pairing { kind: self.kind.swap(), left: self.right, right: self.left, on, ..self }
    }

    /// Either divides both sides among the cores, or has the cores share one copy of the left side.
    fn partitioned(mut self, cores: usize) -> Result<Pairing> {
        if self.is_partitioned {
            return Ok(self);
        }
        self.is_partitioned = !self.on.left.is_empty()
            && self.right.partitions() > 1
            && self.left.rows > LARGE_BUILD_ROWS.max(self.right.rows / cores as f64);
        if self.is_partitioned {
            self.left = self.left.partitioned_by(&self.on.left, cores)?;
            self.right = self.right.partitioned_by(&self.on.right, cores)?;
        } else {
            self.left = self.left.in_one_partition();
        }
        Ok(self)
    }

    fn finish(self) -> Result<Placed> {
        let filter = self.filter.as_ref().map(|filter| self.compile_filter(filter)).transpose()?;
        let Pairing { kind, left, right, on, .. } = &self;
        let (build, probe) = (left.plan.clone(), right.plan.clone());
        let probe = if filter.is_some() { Operator::over(Portioning, probe) } else { probe };
        let plan: Plan = if !on.left.is_empty() {
            let keys =
                column_references(&build, &on.left).into_iter().zip(column_references(&probe, &on.right)).collect();
            let mode = if self.is_partitioned { PartitionMode::Partitioned } else { PartitionMode::CollectLeft };
            Arc::new(HashJoinExec::try_new(build, probe, keys, filter, kind, None, mode, on.nulls, false)?)
        } else if filter.is_none() && *kind == JoinType::Inner {
            Arc::new(CrossJoinExec::new(build, probe))
        } else {
            Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, kind, None)?)
        };
        let schema = Arc::new(build_join_schema(&left.schema, &right.schema, kind)?);
        let location = Location::of_join(*kind, &left.location, &right.location, left.width(), on);
        Ok(Placed::new(Operator::over(Pacing, plan), schema, location))
    }

    /// DataFusion tests a filter on a batch of just the columns that it reads.
    fn compile_filter(&self, filter: &Expr) -> Result<JoinFilter> {
        let (read, mut sources, mut fields) = (filter.column_refs(), Vec::new(), Vec::new());
        for (side, input) in [(JoinSide::Left, &self.left), (JoinSide::Right, &self.right)] {
            let mut columns: Vec<_> =
                read.iter().filter_map(|column| input.schema.maybe_index_of_column(column)).collect();
            columns.sort_unstable();
            columns.dedup();
            for index in columns {
                sources.push(ColumnIndex { index, side });
                fields.push((
                    input.schema.qualified_field(index).0.cloned(),
                    input.plan.schema().fields()[index].clone(),
                ));
            }
        }
        let schema = DFSchema::new_with_metadata(fields, Default::default())?;
        Ok(JoinFilter::new(compile_filter(filter, &schema)?, sources, schema.inner().clone()))
    }
}
