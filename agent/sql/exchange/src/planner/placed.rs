//! A planned subtree, and the changes to it that move no rows between nodes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::location::{Location, Scheme};
use crate::Plan;
use crate::expressions::{compile_all, unaliased, underlying_column};
use crate::operators::{Operator, Pacing, partition_count};

#[derive(Clone)]
pub(super) struct Placed {
    pub plan: Plan,
    /// The plan's columns, by the names that expressions use.
    pub schema: DFSchemaRef,
    pub location: Location,
    /// An estimate, over all nodes.
    pub rows: f64,
}

impl Placed {
    pub fn new(plan: Plan, schema: DFSchemaRef, location: Location) -> Placed {
        Placed { plan, schema, location, rows: 1.0 }
    }

    pub fn width(&self) -> usize {
        self.schema.fields().len()
    }

    pub fn partitions(&self) -> usize {
        partition_count(&self.plan)
    }

    /// Adds an operator that keeps the columns as they are.
    pub fn map(self, operator: impl FnOnce(Plan) -> Result<Plan>) -> Result<Placed> {
        Ok(Placed { plan: operator(self.plan)?, ..self })
    }

    pub fn in_one_partition(self) -> Placed {
        match self.partitions() {
            1 => self,
            _ => Placed { plan: Arc::new(CoalescePartitionsExec::new(self.plan)), ..self },
        }
    }

    /// Brings together, in one of a node's partitions, its rows that agree on `columns`.
    pub fn partitioned_by(self, columns: &[usize], partitions: usize) -> Result<Placed> {
        self.map(|plan| hash_partitioned(plan, columns, partitions))
    }

    pub fn project(self, expressions: &[Expr], schema: DFSchemaRef) -> Result<Placed> {
        let location = self.location_through(expressions.iter());
        let compiled = compile_all(expressions, &self.schema)?;
        Ok(Placed { plan: projected(self.plan, compiled, &schema)?, schema, location, rows: self.rows })
    }

    /// The location of the rows that `expressions` make of these.
    pub fn location_through<'a>(&self, expressions: impl Iterator<Item = &'a Expr> + Clone) -> Location {
        self.location.mapped(|column, scheme| {
            expressions.clone().position(|expression| {
                underlying_column(expression, &self.schema) == Some(column)
                    && (*scheme != Scheme::Shuffle || matches!(unaliased(expression), Expr::Column(_)))
            })
        })
    }

    /// The same columns under other names.
    pub fn named(self, schema: &DFSchemaRef) -> Result<Placed> {
        let all = column_references(&self.plan, &Vec::from_iter(0..self.width()));
        Ok(Placed { plan: projected(self.plan, all, schema)?, schema: schema.clone(), ..self })
    }

    /// Adds a column for each expression that is not one yet. Returns the position of each expression's column.
    pub fn with_columns_for<'a>(
        self,
        expressions: impl Iterator<Item = &'a Expr>,
        label: &str,
    ) -> Result<(Placed, Vec<usize>)> {
        let (mut added, mut fields, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for expression in expressions {
            if let Expr::Column(column) = unaliased(expression) {
                positions.push(self.schema.index_of_column(column)?);
                continue;
            }
            let position = self.width() + added.len();
            let field = Field::new(format!("{label} {position}"), expression.get_type(&self.schema)?, true);
            positions.push(position);
            fields.push((None, Arc::new(field)));
            added.push(expression.clone());
        }
        if added.is_empty() {
            return Ok((self, positions));
        }
        let schema = Arc::new(self.schema.join(&DFSchema::new_with_metadata(fields, Default::default())?)?);
        let all: Vec<_> = self.schema.iter().map(Expr::from).chain(added).collect();
        // Through the added columns too, since a join may be on a widened affinity key.
        let through_added = self.location_through(all.iter().rev()).mapped(|column, _| Some(all.len() - 1 - column));
        let mut placed = self.project(&all, schema)?;
        if let (Location::Spread(keys), Location::Spread(others)) = (&mut placed.location, through_added) {
            let new: Vec<_> = others.into_iter().filter(|key| !keys.contains(key)).collect();
            keys.extend(new);
        }
        Ok((placed, positions))
    }

    pub fn keeping(self, columns: &[usize]) -> Result<Placed> {
        if columns.iter().copied().eq(0..self.width()) {
            return Ok(self);
        }
        let field = |&column| (self.schema.qualified_field(column).0.cloned(), self.schema.fields()[column].clone());
        let schema = Arc::new(DFSchema::new_with_metadata(columns.iter().map(field).collect(), Default::default())?);
        let plan = match narrowed(&self.plan, columns)? {
            Some(plan) => plan,
            None => projected(self.plan.clone(), column_references(&self.plan, columns), &schema)?,
        };
        let location = self.location.mapped(|column, _| columns.iter().position(|&kept| kept == column));
        Ok(Placed { plan, schema, location, rows: self.rows })
    }

    /// Spares a filter or a join the copying of columns that only it reads.
    pub fn keeping_what_is_read_by<'a>(self, expressions: impl IntoIterator<Item = &'a Expr>) -> Result<Placed> {
        let mut read = HashSet::new();
        expressions.into_iter().for_each(|expression| expression.add_column_refs(&mut read));
        let mut columns =
            read.into_iter().map(|column| self.schema.index_of_column(column)).collect::<Result<Vec<_>>>()?;
        columns.sort_unstable();
        columns.dedup();
        if can_narrow(&self.plan) { self.keeping(&columns) } else { Ok(self) }
    }
}

