//! Orders inner joins greedily: of the pairs of inputs that a condition connects, the one that yields fewest rows is
//! joined first. A cross join is made only where no condition is left. A semi join above them that removes most of one
//! input's rows is moved down to that input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};

use super::check_condition_count;
use super::join_keys::{equated, with_keys};
use crate::estimates::{Estimate, JoinSide, Statistics, matching_pairs};

pub(super) fn order_joins(plan: LogicalPlan, statistics: &Statistics) -> Result<LogicalPlan> {
    Ok(order(plan, statistics)?.plan)
}

struct Relation {
    plan: LogicalPlan,
    estimate: Estimate,
}

struct Condition {
    expression: Expr,
    /// The relations that it reads. For an equality, those of each operand; otherwise the second set is empty.
    operands: [BTreeSet<usize>; 2],
}

fn order(plan: LogicalPlan, statistics: &Statistics) -> Result<Relation> {
    if !matches!(&plan, LogicalPlan::Join(join) if can_move(join) || can_sink(join)) {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let Relation { plan, estimate } = order(input, statistics)?;
            inputs.push(estimate);
            Ok(Transformed::yes(plan))
        })?;
        let plan = match plan.data {
            LogicalPlan::Join(join) => LogicalPlan::Join(with_keys(join)?),
            other => other,
        };
        return Ok(Relation { estimate: statistics.estimate(&plan, &Vec::from_iter(&inputs)), plan });
    }
    let (schema, mut plan, mut semi_joins) = (plan.schema().clone(), plan, Vec::new());
    while let LogicalPlan::Join(join) = &plan
        && can_sink(join)
    {
        let right = order(join.right.as_ref().clone(), statistics)?;
        semi_joins.push((with_keys(join.clone())?, right));
        plan = join.left.as_ref().clone();
    }
    let (mut leaves, mut expressions) = (Vec::new(), Vec::new());
    flatten(plan, &mut leaves, &mut expressions);
    check_condition_count(expressions.len())?;
    let mut conditions: Vec<_> = expressions.into_iter().map(|e| Condition::new(e, &leaves)).collect();
    let mut relations = BTreeMap::new();
    for (number, leaf) in leaves.into_iter().enumerate() {
        relations.insert(number, reduce(order(leaf, statistics)?, &mut semi_joins, statistics)?);
    }
    let mut result = loop {
        let (first, second) = best_pair(&relations, &conditions);
        let [left, right] = [first, second].map(|number| relations.remove(&number).expect("a pair of the relations"));
        let ready = conditions.extract_if(.., |condition| condition.relations().all(|n| n == first || n == second));
        let joined = join(left, right, conjunction(ready.map(|condition| condition.expression)), statistics)?;
        if relations.is_empty() {
            break joined;
        }
        for operand in conditions.iter_mut().flat_map(|condition| &mut condition.operands) {
            if operand.remove(&second) {
                operand.insert(first);
            }
        }
        relations.insert(first, joined);
    };
    for (join, right) in semi_joins.iter().rev() {
        result = semi_join(&result, join, right, statistics)?;
    }
    let plan = LogicalPlan::Projection(Projection::new_from_schema(Arc::new(result.plan), schema));
    Ok(Relation { estimate: statistics.estimate(&plan, &[&result.estimate]), plan })
}

/// Whether this is a semi or anti join above inner joins, which could as well be below them.
fn can_sink(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && !join.filter.as_ref().is_some_and(Expr::is_volatile)
        && matches!(&*join.left, LogicalPlan::Join(below) if can_move(below) || can_sink(below))
}

/// Applies the semi joins that read only this relation and halve it, and takes them off the list.
fn reduce(mut relation: Relation, semi_joins: &mut Vec<(Join, Relation)>, statistics: &Statistics) -> Result<Relation> {
    for position in (0..semi_joins.len()).rev() {
        let (join, right) = &semi_joins[position];
        let mut read = join.on.iter().flat_map(|(key, _)| key.column_refs());
        let is_at_hand = |column| relation.plan.schema().has_column(column);
        // A filter that can fail must not meet rows that the inner joins would have removed.
        if join.join_type == JoinType::LeftSemi && join.filter.is_none() && read.all(is_at_hand) {
            let reduced = semi_join(&relation, join, right, statistics)?;
            if reduced.estimate.rows < relation.estimate.rows / 2.0 {
                relation = reduced;
                semi_joins.remove(position);
            }
        }
    }
    Ok(relation)
}

