//! Random typed expressions, subqueries among them. None can fail, and none depends on the order of rows.

use super::query::{Column, Generator, Scope};
use super::tables::Kind;

const COMPARISONS: [&str; 8] = ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"];

impl Generator {
    /// Any kind that has an order and a `min`; mostly integers, since they are the keys.
    pub fn sortable_kind(&mut self) -> Kind {
        use Kind::*;
        self.pick(&[Integer, Integer, Integer, Integer, Integer, Numeric, Float, Text, Text, Date])
    }

    /// One of `columns`, or a constant if none is of the kind.
    pub fn column(&mut self, columns: &[Column], kind: Kind) -> String {
        let candidates: Vec<&Column> = columns.iter().filter(|column| column.kind == kind).collect();
        if candidates.is_empty() {
            // A bare number in GROUP BY would name an output column.
            return format!("coalesce({})", self.literal(kind));
        }
        self.pick(&candidates).sql.clone()
    }

    pub fn value(&mut self, scope: &Scope, kind: Kind) -> String {
        if kind == Kind::Boolean {
            return self.predicate(scope);
        }
        if !self.spend(0.3) {
            return self.column(&scope.columns, kind);
        }
        let (first, constant) = (self.value(scope, kind), self.literal(kind));
        match self.below(7) {
            0 => format!("coalesce({first}, {constant})"),
            1 => format!("nullif({first}, {constant})"),
            2 => format!("CASE WHEN {} THEN {first} ELSE {} END", self.predicate(scope), self.value(scope, kind)),
            3 | 4 if scope.allows_subqueries => self.scalar_subquery(scope, kind),
            _ => self.operation(scope, kind, &first),
        }
    }

    fn operation(&mut self, scope: &Scope, kind: Kind, first: &str) -> String {
        let integer = self.column(&scope.columns, Kind::Integer);
        match (kind, self.below(4)) {
            (Kind::Integer, 0) => format!("({first} % {})", 2 + self.below(4)),
            (Kind::Integer, 1) => format!("({first} / nullif({integer}, 0))"),
            (Kind::Numeric | Kind::Float, 0) => format!("({first} * {})", 2 + self.below(3)),
            (Kind::Numeric | Kind::Float, 1) => format!("greatest({first}, {integer})"),
            (Kind::Integer | Kind::Numeric | Kind::Float, 2) => format!("({first} + {integer})"),
            (Kind::Integer | Kind::Numeric | Kind::Float, _) => format!("({first} - {})", self.value(scope, kind)),
            (Kind::Text, 0) => format!("({first} || {})", self.value(scope, kind)),
            (Kind::Text, 1) => format!("substr({first}, 1, 1)"),
            (Kind::Text, 2) => format!("{integer}::text"),
            (Kind::Date, 0 | 1) => format!("({first} + {})", self.below(4)),
            _ => format!("least({first}, {})", self.value(scope, kind)),
        }
    }

    pub fn predicate(&mut self, scope: &Scope) -> String {
        if self.spend(0.3) {
            return match self.below(6) {
                0 | 1 => format!("({} AND {})", self.predicate(scope), self.predicate(scope)),
                2..=4 => format!("({} OR {})", self.predicate(scope), self.predicate(scope)),
                _ => format!("({} {})", self.predicate(scope), self.pick(&["IS NOT TRUE", "IS NULL", "= false"])),
            };
        }
        if scope.allows_subqueries && self.spend(0.4) {
            return self.subquery_predicate(scope);
        }
        let kind = self.sortable_kind();
        let value = self.value(scope, kind);
        let [first, second] = [(); 2].map(|()| self.literal(kind));
        let not = self.pick(&["", "NOT "]);
        match self.below(10) {
            0 => format!("({value} IS {not}NULL)"),
            1 => format!("({value} {not}IN ({first}, {second}{}))", self.pick(&["", "", "", ", NULL"])),
            2 => format!("({value} {not}BETWEEN {first} AND {second})"),
            3 => format!("({not}{})", self.column(&scope.columns, Kind::Boolean)),
            4 if kind == Kind::Text => format!("({value} {not}LIKE '{}')", self.pick(&["a%", "%a", "_", "%b%"])),
            4..=6 => format!("({value} {} {})", self.pick(&COMPARISONS), self.value(scope, kind)),
            _ => format!("({value} {} {first})", self.pick(&COMPARISONS)),
        }
    }

    fn subquery_predicate(&mut self, scope: &Scope) -> String {
        let kind = self.sortable_kind();
        let value = self.column(&scope.columns, kind);
        let not = self.pick(&["", "NOT "]);
        match self.below(10) {
            0..=2 => format!("({not}EXISTS ({}))", self.query(&scope.columns, &[kind])),
            3..=5 => format!("({value} {not}IN ({}))", self.subquery(scope, &[kind])),
            6 => {
                let second = self.column(&scope.columns, Kind::Integer);
                format!("(({value}, {second}) {not}IN ({}))", self.subquery(scope, &[kind, Kind::Integer]))
            }
            7 => {
                let quantifier = self.pick(&["= ANY", "<> ALL", "< ANY", ">= ALL", "<> ANY", "= ALL"]);
                format!("({value} {quantifier} ({}))", self.subquery(scope, &[kind]))
            }
            _ => format!("({value} {} {})", self.pick(&COMPARISONS), self.scalar_subquery(scope, kind)),
        }
    }

