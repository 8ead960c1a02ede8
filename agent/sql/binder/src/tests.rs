//! What cannot be seen in a query's rows: the shapes of plans, the types of parameters, and the limits. The answers
//! are tested against PostgreSQL's, in `tests/sql/query_*.slt`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalTableSource;
use gridiron_shared::{Placement, TableId};

use super::*;

fn columns() -> Vec<Column> {
    let column = |name: &str, sql_type, default: Option<&str>| Column {
        name: name.to_owned(),
        sql_type,
        nullable: name != "id",
        default: default.map(str::to_owned),
    };
    vec![
        column("id", SqlType::Integer, None),
        column("k", SqlType::BigInt, Some("6 * 7")),
        column("name", SqlType::Varchar(Some(5)), None),
        column("price", SqlType::Decimal { precision: 6, scale: 2 }, None),
    ]
}

/// Has a table of every name.
struct Tables;

impl Relations for Tables {
    fn relation(&self, _: Option<&str>, _: &str) -> Result<Option<Relation>> {
        let field = |column: &Column| Field::new(&column.name, column.sql_type.arrow_type(), column.nullable);
        let source =
            Arc::new(LogicalTableSource::new(Arc::new(Schema::new(Vec::from_iter(columns().iter().map(field))))));
        Ok(Some(Relation { schema: "public".to_owned(), columns: columns(), primary_key: vec![0], source }))
    }
}

fn with_query<T>(sql: &str, bind: impl FnOnce(&ast::Query, Context) -> Result<T>) -> Result<T> {
    let environment = Environment {
        zone: Default::default(),
        extra_float_digits: 1,
        transaction_time: 0,
        statement_time: 0,
        user: "admin".to_owned(),
        database: "gridiron".to_owned(),
        backend_pid: 1,
        settings: Arc::new(|_| None),
    };
    let query = parse_all(sql, parse_query)?;
    bind(&query, Context { relations: &Tables, environment: &environment, parameters: Parameters::Types(&[]) })
}

fn bind(sql: &str) -> Result<BoundQuery> {
    with_query(sql, bind_query)
}

fn insert(sql: &str) -> Result<BoundInsert> {
    let table = Table {
        id: TableId(1),
        schema: "public".to_owned(),
        name: "t".to_owned(),
        columns: columns(),
        primary_key: vec![0],
        primary_key_name: "t_pkey".to_owned(),
        placement: Placement::Replicated,
    };
    with_query(sql, |query, context| bind_insert(&table, None, Some(query), context))
}

/// The plan's joins, groupings and scans, from the top.
fn shape(sql: &str) -> String {
    let mut steps = Vec::new();
    let note = |step: &LogicalPlan| {
        steps.extend(match step {
            LogicalPlan::Join(join) => Some(join.join_type.to_string()),
            LogicalPlan::Aggregate(_) => Some("group".to_owned()),
            LogicalPlan::TableScan(scan) => Some(scan.table_name.to_string()),
            LogicalPlan::SubqueryAlias(alias) => Some(alias.alias.to_string()),
            _ => None,
        });
        Ok(TreeNodeRecursion::Continue)
    };
    bind(sql).unwrap().plan.apply_with_subqueries(note).unwrap();
    steps.join(" ")
}

#[test]
fn common_subqueries_become_plain_joins() {
    let cases = [
        ("EXISTS (SELECT * FROM b WHERE b.k = a.k AND b.id <> a.id)", "LeftSemi a b"),
        ("NOT EXISTS (SELECT * FROM b WHERE b.k = a.k)", "LeftAnti a b"),
        ("id IN (SELECT k FROM b GROUP BY k HAVING sum(price) > 3)", "LeftSemi a group b"),
        ("id NOT IN (SELECT id FROM b)", "LeftAnti a b"),
        ("k NOT IN (SELECT k FROM b)", "LeftAnti LeftAnti a b group b"),
        ("price < (SELECT 0.2 * avg(price) FROM b WHERE b.k = a.k)", "Left a group b"),
        ("id = 1 OR k IN (SELECT k FROM b)", "LeftMark a b"),
    ];
    for (condition, expected) in cases {
        assert_eq!(shape(&format!("SELECT id FROM a WHERE {condition}")), expected, "{condition}");
    }
}

#[test]
fn each_subquery_takes_its_outer_values_from_below_the_others() {
    let subqueries = Vec::from_iter((0..30).map(|n| format!("(SELECT count(*) FROM b WHERE b.k < a.k + {n})")));
    let plan = shape(&format!("SELECT {} FROM a", subqueries.join(", ")));
    assert_eq!(plan.split(' ').filter(|step| *step == "a").count(), 31);
}

#[test]
fn a_with_query_runs_once_only_where_its_uses_could_differ() {
    let twice = |query: &str| shape(&format!("WITH w AS ({query}) SELECT * FROM w, w AS again"));
    assert_eq!(twice("SELECT k FROM a"), "Inner a a");
    assert_eq!(twice("SELECT random() FROM a"), "Inner once#0 a once#0 a");
    assert_eq!(twice("SELECT k FROM a LIMIT 1"), "Inner once#0 a once#0 a");
}

