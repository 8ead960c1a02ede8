//! The relational algebra that queries are bound to, and that [`lower`] turns into DataFusion's plans.
//!
//! A column has one name in the whole statement, and a plan's columns have no order. An expression may use a column
//! that its input lacks: such a column is *free*, belongs to an enclosing query, and makes the plan correlated.
//! Plans are immutable, and share their inputs.

mod expressions;
mod facts;
mod growth;
pub(crate) mod lower;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, TableSource};
pub(crate) use expressions::*;
use gridiron_shared::Result;

use self::growth::Sizes;
use crate::limits::{MAX_PLAN_LEVELS, too_deep};

pub(crate) type Name = Rc<str>;
pub(crate) type Names = BTreeSet<Name>;

/// Expressions with the names of the columns that they make.
pub(crate) type Computed = Vec<(Name, Expr)>;

#[derive(Clone)]
pub(crate) enum Step {
    OneRow,
    /// `columns` name the source's fields, in their order.
    Scan {
        table: TableReference,
        source: Arc<dyn TableSource>,
        columns: Vec<Name>,
        is_work_table: bool,
    },
    Series {
        plan: Arc<LogicalPlan>,
        value: Expr,
        column: Name,
    },
    /// Its cells use no columns.
    Values {
        columns: Vec<(Name, DataType)>,
        rows: Vec<Vec<Expr>>,
    },
    Project {
        input: Plan,
        computed: Computed,
        keeps_input: bool,
    },
    Filter {
        input: Plan,
        conditions: Vec<Expr>,
    },
    Join {
        kind: JoinKind,
        left: Plan,
        right: Plan,
        conditions: Vec<Expr>,
    },
    /// `row_if_empty` is for an aggregate with no GROUP BY, which gives a row even when its input gives none.
    Aggregate {
        input: Plan,
        keys: Names,
        calls: Computed,
        row_if_empty: bool,
    },
    /// The calls have the same PARTITION BY and ORDER BY.
    Window {
        input: Plan,
        calls: Computed,
    },
    Sort {
        input: Plan,
        order: Vec<SortExpr>,
    },
    Limit {
        input: Plan,
        order: Vec<SortExpr>,
        skip: i64,
        fetch: Option<i64>,
    },
    /// Every input has the same columns.
    Union {
        inputs: Vec<Plan>,
    },
    /// Replaces arrays by their elements, side by side.
    Unnest {
        input: Plan,
        arrays: Vec<Name>,
    },
    /// Both terms have `columns`, whose order is that of the work table called `name`.
    Recursive {
        name: Name,
        columns: Vec<Name>,
        first: Plan,
        repeated: Plan,
        distinct: bool,
    },
}

#[derive(Clone, PartialEq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
    /// A left join to a subquery, of which at most one row matches.
    Single,
    Semi,
    Anti,
    /// Adds a column that says whether any row matches.
    Mark(Name),
}

#[derive(Clone)]
pub(crate) struct Plan(Rc<Node>);

pub(crate) struct Node {
    pub step: Step,
    pub columns: Names,
    pub free: Names,
    pub levels: usize,
    pub reads_work_table: bool,
    volatile: bool,
    unrepeatable: bool,
    once: Cell<bool>,
    sizes: Sizes,
}

impl Deref for Plan {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Step {
    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Step::OneRow | Step::Scan { .. } | Step::Series { .. } | Step::Values { .. } => Vec::new(),
            Step::Project { input, .. }
            | Step::Filter { input, .. }
            | Step::Aggregate { input, .. }
            | Step::Window { input, .. }
            | Step::Sort { input, .. }
            | Step::Limit { input, .. }
            | Step::Unnest { input, .. } => vec![input],
            Step::Join { left, right, .. } | Step::Recursive { first: left, repeated: right, .. } => vec![left, right],
            Step::Union { inputs } => inputs.iter().collect(),
        }
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Step::Values { rows, .. } => rows.iter().flatten().filter(|cell| !is_literal(cell)).collect(),
            Step::Project { computed, .. }
            | Step::Aggregate { calls: computed, .. }
            | Step::Window { calls: computed, .. } => computed.iter().map(|(_, expr)| expr).collect(),
            Step::Filter { conditions, .. } | Step::Join { conditions, .. } => conditions.iter().collect(),
            Step::Sort { order, .. } | Step::Limit { order, .. } => order.iter().map(|key| &key.expr).collect(),
            _ => Vec::new(),
        }
    }

    fn columns(&self) -> Names {
        let with = |columns: &Names, computed: &Computed| {
            columns.iter().chain(computed.iter().map(|(name, _)| name)).cloned().collect()
        };
        match self {
            Step::OneRow => Names::new(),
            Step::Scan { columns, .. } | Step::Recursive { columns, .. } => columns.iter().cloned().collect(),
            Step::Series { column, .. } => Names::from([column.clone()]),
            Step::Values { columns, .. } => columns.iter().map(|(name, _)| name.clone()).collect(),
            Step::Project { computed, keeps_input: false, .. } => with(&Names::new(), computed),
            Step::Project { input, computed, .. } | Step::Window { input, calls: computed } => {
                with(&input.columns, computed)
            }
            Step::Aggregate { keys, calls, .. } => with(keys, calls),
            Step::Join { kind: JoinKind::Mark(mark), left, .. } => left.columns.iter().chain([mark]).cloned().collect(),
            Step::Join { kind: JoinKind::Semi | JoinKind::Anti, left, .. } => left.columns.clone(),
            Step::Join { left, right, .. } => &left.columns | &right.columns,
            Step::Filter { .. } | Step::Sort { .. } | Step::Limit { .. } | Step::Unnest { .. } | Step::Union { .. } => {
                self.inputs()[0].columns.clone()
            }
        }
    }

    /// Whether the step's own result may depend on the order in which rows reach it.
    fn depends_on_order(&self) -> bool {
        match self {
            Step::Limit { .. } | Step::Window { .. } => true,
            Step::Aggregate { calls, .. } => {
                calls.iter().any(|(_, call)| !matches!(aggregate_name(call), "count" | "min" | "max"))
            }
            _ => false,
        }
    }
}

