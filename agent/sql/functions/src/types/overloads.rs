//! Chooses among the overloads of a function or an operator, by the steps in PostgreSQL's "Type Conversion" chapter.

use gridiron_shared::SqlType;

use super::coercion::is_preferred;
use super::{Category, Coercion, can_cast, without_modifiers};
use crate::kernels::Overload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unresolved {
    NoMatch,
    Ambiguous,
}

pub(crate) fn resolve<'a>(
    overloads: &'a [Overload],
    arguments: &[&SqlType],
    is_operator: bool,
) -> Result<&'a Overload, Unresolved> {
    let types: Vec<SqlType> = arguments.iter().map(|ty| without_modifiers(ty)).collect();
    let assumed = match types.as_slice() {
        [SqlType::Unknown, known] | [known, SqlType::Unknown] if is_operator => vec![known.clone(), known.clone()],
        _ => types.clone(),
    };
    if let Some(exact) = overloads.iter().find(|overload| overload.parameters == assumed) {
        return Ok(exact);
    }
    let mut candidates: Vec<&Overload> = overloads.iter().filter(|overload| accepts(overload, &types)).collect();
    keep_best(&mut candidates, &types, |parameter, ty| parameter == ty);
    keep_best(&mut candidates, &types, |parameter, ty| {
        parameter == ty || is_preferred(parameter) && Category::of(parameter) == Category::of(ty)
    });
    narrow_by_unknown_categories(&mut candidates, &types);
    narrow_by_known_type(&mut candidates, &types);
    match candidates.as_slice() {
        [] => Err(Unresolved::NoMatch),
        [only] => Ok(only),
        _ => Err(Unresolved::Ambiguous),
    }
}

fn accepts(overload: &Overload, types: &[SqlType]) -> bool {
    overload.parameters.len() == types.len()
        && overload.parameters.iter().zip(types).all(|(parameter, ty)| can_cast(ty, parameter, Coercion::Implicit))
}

fn keep_best(candidates: &mut Vec<&Overload>, types: &[SqlType], fits: impl Fn(&SqlType, &SqlType) -> bool) {
    let score = |overload: &Overload| overload.parameters.iter().zip(types).filter(|(to, from)| fits(to, from)).count();
    let best = candidates.iter().map(|overload| score(overload)).max();
    candidates.retain(|overload| Some(score(overload)) == best);
}

/// An unknown argument is a string if any candidate takes one, and otherwise of the category that all of them take.
fn narrow_by_unknown_categories(candidates: &mut Vec<&Overload>, types: &[SqlType]) {
    let mut narrowed = candidates.clone();
    for position in (0..types.len()).filter(|position| types[*position] == SqlType::Unknown) {
        let offered = || candidates.iter().map(|overload| &overload.parameters[position]);
        let Some(first) = offered().map(Category::of).next() else { return };
        let category = if offered().any(SqlType::is_string) { Category::String } else { first };
        if category != Category::String && offered().any(|ty| Category::of(ty) != category) {
            return;
        }
        let has_preferred = offered().any(|ty| Category::of(ty) == category && is_preferred(ty));
        narrowed.retain(|overload| {
            let ty = &overload.parameters[position];
            Category::of(ty) == category && (is_preferred(ty) || !has_preferred)
        });
    }
    if !narrowed.is_empty() {
        *candidates = narrowed;
    }
}

/// If the known arguments are all of one type, the unknown ones may be too.
fn narrow_by_known_type(candidates: &mut Vec<&Overload>, types: &[SqlType]) {
    let mut known = types.iter().filter(|ty| **ty != SqlType::Unknown);
    let Some(first) = known.next() else { return };
    if candidates.len() > 1 && known.all(|ty| ty == first) {
        let assumed = vec![first.clone(); types.len()];
        let accepting: Vec<_> = candidates.iter().copied().filter(|overload| accepts(overload, &assumed)).collect();
        if accepting.len() == 1 {
            *candidates = accepting;
        }
    }
}
