//! Where the rows of a subtree are, and what follows from that.

use datafusion::common::{JoinType, NullEquality};
use gridiron_node::hashes_alike;
use gridiron_shared::{NodeId, SqlType};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Location {
    /// Any node can compute all of them, and all would get the same.
    Everywhere,
    One(NodeId),
    /// Each is on one of the data nodes. Any one of the keys tells which.
    Spread(Vec<Key>),
}

/// Columns whose values decide the node of a row.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Key {
    pub columns: Vec<usize>,
    pub scheme: Scheme,
    /// An outer join has put NULLs into these columns, in rows that stayed where they were.
    pub has_stray_nulls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scheme {
    /// By the shard of an affinity key of these types.
    Affinity(Vec<SqlType>),
    /// By DataFusion's hash, which differs from one integer width to another.
    Shuffle,
}

impl Scheme {
    fn agrees_with(&self, other: &Scheme) -> bool {
        match (self, other) {
            (Scheme::Affinity(these), Scheme::Affinity(those)) => {
                these.len() == those.len() && these.iter().zip(those).all(|(this, that)| hashes_alike(this, that))
            }
            _ => self == other,
        }
    }
}

impl Key {
    fn mapped(&self, column_for: impl Fn(usize) -> Option<usize>) -> Option<Key> {
        let columns = self.columns.iter().map(|&column| column_for(column)).collect::<Option<_>>()?;
        Some(Key { columns, ..self.clone() })
    }
}

/// The columns that a join equates.
pub(super) struct Equalities {
    pub left: Vec<usize>,
    pub right: Vec<usize>,
    pub nulls: NullEquality,
}

impl Equalities {
    /// The keys of the left input that lie within the equalities, each in terms of the right input's columns.
    pub fn carry_right<'a>(&'a self, left: &'a Location) -> impl Iterator<Item = Key> {
        self.carry(left, &self.left, &self.right)
    }

    pub fn carry_left<'a>(&'a self, right: &'a Location) -> impl Iterator<Item = Key> {
        self.carry(right, &self.right, &self.left)
    }

    fn carry<'a>(&'a self, location: &'a Location, from: &'a [usize], to: &'a [usize]) -> impl Iterator<Item = Key> {
        let keys = location.keys().iter().filter(|key| self.can_rely_on(key));
        keys.filter_map(|key| key.mapped(|column| Some(to[from.iter().position(|&other| other == column)?])))
    }

    fn can_rely_on(&self, key: &Key) -> bool {
        !key.has_stray_nulls || self.nulls == NullEquality::NullEqualsNothing
    }

    /// Whether rows that match are always on the same node.
    pub fn are_colocated(&self, left: &Location, right: &Location) -> bool {
        let are_equated = |pair: (&usize, &usize)| self.left.iter().zip(&self.right).any(|other| other == pair);
        let usable =
            |location: &Location| Vec::from_iter(location.keys().iter().filter(|k| self.can_rely_on(k)).cloned());
        usable(left).iter().any(|left| {
            usable(right).iter().any(|right| {
                left.scheme.agrees_with(&right.scheme)
                    && left.columns.len() == right.columns.len()
                    && left.columns.iter().zip(&right.columns).all(are_equated)
            })
        })
    }
}

impl Location {
    pub fn by(columns: Vec<usize>, scheme: Scheme) -> Location {
        let key = (!columns.is_empty()).then_some(Key { columns, scheme, has_stray_nulls: false });
        Location::Spread(key.into_iter().collect())
    }

    pub fn is_spread(&self) -> bool {
        matches!(self, Location::Spread(_))
    }

    fn keys(&self) -> &[Key] {
        if let Location::Spread(keys) = self { keys } else { &[] }
    }

    /// Chooses the one node that computes what any could.
    pub fn settle(&mut self, node: NodeId) {
        if *self == Location::Everywhere {
            *self = Location::One(node);
        }
    }

    /// The same location, for rows whose columns have moved. A key is lost with any of its columns.
    pub fn mapped(&self, column_for: impl Fn(usize, &Scheme) -> Option<usize>) -> Location {
        let Location::Spread(keys) = self else { return self.clone() };
        Location::Spread(keys.iter().filter_map(|key| key.mapped(|column| column_for(column, &key.scheme))).collect())
    }

    /// Whether rows that agree on `columns`, NULLs included, are on the same node.
    pub fn keeps_together(&self, columns: &[usize]) -> bool {
        let is_within = |key: &Key| !key.has_stray_nulls && key.columns.iter().all(|column| columns.contains(column));
        !self.is_spread() || self.keys().iter().any(is_within)
    }

    /// Where the rows of a union are if none is moved. None if some would then be repeated or left out.
    pub fn of_union<'a>(inputs: impl Iterator<Item = &'a Location>) -> Option<Location> {
        let merge = |first: Option<Location>, second: Option<Location>| match (first?, second?) {
            (Location::Spread(mut keys), Location::Spread(others)) => {
                keys.retain_mut(|key| {
                    let same = others.iter().find(|o| o.columns == key.columns && o.scheme.agrees_with(&key.scheme));
                    same.inspect(|other| key.has_stray_nulls |= other.has_stray_nulls).is_some()
                });
                Some(Location::Spread(keys))
            }
            (Location::Everywhere, one @ Location::One(_)) | (one @ Location::One(_), Location::Everywhere) => {
                Some(one)
            }
            (first, second) => (first == second).then_some(first),
        };
        inputs.cloned().map(Some).reduce(merge)?
    }

    /// Where the rows of a join are, once its inputs are where it needs them. It has `left_width` columns on its left.
    pub fn of_join(kind: JoinType, left: &Location, right: &Location, left_width: usize, on: &Equalities) -> Location {
        if !left.is_spread() && !right.is_spread() {
            return if *left == Location::Everywhere { right.clone() } else { left.clone() };
        }
        let (mut left_keys, mut right_keys) = (left.keys().to_vec(), right.keys().to_vec());
        // Where each row that comes from one side has a match, that side's columns hold the other's keys too.
        if matches!(kind, JoinType::Inner | JoinType::LeftSemi) {
            left_keys.extend(on.carry_left(right).filter(|key| !left.keys().contains(key)));
        }
        if matches!(kind, JoinType::Inner | JoinType::RightSemi) {
            right_keys.extend(on.carry_right(left).filter(|key| !right.keys().contains(key)));
        }
        match kind {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => return Location::Spread(left_keys),
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => return Location::Spread(right_keys),
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {}
        }
        for key in &mut left_keys {
            key.has_stray_nulls |= matches!(kind, JoinType::Right | JoinType::Full);
        }
        for key in &mut right_keys {
            key.has_stray_nulls |= matches!(kind, JoinType::Left | JoinType::Full);
            key.columns.iter_mut().for_each(|column| *column += left_width);
        }
        Location::Spread([left_keys, right_keys].concat())
    }
}