pub(super) fn column_references(plan: &Plan, columns: &[usize]) -> Vec<Arc<dyn PhysicalExpr>> {
    let schema = plan.schema();
    columns.iter().map(|&column| Arc::new(Column::new(schema.field(column).name(), column)) as _).collect()
}

pub(super) fn hash_partitioned(plan: Plan, columns: &[usize], partitions: usize) -> Result<Plan> {
    let partitioning = Partitioning::Hash(column_references(&plan, columns), partitions);
    Ok(Arc::new(RepartitionExec::try_new(plan, partitioning)?))
}

/// Leaves out a projection that would change nothing.
fn projected(input: Plan, expressions: Vec<Arc<dyn PhysicalExpr>>, schema: &DFSchema) -> Result<Plan> {
    let names = schema.fields().iter().map(|field| field.name().clone());
    let named: Vec<_> = expressions.into_iter().zip(names).collect();
    let is_unchanged = |(position, (expression, name)): (usize, &(Arc<dyn PhysicalExpr>, String))| {
        expression.downcast_ref::<Column>().is_some_and(|column| column.index() == position && column.name() == name)
    };
    if named.len() == input.schema().fields().len() && named.iter().enumerate().all(is_unchanged) {
        return Ok(input);
    }
    Ok(Arc::new(ProjectionExec::try_new(named, input)?))
}

fn can_narrow(plan: &Plan) -> bool {
    match plan.is::<Operator<Pacing>>() {
        true => can_narrow(plan.children()[0]),
        false => plan.is::<FilterExec>() || plan.is::<HashJoinExec>() || plan.is::<NestedLoopJoinExec>(),
    }
}

/// The same operator, yielding only `columns`, if it is one that can.
fn narrowed(plan: &Plan, columns: &[usize]) -> Result<Option<Plan>> {
    let projection = Some(columns.to_vec());
    let narrowed: Arc<dyn ExecutionPlan> = if plan.is::<Operator<Pacing>>() {
        return Ok(narrowed(plan.children()[0], columns)?.map(|input| Operator::over(Pacing, input)));
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Arc::new(FilterExecBuilder::from(filter).apply_projection(projection)?.build()?)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        Arc::new(join.with_projection(projection)?)
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        Arc::new(join.with_projection(projection)?)
    } else {
        return Ok(None);
    };
    Ok(Some(narrowed))
}
