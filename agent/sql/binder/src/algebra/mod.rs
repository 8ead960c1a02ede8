//! The relational algebra that queries are bound to, and that [`lower`] turns into DataFusion's plans.
//!
//! A column has one name in the whole statement, and a plan's columns have no order. An expression may use a column
//! that its input lacks: such a column is *free*, belongs to an enclosing query, and makes the plan correlated.
//! Plans are immutable, and share their inputs.

mod facts;
pub(crate) mod lower;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, SortExpr, TableSource, binary_expr, lit};
use gridiron_functions::from_datafusion;
use gridiron_shared::Result;

use crate::limits::{MAX_PLAN_LEVELS, too_deep};
use crate::syntax::balanced;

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
        Ok(Plan(Rc::new(Node { step, columns, free, levels, reads_work_table, volatile, unrepeatable, once })))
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

pub(crate) fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// The name of the column that `expr` is, if it is one. A qualified column stands for an uncorrelated subquery.
pub(crate) fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column(Column { relation: None, name, .. }) => Some(name),
        _ => None,
    }
}

/// Entries of a projection that pass columns through.
pub(crate) fn passing<'a>(names: impl IntoIterator<Item = &'a Name>) -> Computed {
    names.into_iter().map(|name| (name.clone(), column(name))).collect()
}

pub(crate) fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(..))
}

pub(crate) fn aggregate_name(call: &Expr) -> &str {
    if let Expr::AggregateFunction(call) = call { call.func.name() } else { "" }
}

pub(crate) fn for_each_part<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Expr)) {
    // The walk fails only if its closure does.
    let _ = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
}

pub(crate) fn columns_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Names {
    let mut names = Names::new();
    for expr in exprs {
        for_each_part(expr, |part| names.extend(column_name(part).map(Name::from)));
    }
    names
}

/// Replaces the outermost parts of `expr` for which `replacement` gives something.
pub(crate) fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced.map_err(from_datafusion)?.data)
}

pub(crate) fn all_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::and).unwrap_or(lit(true))
}

pub(crate) fn any_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::or).unwrap_or(lit(false))
}

/// The `!` operator would rewrite some conditions, which must stay as GROUP BY knows them.
pub(crate) fn negation(condition: Expr) -> Expr {
    Expr::Not(Box::new(condition))
}

pub(crate) fn not_distinct(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// CASE, over results that already have one type.
pub(crate) fn choose(arms: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let arms = arms.into_iter().map(|(condition, result)| (Box::new(condition), Box::new(result))).collect();
    Expr::Case(datafusion::logical_expr::Case::new(None, arms, otherwise.map(Box::new)))
}

pub(crate) fn column_or(name: &str, otherwise: Expr) -> Expr {
    choose(vec![(column(name).is_not_null(), column(name))], Some(otherwise))
}
