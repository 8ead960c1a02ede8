//! The list after GROUP BY, with ROLLUP, CUBE and GROUPING SETS.
//!
//! Several sets are grouped in one pass: each row is repeated for every set, with NULL for the keys that the set
//! lacks, and the set's number is one more key.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr};
use gridiron_functions::Typed;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use super::grouping::Keys;
use crate::algebra::{Computed, JoinKind, Name, Names, Plan, Step, choose, column, column_or, columns_in};
use crate::binder::{Binder, Clause, Labelled};
use crate::deferred::Deferred;
use crate::expression::{plain_arguments, without_parentheses};
use crate::limits::MAX_GROUPING_SETS;
use crate::syntax::{GROUPING_SETS, Locate, identifier, qualified_name};

/// Positions among the keys.
type Set = BTreeSet<usize>;

#[derive(Default)]
pub(super) struct Groups {
    pub keys: Vec<Typed>,
    pub sets: Vec<Set>,
}

impl Groups {
    /// The value of `GROUPING(arguments)` in each set.
    pub fn grouping_bits(&self, arguments: &[Expr]) -> Result<Vec<i32>> {
        let position = |argument: &Expr| self.keys.iter().position(|key| key.expr == *argument);
        let Some(positions) = arguments.iter().map(position).collect::<Option<Vec<_>>>() else {
            bail!(GROUPING_ERROR, "arguments to GROUPING must be grouping expressions of the associated query level");
        };
        let bits =
            |set: &Set| positions.iter().fold(0, |bits, position| bits << 1 | i32::from(!set.contains(position)));
        Ok(self.sets.iter().map(bits).collect())
    }

    fn numbers(&self, belongs: impl Fn(&Set) -> bool) -> Vec<Expr> {
        (0..).zip(&self.sets).filter(|(_, set)| belongs(set)).map(|(number, _): (i32, _)| lit(number)).collect()
    }
}

/// The entry of `values` whose position is in the column `set`.
pub(super) fn value_for_set(set: &Name, values: Vec<i32>) -> Expr {
    let mut sets_of = BTreeMap::<_, Vec<_>>::new();
    (0i32..).zip(values).for_each(|(number, value)| sets_of.entry(value).or_default().push(lit(number)));
    choose(sets_of.into_iter().map(|(value, sets)| (column(set).in_list(sets, false), lit(value))).collect(), None)
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_GROUPING_SETS {
        bail!(STATEMENT_TOO_COMPLEX, "too many grouping sets present (maximum {MAX_GROUPING_SETS})");
    }
    Ok(())
}

/// Every union of a set from one list with a set from the other.
fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    check_count(left.len() * right.len())?;
    Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
}

/// ROLLUP, CUBE and GROUPING SETS are parsed as calls.
fn as_list_of_sets(item: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ast::Expr::Function(function) = item else { return None };
    match qualified_name(&function.name).ok()? {
        (None, name) if ["rollup", "cube", GROUPING_SETS].contains(&name.as_str()) => {
            Some((name, plain_arguments(function).filter(|parts| !parts.is_empty())?))
        }
        _ => None,
    }
}

/// The keys found so far, and the select list that they may name.
struct Gathering<'g> {
    keys: Vec<Typed>,
    columns: &'g mut [Labelled],
}

impl<'a> Binder<'a> {
    pub(super) fn group_by(&mut self, group_by: &'a GroupByExpr, columns: &mut [Labelled]) -> Result<Option<Groups>> {
        let items = match group_by {
            GroupByExpr::Expressions(items, modifiers) if modifiers.is_empty() => items,
            _ => return Err(Error::unsupported("GROUP BY ALL, or GROUP BY with a modifier")),
        };
        self.level.clause = Clause::GroupBy;
        let (mut gathering, mut sets) = (Gathering { keys: Vec::new(), columns }, vec![Set::new()]);
        for item in items {
            sets = product(&sets, &self.grouping_item(item, &mut gathering).at(item)?)?;
        }
        Ok((!items.is_empty()).then_some(Groups { keys: gathering.keys, sets }))
    }

