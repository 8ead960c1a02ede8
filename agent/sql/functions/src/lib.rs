//! PostgreSQL's type rules, casts, operators and functions, as DataFusion expressions.
//!
//! The binder builds every expression through an [`Environment`], so each one is exactly typed before DataFusion sees
//! it. Expressions over constants are evaluated at once, unless that fails: the error is then left for a row to raise.

#![allow(unused_variables)]

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFrameUnits, WindowUDF};
use gridiron_shared::{Error, Result, SqlType};
use gridiron_values::Zone;

/// An expression whose Arrow type is `ty.arrow_type()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: SqlType,
}

impl Typed {
    pub fn new(expr: Expr, ty: SqlType) -> Self {
        Typed { expr, ty }
    }

    pub fn literal(value: ScalarValue, ty: SqlType) -> Self {
        Typed::new(Expr::Literal(value, None), ty)
    }

    /// The NULL of a type; a bare NULL is of type `Unknown`.
    pub fn null(ty: SqlType) -> Self {
        todo!()
    }

    /// A quoted literal, which takes its type from its context.
    pub fn string(text: impl Into<String>) -> Self {
        todo!()
    }

    pub fn boolean(value: bool) -> Self {
        todo!()
    }

    /// A number as written, perhaps with a minus sign: integer, bigint or numeric.
    pub fn number(text: &str) -> Result<Self> {
        todo!()
    }

    /// The placeholder `$number`. One of type `Unknown` has no field, and gains one (and a type) when it is coerced.
    pub fn parameter(number: usize, ty: SqlType) -> Self {
        todo!()
    }

    /// The value, if the expression is a constant.
    pub fn constant(&self) -> Option<&ScalarValue> {
        todo!()
    }
}

/// The type that a placeholder was given or has taken from its context.
pub fn parameter_type(placeholder: &datafusion::logical_expr::expr::Placeholder) -> Option<SqlType> {
    todo!()
}

/// Finds a setting by name, for `current_setting`.
pub type Settings = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What an expression may know of its connection. Plans hold these values as literals, so other nodes need none.
#[derive(Clone)]
pub struct Environment {
    pub zone: Zone,
    pub extra_float_digits: i8,
    /// Microseconds since 1970.
    pub transaction_time: i64,
    pub statement_time: i64,
    pub user: String,
    pub database: String,
    pub backend_pid: i32,
    pub settings: Settings,
}

/// How willing a cast is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternSyntax {
    Like,
    ILike,
    SimilarTo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// Also any name that is not known, which [`Environment::call`] refuses.
    Scalar,
    Aggregate,
    /// An aggregate that needs WITHIN GROUP.
    OrderedSet,
    Window,
    SetReturning,
}

pub fn function_kind(name: &str) -> FunctionKind {
    todo!()
}

#[derive(Clone, Debug)]
pub struct SortKey {
    /// The value itself: [`comparable`] is applied here.
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

/// A call of an aggregate or window function. `count(*)` has no arguments.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub name: String,
    pub arguments: Vec<Typed>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// The ORDER BY among the arguments, or that of WITHIN GROUP.
    pub order_by: Vec<SortKey>,
}

#[derive(Clone, Debug)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Typed),
    CurrentRow,
    Following(Typed),
    UnboundedFollowing,
}

/// An OVER clause. With no frame written it is RANGE from `UnboundedPreceding` to `CurrentRow`.
#[derive(Clone, Debug)]
pub struct Window {
    pub partition_by: Vec<Typed>,
    pub order_by: Vec<SortKey>,
    pub units: WindowFrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
}

/// Rows that are made as they are read: `value` is an expression over the columns of `plan`.
pub struct Series {
    pub plan: LogicalPlan,
    pub value: Typed,
}

impl Environment {
    /// Fails with 42846 if there is no such cast; ask [`can_cast`] first to word the error otherwise.
    pub fn cast(&self, value: Typed, to: &SqlType, coercion: Coercion) -> Result<Typed> {
        todo!()
    }

    /// The boolean argument of `clause` (WHERE, AND, ...), or 42804.
    pub fn condition(&self, clause: &str, value: Typed) -> Result<Expr> {
        todo!()
    }

    /// Casts the values to their [`common_type`].
    pub fn unify(&self, clause: &str, values: Vec<Typed>) -> Result<(Vec<Expr>, SqlType)> {
        todo!()
    }

    /// A prefix operator as PostgreSQL spells it: `-`, `+`, `~`, `@`, `|/`, `||/`.
    pub fn unary(&self, operator: &str, operand: Typed) -> Result<Typed> {
        todo!()
    }

    /// An operator as PostgreSQL spells it (`=`, `<>`, `+`, `^`, `||`, `~*`, `!~~`, `<<`, `#`, `@>`, ...), or
    /// `IS DISTINCT FROM` or `IS NOT DISTINCT FROM`. AND, OR and NOT are DataFusion's own, over [`Self::condition`].
    pub fn binary(&self, operator: &str, left: Typed, right: Typed) -> Result<Typed> {
        todo!()
    }