impl Plan {
    pub fn new(step: Step) -> Result<Plan> {
        let (inputs, expressions) = (step.inputs(), step.expressions());
        let levels = 1 + inputs.iter().map(|input| input.levels).max().unwrap_or(0);
        if levels > MAX_PLAN_LEVELS {
            return Err(too_deep("its joins and subqueries are planned", MAX_PLAN_LEVELS));
        }
        let mut free = columns_in(expressions.iter().copied());
        free.retain(|name| !inputs.iter().any(|input| input.columns.contains(name)));
        free.extend(inputs.iter().flat_map(|input| input.free.iter().cloned()));
        let volatile =
            expressions.iter().any(|expr| expr.is_volatile()) || inputs.iter().any(|input| input.is_volatile());
        let unrepeatable = volatile || step.depends_on_order() || inputs.iter().any(|input| input.is_unrepeatable());
        let reads_work_table = match step {
            Step::Scan { is_work_table, .. } => is_work_table,
            Step::Recursive { ref first, .. } => first.reads_work_table,
            _ => inputs.iter().any(|input| input.reads_work_table),
        };
        let (columns, once) = (step.columns(), Cell::new(false));
        let sizes = Sizes::after(&step, &columns)?;
        Ok(Plan(Rc::new(Node { sizes, step, columns, free, levels, reads_work_table, volatile, unrepeatable, once })))
    }

    /// Tells plans apart for as long as they live.
    pub fn identity(&self) -> *const Node {
        Rc::as_ptr(&self.0)
    }

    pub fn is_volatile(&self) -> bool {
        self.volatile && !self.runs_once()
    }

    /// Whether two runs over one snapshot might give different rows.
    pub fn is_unrepeatable(&self) -> bool {
        self.unrepeatable && !self.runs_once()
    }

    pub fn runs_once(&self) -> bool {
        self.once.get()
    }

    /// Makes every use of this plan, earlier ones included, read the rows of one run.
    pub fn run_once(&self) {
        self.once.set(true);
    }

    /// The same step over another input, for a step that has one.
    pub fn over(&self, new_input: Plan) -> Result<Plan> {
        let mut step = self.step.clone();
        if let Step::Project { input, .. }
        | Step::Filter { input, .. }
        | Step::Aggregate { input, .. }
        | Step::Window { input, .. }
        | Step::Sort { input, .. }
        | Step::Limit { input, .. }
        | Step::Unnest { input, .. } = &mut step
        {
            *input = new_input;
        }
        Plan::new(step)
    }

    /// Only these columns.
    pub fn project(self, computed: Computed) -> Result<Plan> {
        Plan::new(Step::Project { input: self, computed, keeps_input: false })
    }

    /// These columns as well.
    pub fn extend(self, computed: Computed) -> Result<Plan> {
        if computed.is_empty() {
            return Ok(self);
        }
        Plan::new(Step::Project { input: self, computed, keeps_input: true })
    }

    pub fn filter(self, conditions: Vec<Expr>) -> Result<Plan> {
        if conditions.is_empty() {
            return Ok(self);
        }
        Plan::new(Step::Filter { input: self, conditions })
    }

    pub fn join(self, kind: JoinKind, right: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        match (&kind, &self.step, &right.step) {
            (JoinKind::Inner, Step::OneRow, _) => right.filter(conditions),
            (JoinKind::Inner, _, Step::OneRow) => self.filter(conditions),
            _ => Plan::new(Step::Join { kind, left: self, right, conditions }),
        }
    }

    /// The distinct values of some columns, by Arrow's equality.
    pub fn distinct(self, keys: Names) -> Result<Plan> {
        Plan::new(Step::Aggregate { input: self, keys, calls: Vec::new(), row_if_empty: false })
    }

    pub fn sort(self, order: Vec<SortExpr>) -> Result<Plan> {
        if order.is_empty() {
            return Ok(self);
        }
        Plan::new(Step::Sort { input: self, order })
    }

    pub fn first_row(self, order: Vec<SortExpr>) -> Result<Plan> {
        Plan::new(Step::Limit { input: self, order, skip: 0, fetch: Some(1) })
    }
}