    fn grouping_item(&mut self, item: &'a ast::Expr, gathering: &mut Gathering) -> Result<Vec<Set>> {
        let Some((kind, parts)) = as_list_of_sets(item) else { return Ok(vec![self.grouping_set(item, gathering)?]) };
        let mut sets = if kind == GROUPING_SETS { Vec::new() } else { vec![Set::new()] };
        for part in parts {
            match kind.as_str() {
                "cube" => sets = product(&sets, &[self.grouping_set(part, gathering)?, Set::new()])?,
                "rollup" => sets.insert(0, &sets[0] | &self.grouping_set(part, gathering)?),
                _ => sets.extend(self.grouping_item(part, gathering)?),
            }
            check_count(sets.len())?;
        }
        Ok(sets)
    }

    fn grouping_set(&mut self, item: &'a ast::Expr, gathering: &mut Gathering) -> Result<Set> {
        if let ast::Expr::Tuple(items) = without_parentheses(item) {
            return items.iter().try_fold(Set::new(), |set, item| Ok(&set | &self.grouping_set(item, gathering)?));
        }
        let key = self.grouping_key(item, gathering.columns)?;
        let position = gathering.keys.iter().position(|earlier| earlier.expr == key.expr).unwrap_or_else(|| {
            gathering.keys.push(key);
            gathering.keys.len() - 1
        });
        Ok(Set::from([position]))
    }

    /// Unlike in ORDER BY, a name means a column of FROM before it means one of the select list.
    fn grouping_key(&mut self, item: &'a ast::Expr, columns: &mut [Labelled]) -> Result<Typed> {
        if let ast::Expr::Identifier(name) = without_parentheses(item)
            && self.level.scope.has_column(&identifier(name))
        {
            return self.expression(item);
        }
        let key = self.target(item, columns, "GROUP BY")?;
        let used = self.columns_under(&columns_in([&key.expr]), &Names::new());
        let level = &self.level;
        if level
            .aggregates
            .iter()
            .map(|(name, _)| name)
            .chain(level.groupings.iter().map(|(name, ..)| name))
            .any(|name| used.contains(name))
        {
            return Err(Error::new(SqlState::GROUPING_ERROR, "aggregate functions are not allowed in GROUP BY"));
        }
        if used.iter().any(|name| matches!(self.deferred.get(name), Some(Deferred::Window(_)))) {
            return Err(Error::new(SqlState::WINDOWING_ERROR, "window functions are not allowed in GROUP BY"));
        }
        Ok(key)
    }

    /// Also gives the column that holds each row's set.
    pub(super) fn group_by_sets(
        &mut self,
        input: Plan,
        keys: Keys,
        calls: Computed,
        groups: &Groups,
    ) -> Result<(Plan, Name)> {
        let (all_sets, set) = self.set_numbers(groups.numbers(|_| true))?;
        let masked = |(position, (name, key)): (usize, (Name, Typed))| {
            let sets = groups.numbers(|set| set.contains(&position));
            let is_in_all = sets.len() == groups.sets.len();
            let expr =
                if is_in_all { key.expr } else { choose(vec![(column(&set).in_list(sets, false), key.expr)], None) };
            (name, Typed::new(expr, key.ty))
        };
        let mut keys: Keys = keys.into_iter().enumerate().map(masked).collect();
        keys.push((set.clone(), Typed::new(column(&set), SqlType::Integer)));
        let repeated = input.join(JoinKind::Inner, all_sets, Vec::new())?;
        let empty_sets = groups.numbers(Set::is_empty);
        if empty_sets.is_empty() {
            return Ok((self.group_rows(repeated, keys, calls)?, set));
        }
        // An empty set has its row even when there is no input.
        let ((empty_sets, empty_set), (calls, mut after)) =
            (self.set_numbers(empty_sets)?, self.with_zero_counts(calls));
        let either = self.new_name("set");
        after.push((either.clone(), column_or(&set, column(&empty_set))));
        let grouped = self.group_rows(repeated, keys, calls)?;
        Ok((
            grouped.join(JoinKind::Full, empty_sets, vec![column(&set).eq(column(&empty_set))])?.extend(after)?,
            either,
        ))
    }

    fn set_numbers(&mut self, numbers: Vec<Expr>) -> Result<(Plan, Name)> {
        let (name, rows) = (self.new_name("set"), numbers.into_iter().map(|number| vec![number]).collect());
        Ok((Plan::new(Step::Values { columns: vec![(name.clone(), DataType::Int32)], rows })?, name))
    }
}