#[test]
fn parameters_take_their_types_from_their_uses() {
    let types = |types: Vec<SqlType>| Vec::from_iter(types.iter().map(SqlType::to_string)).join(", ");
    let cases = [
        ("SELECT * FROM a WHERE id = $1 AND price > $2", "integer, numeric"),
        ("SELECT $1 - 7", "integer"),
        ("SELECT $1", "text"),
        ("SELECT 1 LIMIT $1 OFFSET $2", "bigint, bigint"),
        ("SELECT * FROM a WHERE k = ANY($1)", "bigint[]"),
        (
            "SELECT * FROM a WHERE k BETWEEN $1 AND $2 AND id IN ($3, $4) AND $5",
            "bigint, bigint, integer, integer, boolean",
        ),
        ("SELECT $1::date, $1", "date"),
        ("SELECT sum(k + $1) OVER (), count(id + $2) FROM a GROUP BY k", "bigint, integer"),
        ("SELECT 1 WHERE $1 IN (SELECT k FROM a WHERE id = $2)", "bigint, integer"),
        ("SELECT 1 UNION SELECT $1", "integer"),
        ("SELECT * FROM generate_series(1, $1)", "integer"),
    ];
    for (sql, expected) in cases {
        assert_eq!(types(bind(sql).unwrap().parameter_types), expected, "{sql}");
    }
    let expected = "integer, bigint, character varying, numeric";
    assert_eq!(types(insert("VALUES ($1, $2, $3, $4)").unwrap().parameter_types), expected);
    assert_eq!(types(insert("SELECT $1, $2, $3, $4").unwrap().parameter_types), expected);
    assert_eq!(bind("SELECT $2").err().unwrap().state.to_string(), "42P18");
}

#[test]
fn constant_values_are_a_batch() {
    let InsertRows::Constant(batch) = insert("VALUES (1, DEFAULT, 'a', 1.005), (2.5, -3, NULL, '2')").unwrap().rows
    else {
        panic!("the rows are constant");
    };
    let table = pretty_format_batches(&[batch]).unwrap().to_string();
    let rows = Vec::from_iter(table.lines().skip(3).take(2).map(|line| line.replace(' ', "")));
    assert_eq!(rows, ["|1|42|a|1.01|", "|3|-3||2.00|"]);
}

#[test]
fn errors_point_at_their_cause() {
    let cases = [
        ("SELECT id, nope FROM a", "42703 column \"nope\" does not exist at 12"),
        ("SELECT 1 FROM a WHERE x.id = 1", "42P01 missing FROM-clause entry for table \"x\" at 23"),
        ("SELECT k FROM a, b", "42702 column reference \"k\" is ambiguous at 8"),
        ("SELECT 1 FROM a WHERE max(k) > 1", "42803 aggregate functions are not allowed in WHERE at 23"),
        (
            "SELECT max(k), k FROM a",
            "42803 column \"a.k\" must appear in the GROUP BY clause or be used in an aggregate function at 16",
        ),
    ];
    for (sql, expected) in cases {
        let error = bind(sql).err().unwrap();
        assert_eq!(format!("{} {error} at {}", error.state, error.position.unwrap_or(0)), expected);
    }
}

#[test]
fn short_statements_cannot_make_huge_plans() {
    let nested = |open: &str, close: &str| format!("SELECT {}k > 0{} FROM a", open.repeat(60), close.repeat(60));
    let chain = |step: &str, length: usize| {
        let steps = (1..=length).map(|n| format!(", w{n} AS ({})", step.replace("PREVIOUS", &format!("w{}", n - 1))));
        format!("WITH w0 AS (SELECT 1 AS k){} SELECT * FROM w{length}", steps.collect::<String>())
    };
    let statements = [
        nested("(", ") BETWEEN true AND true"),
        nested("CASE ", " WHEN true THEN false WHEN false THEN true END"),
        nested("(", ") IN (k > 1, k > 2)"),
        format!("SELECT * FROM {}a{} WHERE k = 1", "(SELECT k + k AS k FROM ".repeat(60), ") x".repeat(60)),
        chain("SELECT k FROM PREVIOUS", 2000),
        chain("SELECT k FROM PREVIOUS JOIN PREVIOUS AS again USING (k)", 60),
        chain("SELECT (SELECT k FROM PREVIOUS) AS k", 2000),
        format!("SELECT 1 FROM {}a", (0..2000).map(|n| format!("a{n}, ")).collect::<String>()),
        format!("SELECT 1 FROM a GROUP BY CUBE ({}k)", "k, ".repeat(20)),
    ];
    for sql in statements {
        assert_eq!(bind(&sql).err().map(|error| error.state.to_string()).as_deref(), Some("54001"), "{:.80}", sql);
    }
}