fn semi_join(left: &Relation, join: &Join, right: &Relation, statistics: &Statistics) -> Result<Relation> {
    let plan = LogicalPlan::Join(Join {
        left: Arc::new(left.plan.clone()),
        right: Arc::new(right.plan.clone()),
        schema: left.plan.schema().clone(),
        ..join.clone()
    });
    Ok(Relation { estimate: statistics.estimate(&plan, &[&left.estimate, &right.estimate]), plan })
}

fn can_move(join: &Join) -> bool {
    join.join_type == JoinType::Inner && !join.filter.as_ref().is_some_and(Expr::is_volatile)
}

fn flatten(plan: LogicalPlan, leaves: &mut Vec<LogicalPlan>, conditions: &mut Vec<Expr>) {
    match plan {
        LogicalPlan::Join(join) if can_move(&join) => {
            flatten(Arc::unwrap_or_clone(join.left), leaves, conditions);
            flatten(Arc::unwrap_or_clone(join.right), leaves, conditions);
            conditions.extend(join.filter.into_iter().flat_map(split_conjunction_owned));
        }
        leaf => leaves.push(leaf),
    }
}

impl Condition {
    fn new(expression: Expr, leaves: &[LogicalPlan]) -> Condition {
        let read_by = |operand: &Expr| {
            let leaf_of = |column| leaves.iter().position(|leaf| leaf.schema().has_column(column));
            operand.column_refs().into_iter().filter_map(leaf_of).collect()
        };
        let operands = match equated(&expression) {
            Some((left, right)) => [read_by(left), read_by(right)],
            None => [read_by(&expression), BTreeSet::new()],
        };
        Condition { expression, operands }
    }

    fn relations(&self) -> impl Iterator<Item = usize> {
        self.operands[0].union(&self.operands[1]).copied()
    }

    /// If it equates two relations, its operands, with that of the relation `left` first.
    fn keys(&self, left: usize) -> Option<(&Expr, &Expr)> {
        let (operands, [first, second]) = (equated(&self.expression)?, &self.operands);
        (first.len() == 1 && second.len() == 1 && first != second)
            .then(|| if first.contains(&left) { operands } else { (operands.1, operands.0) })
    }
}

fn best_pair(relations: &BTreeMap<usize, Relation>, conditions: &[Condition]) -> (usize, usize) {
    let mut connected: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for condition in conditions {
        if let [first, second] = condition.relations().collect::<Vec<_>>()[..] {
            connected.entry((first, second)).or_default().extend(condition.keys(first));
        }
    }
    let side = |number, keys| {
        let Relation { plan, estimate } = &relations[&number];
        JoinSide { estimate, schema: plan.schema(), keys }
    };
    let costs = connected.into_iter().map(|((first, second), keys)| {
        let has_no_key = keys.is_empty();
        let (left_keys, right_keys) = keys.into_iter().unzip();
        ((first, second), has_no_key, matching_pairs(&side(first, left_keys), &side(second, right_keys)))
    });
    costs.min_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2))).map(|(pair, ..)| pair).unwrap_or_else(|| {
        let mut by_size: Vec<_> = relations.keys().copied().collect();
        by_size.sort_by(|a, b| relations[a].estimate.rows.total_cmp(&relations[b].estimate.rows));
        (by_size[0].min(by_size[1]), by_size[0].max(by_size[1]))
    })
}

fn join(left: Relation, right: Relation, filter: Option<Expr>, statistics: &Statistics) -> Result<Relation> {
    let (constraint, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    let (left_plan, right_plan) = (Arc::new(left.plan), Arc::new(right.plan));
    let join = Join::try_new(left_plan, right_plan, vec![], filter, JoinType::Inner, constraint, nulls, false)?;
    let plan = LogicalPlan::Join(with_keys(join)?);
    Ok(Relation { estimate: statistics.estimate(&plan, &[&left.estimate, &right.estimate]), plan })
}