    /// Correlated half of the time.
    fn subquery(&mut self, scope: &Scope, kinds: &[Kind]) -> String {
        let outer = self.pick(&[&scope.columns[..], &[]]);
        self.query(outer, kinds)
    }

    fn scalar_subquery(&mut self, scope: &Scope, kind: Kind) -> String {
        let outer = self.pick(&[&scope.columns[..], &[]]);
        let (source, inner) = self.filtered_source(outer);
        if self.chance(0.8) {
            return format!("(SELECT {} {source})", self.aggregate(&inner.columns, kind));
        }
        format!("(SELECT {} {source} ORDER BY 1{} LIMIT 1)", self.column(&inner.columns, kind), self.direction())
    }

    /// An equality between a column of each side, often keys, and sometimes of different numeric types.
    pub fn equality(&mut self, left: &[Column], right: &[Column]) -> String {
        let is_key = |column: &&Column| column.sql.ends_with(".id") || column.sql.ends_with(".k");
        let keys = |side: &[Column]| side.iter().filter(is_key).cloned().collect::<Vec<_>>();
        let (left_keys, right_keys) = (keys(left), keys(right));
        if !left_keys.is_empty() && !right_keys.is_empty() && self.chance(0.6) {
            return format!("{} = {}", self.column(&left_keys, Kind::Integer), self.column(&right_keys, Kind::Integer));
        }
        let kind = self.sortable_kind();
        let kind = if [left, right].iter().all(|side| has_kind(side, kind)) { kind } else { Kind::Integer };
        let is_mixed = matches!(kind, Kind::Numeric | Kind::Float) && self.chance(0.5);
        format!("{} = {}", self.column(left, kind), self.column(right, if is_mixed { Kind::Integer } else { kind }))
    }

    pub fn aggregate(&mut self, columns: &[Column], kind: Kind) -> String {
        let scope = Scope { columns: columns.to_vec(), allows_subqueries: false };
        let filter =
            if self.spend(0.1) { format!(" FILTER (WHERE {})", self.predicate(&scope)) } else { String::new() };
        let distinct = self.pick(&["", "", "", "DISTINCT "]);
        let value = self.value(&scope, kind);
        match (kind, self.below(6)) {
            (Kind::Boolean, _) => format!("{}({value}){filter}", self.pick(&["bool_and", "bool_or"])),
            (Kind::Integer, 0) => format!("count(*){filter}"),
            (Kind::Integer, 1 | 2) => {
                let counted = self.sortable_kind();
                format!("count({distinct}{}){filter}", self.column(columns, counted))
            }
            // The sum of bigints is a numeric, whose division would not be an integer's.
            (Kind::Integer, 3) => format!("(sum({distinct}{value}){filter})::bigint"),
            (Kind::Numeric | Kind::Float, 0..=2) => format!("sum({distinct}{value}){filter}"),
            (Kind::Numeric, 3) => format!("round(avg({distinct}{value}){filter}, 3)"),
            (Kind::Numeric, 4) => format!("round(avg({}){filter}, 3)", self.column(columns, Kind::Integer)),
            _ => format!("{}({value}){filter}", self.pick(&["min", "max"])),
        }
    }

    /// Frames end at peers' boundaries, so that ties in the order change nothing.
    pub fn window(&mut self, columns: &[Column], kind: Kind) -> String {
        let [first, second, third] = [(); 3].map(|()| {
            let kind = self.sortable_kind();
            self.column(columns, kind)
        });
        let partition = match self.below(4) {
            0 => String::new(),
            1 => format!("PARTITION BY {first}, {second} "),
            _ => format!("PARTITION BY {first} "),
        };
        let mut ordered = format!("{partition}ORDER BY {third}{}", self.direction());
        if self.chance(0.3) {
            ordered += &format!(", {second}{}", self.direction());
        }
        let value = self.column(columns, kind);
        let function = match kind {
            Kind::Boolean => format!("bool_or({value})"),
            Kind::Integer if self.chance(0.5) => format!("count({})", self.pick(&["*", &value])),
            Kind::Numeric | Kind::Float if self.chance(0.7) => format!("sum({value})"),
            _ => format!("{}({value})", self.pick(&["min", "max"])),
        };
        match self.below(6) {
            0 | 1 if kind == Kind::Integer => format!("{}() OVER ({ordered})", self.pick(&["rank", "dense_rank"])),
            0 => format!("first_value({value}) OVER ({partition}ORDER BY {value}{})", self.direction()),
            1 | 2 => format!("{function} OVER ({})", partition.trim_end()),
            3 => format!("{function} OVER ({ordered} GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"),
            _ => format!("{function} OVER ({ordered})"),
        }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}

fn has_kind(columns: &[Column], kind: Kind) -> bool {
    columns.iter().any(|column| column.kind == kind)
}