    /// The two sides as DataFusion's own comparisons need them: of one type, and [`comparable`]. For IN (SELECT ...).
    pub fn comparison_operands(&self, operator: &str, left: Typed, right: Typed) -> Result<(Expr, Expr)> {
        todo!()
    }

    /// `value IN (list)`. NOT IN is its negation.
    pub fn in_list(&self, value: Typed, list: Vec<Typed>) -> Result<Typed> {
        todo!()
    }

    /// `value operator ANY (array)`, or ALL.
    pub fn quantified(&self, operator: &str, value: Typed, array: Typed, all: bool) -> Result<Typed> {
        todo!()
    }

    /// LIKE, ILIKE or SIMILAR TO. The NOT forms are their negations.
    pub fn like(&self, syntax: PatternSyntax, value: Typed, pattern: Typed, escape: Option<Typed>) -> Result<Typed> {
        todo!()
    }

    /// A searched CASE, from its conditions and results.
    pub fn case(&self, arms: Vec<(Expr, Typed)>, otherwise: Option<Typed>) -> Result<Typed> {
        todo!()
    }

    /// `ARRAY[elements]`. `element_type` is that of a cast written around it, which `ARRAY[]` needs.
    pub fn array(&self, elements: Vec<Typed>, element_type: Option<&SqlType>) -> Result<Typed> {
        todo!()
    }

    /// `array[index]`.
    pub fn subscript(&self, array: Typed, index: Typed) -> Result<Typed> {
        todo!()
    }

    /// `array[from:to]`.
    pub fn slice(&self, array: Typed, from: Option<Typed>, to: Option<Typed>) -> Result<Typed> {
        todo!()
    }

    /// A scalar function by its lower-case name, without `pg_catalog.`. Special syntax is called as PostgreSQL calls
    /// it: `extract(field, x)`, `timezone(zone, x)` for AT TIME ZONE, `substring(s, from, for)`, `position(s, part)`,
    /// `overlay(s, new, from, for)`, `btrim`, `ltrim`, `rtrim`, `overlaps(a, b, c, d)`, `coalesce`, `nullif`,
    /// `greatest`, `least`, `current_date`, `current_timestamp(digits)`, `localtime`, `current_user` and so on.
    pub fn call(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        todo!()
    }

    /// As [`Self::call`], with trailing arguments given by name, as in `make_interval(days => 3)`.
    pub fn call_named(&self, name: &str, arguments: Vec<Typed>, named: Vec<(String, Typed)>) -> Result<Typed> {
        todo!()
    }

    /// An aggregate. The result may be a scalar expression over several `Expr::AggregateFunction`s: `avg` is a sum
    /// divided by a count. `any_value` picks a group's value where the group's key is [`comparable`] of it.
    pub fn aggregate(&self, call: Call) -> Result<Typed> {
        todo!()
    }

    /// A window function, or an aggregate over a window. The result may hold several `Expr::WindowFunction`s.
    pub fn window(&self, call: Call, window: Window) -> Result<Typed> {
        todo!()
    }

    /// A set-returning function (`generate_series`, `unnest`, `string_to_table`, ...) as an array, to be unnested with
    /// a NULL array giving no rows. The array's length is limited, so try [`Self::series`] first.
    pub fn set_returning(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        todo!()
    }

    /// `generate_series` of any length, if its arguments are constants and its steps are even.
    pub fn series(&self, arguments: &[Typed]) -> Result<Option<Series>> {
        todo!()
    }
}

pub fn can_cast(from: &SqlType, to: &SqlType, coercion: Coercion) -> bool {
    todo!()
}

/// The type of the results of `clause` (UNION, CASE, VALUES, ...), or 42804. All unknown gives text.
pub fn common_type<'a>(clause: &str, types: impl IntoIterator<Item = &'a SqlType>) -> Result<SqlType> {
    todo!()
}

/// Whether Arrow's equality and order on this type are PostgreSQL's, so that [`comparable`] changes nothing.
pub fn compares_natively(ty: &SqlType) -> bool {
    todo!()
}

/// The expression on which to compare, sort, group and join. It is only a key: its type may differ from the value's.
pub fn comparable(value: &Typed) -> Expr {
    todo!()
}

/// Makes AND and OR skip an operand that could fail, such as `a / b`, for the rows that the others have decided.
/// Call it once, on the optimised logical plan.
pub fn guard_conditions(plan: LogicalPlan) -> Result<LogicalPlan> {
    todo!()
}

/// Every function that a plan may name, DataFusion's own included. Each node registers them all.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    todo!()
}

pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    todo!()
}

pub fn window_functions() -> Vec<Arc<WindowUDF>> {
    todo!()
}

/// Wraps an error so that it passes through DataFusion, and between nodes, whole.
pub fn to_datafusion(error: Error) -> DataFusionError {
    todo!()
}

/// The error that [`to_datafusion`] wrapped, or else DataFusion's own with the nearest SQLSTATE.
pub fn from_datafusion(error: DataFusionError) -> Error {
    todo!()
}
