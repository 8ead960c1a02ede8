//! Random queries whose rows SQL fully determines: a LIMIT always follows an order by every column.

use rand::prelude::*;

use super::tables::{COLUMNS, Kind, TABLES, literal};

#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub kind: Kind,
}

pub struct Scope {
    pub columns: Vec<Column>,
    pub allows_subqueries: bool,
}

pub struct Generator {
    random: StdRng,
    scale: i32,
    /// How many more optional parts the statement may have. It varies, so that a fault shows in a short query too.
    budget: usize,
    aliases: usize,
    common_tables: Vec<(String, Vec<Kind>)>,
}

impl Generator {
    pub fn new(seed: u64, scale: i32) -> Generator {
        Generator { random: StdRng::seed_from_u64(!seed), scale, budget: 0, aliases: 0, common_tables: Vec::new() }
    }

    /// A query, and whether the order of its rows is determined.
    pub fn statement(&mut self) -> (String, bool) {
        (self.budget, self.aliases) = (self.pick(&[1, 2, 2, 3, 3, 4, 5, 6, 8, 12]), 0);
        self.common_tables.clear();
        let mut definitions = Vec::new();
        while self.spend(0.12) {
            let (name, kinds) = (self.alias(), self.row_kinds());
            definitions.push(format!("{name} AS ({})", self.query(&[], &kinds)));
            self.common_tables.push((name, kinds));
        }
        let with = if definitions.is_empty() { String::new() } else { format!("WITH {} ", definitions.join(", ")) };
        let kinds = self.row_kinds();
        let body = self.body(&[], &kinds);
        let order = if self.chance(0.3) { self.order(kinds.len()) } else { String::new() };
        (format!("{with}{body}{order}"), !order.is_empty())
    }

    /// A query with columns `c0`, `c1` and so on, correlated with `outer` if that has any columns.
    pub fn query(&mut self, outer: &[Column], kinds: &[Kind]) -> String {
        let body = self.body(outer, kinds);
        if self.spend(0.12) { body + &self.order(kinds.len()) } else { body }
    }

    fn body(&mut self, outer: &[Column], kinds: &[Kind]) -> String {
        if !self.spend(0.12) {
            return self.select(outer, kinds);
        }
        let operator =
            self.pick(&["UNION", "UNION ALL", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]);
        format!("({}) {operator} ({})", self.query(outer, kinds), self.query(&[], kinds))
    }

    fn order(&mut self, width: usize) -> String {
        let mut positions: Vec<usize> = (1..=width).collect();
        positions.shuffle(&mut self.random);
        let keys: Vec<String> = positions.iter().map(|position| format!("{position}{}", self.direction())).collect();
        let limit = self.pick(&["", " LIMIT 1", " LIMIT 5", " LIMIT 12", " LIMIT 4 OFFSET 3", " OFFSET 2"]);
        format!(" ORDER BY {}{limit}", keys.join(", "))
    }

    fn select(&mut self, outer: &[Column], kinds: &[Kind]) -> String {
        let (source, scope) = self.filtered_source(outer);
        let (outputs, grouping) = if self.spend(0.35) {
            self.grouped_outputs(&scope.columns, kinds)
        } else {
            let window_probability = self.pick(&[0.0, 0.0, 0.0, 0.05, 0.6]);
            let output = |kind: &Kind| match self.spend(window_probability) {
                true => self.window(&scope.columns, *kind),
                false => self.value(&scope, *kind),
            };
            (kinds.iter().map(output).collect(), String::new())
        };
        let outputs: Vec<String> =
            outputs.iter().enumerate().map(|(index, sql)| format!("{sql} AS c{index}")).collect();
        let distinct = if self.spend(0.12) { "DISTINCT " } else { "" };
        format!("SELECT {distinct}{} {source}{grouping}", outputs.join(", "))
    }

    fn grouped_outputs(&mut self, columns: &[Column], kinds: &[Kind]) -> (Vec<String>, String) {
        let scope = Scope { columns: columns.to_vec(), allows_subqueries: false };
        let key_count = self.below(kinds.len() + 1);
        let (key_kinds, aggregate_kinds) = kinds.split_at(key_count);
        let mut outputs: Vec<String> = key_kinds.iter().map(|kind| self.value(&scope, *kind)).collect();
        let keys = outputs.join(", ");
        outputs.extend(aggregate_kinds.iter().map(|kind| self.aggregate(columns, *kind)));
        // Grouping sets take plain columns only: a computed key may read another key, which the set turns to NULL.
        let are_plain = outputs[..key_count].iter().all(|key| columns.iter().any(|column| column.sql == *key));
        let mut grouping = match key_count {
            0 => String::new(),
            _ if are_plain && self.spend(0.12) => format!(" GROUP BY {} ({keys})", self.pick(&["ROLLUP", "CUBE"])),
            _ => format!(" GROUP BY {keys}"),
        };
        if self.spend(0.25) {
            let comparison = self.pick(&["> 1", "< 4", "<> 2", "IS NOT NULL"]);
            grouping += &format!(" HAVING {} {comparison}", self.aggregate(columns, Kind::Integer));
        }
        (outputs, grouping)
    }

    /// The FROM and WHERE clauses, and the columns that they offer.
    pub fn filtered_source(&mut self, outer: &[Column]) -> (String, Scope) {
        let (from, columns) = self.joins();
        let scope = Scope { columns, allows_subqueries: true };
        let mut conditions = Vec::new();
        if !outer.is_empty() {
            let correlation = self.equality(&scope.columns, outer);
            conditions.push(correlation.replacen(" = ", self.pick(&[" = ", " = ", " = ", " = ", " < ", " <> "]), 1));
        }
        if self.chance(0.5) {
            let visible = if self.chance(0.2) { [&scope.columns[..], outer].concat() } else { scope.columns.clone() };
            conditions.push(self.predicate(&Scope { columns: visible, allows_subqueries: true }));
        }
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        (format!("FROM {from}{filter}"), scope)
    }

    fn joins(&mut self) -> (String, Vec<Column>) {
        let (mut sql, mut columns) = self.relation(&[]);
        // Only a statement's first two tables may be joined without an equality, which keeps results small.
        for _ in 0..3 {
            if !self.spend(0.5) {
                break;
            }
            let join = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
            let is_lateral = matches!(join, "JOIN" | "LEFT JOIN") && self.spend(0.06);
            let (right_sql, right) = self.relation(if is_lateral { &columns } else { &[] });
            let mut condition = self.equality(&columns, &right);
            columns.extend(right);
            let scope = Scope { columns: columns.clone(), allows_subqueries: join != "FULL JOIN" && self.chance(0.1) };
            match self.below(12) {
                _ if is_lateral => condition = "true".to_owned(),
                0..=2 => condition = format!("{condition} AND {}", self.predicate(&scope)),
                // PostgreSQL has no FULL JOIN without an equality.
                _ if join == "FULL JOIN" || self.aliases > 2 => {}
                3 => condition = format!("{condition} OR {}", self.predicate(&scope)),
                4 => condition = condition.replacen(" = ", self.pick(&[" < ", " IS NOT DISTINCT FROM "]), 1),
                5 if join == "JOIN" => {
                    sql = format!("{sql} CROSS JOIN {right_sql}");
                    continue;
                }
                _ => {}
            }
            sql = format!("{sql} {join} {right_sql} ON {condition}");
        }
        (sql, columns)
    }

    /// A table, a common table or a derived table; the last is lateral if `outer` has any columns.
    fn relation(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let alias = self.alias();
        let (source, kinds) = if !outer.is_empty() || self.spend(0.15) {
            let kinds = self.row_kinds();
            (format!("{}({})", if outer.is_empty() { "" } else { "LATERAL " }, self.query(outer, &kinds)), kinds)
        } else if !self.common_tables.is_empty() && self.chance(0.6) {
            let index = self.below(self.common_tables.len());
            self.common_tables[index].clone()
        } else {
            let weight = |name: &str| if name.ends_with("empty") { 1 } else { 3 };
            let table = TABLES.choose_weighted(&mut self.random, |table| weight(table.name)).expect("some tables");
            let columns = COLUMNS.map(|(name, kind)| Column { sql: format!("{alias}.{name}"), kind });
            return (format!("{} {alias}", table.name), columns.into());
        };
        let columns = kinds.iter().enumerate().map(|(index, &kind)| Column { sql: format!("{alias}.c{index}"), kind });
        (format!("{source} {alias}"), columns.collect())
    }

    /// The first is an integer, so that any two relations can be joined.
    fn row_kinds(&mut self) -> Vec<Kind> {
        let mut kinds = vec![Kind::Integer];
        for _ in 0..self.below(4) {
            kinds.push(if self.chance(0.1) { Kind::Boolean } else { self.sortable_kind() });
        }
        kinds
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    /// Decides whether to add an optional part, and charges the budget for it.
    pub fn spend(&mut self, probability: f64) -> bool {
        let is_spent = self.budget > 0 && self.chance(probability);
        self.budget -= usize::from(is_spent);
        is_spent
    }

    pub fn literal(&mut self, kind: Kind) -> String {
        literal(&mut self.random, kind, self.scale)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
