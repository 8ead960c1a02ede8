use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::tokenizer::Token;
use gridiron_shared::SqlType;

use super::*;
use crate::limits::MAX_NESTING_LEVELS;

fn tokens(sql: &str) -> Vec<String> {
    tokenize(sql).unwrap().iter().filter(|token| token.token != Token::EOF).map(ToString::to_string).collect()
}

fn string(sql: &str) -> String {
    match &tokenize(sql).unwrap()[..] {
        [TokenWithSpan { token: Token::SingleQuotedString(text), .. }, _] => text.clone(),
        other => panic!("{other:?}"),
    }
}

fn failure(sql: &str) -> String {
    let error = parse_all(sql, parse_query).unwrap_err();
    format!("{} {error} at {}", error.state, error.position.unwrap_or(0))
}

/// The expression, with brackets around each operator.
fn bracketed(sql: &str) -> String {
    fn show(expr: &Expr) -> String {
        match expr {
            Expr::BinaryOp { left, op, right } => format!("[{} {op} {}]", show(left), show(right)),
            Expr::IsDistinctFrom(left, right) => format!("[{} distinct {}]", show(left), show(right)),
            Expr::UnaryOp { op, expr } => format!("[{op}{}]", show(expr)),
            other => other.to_string(),
        }
    }
    show(&parse_all(sql, parse_expression).unwrap())
}

#[test]
fn a_sign_after_an_operator_belongs_to_the_operand() {
    assert_eq!(tokens("a<-1"), ["a", "<", "-", "1"]);
    assert_eq!(tokens("2*+-3"), ["2", "*", "+", "-", "3"]);
    assert_eq!(tokens("a@-b"), ["a", "@-", "b"]);
    assert_eq!(tokens("1+/* a /* b */ c */2--x\n.5e-3"), ["1", "+", "2", ".5e-3"]);
}

#[test]
fn strings_are_read_in_every_form() {
    assert_eq!(string(r"'it''s \n'"), r"it's \n");
    assert_eq!(string("'a'\n  'b'"), "ab");
    assert_eq!(string(r"E'\t\'\\\101\x42\u00e9\uD83D\uDE00\q\é'"), "\t'\\ABé😀qé");
    assert_eq!(string(r"U&'d\0061t\+000061\\'"), "data\\");
    assert_eq!(string("$x$a$$'b$x$"), "a$$'b");
}

#[test]
fn errors_give_their_place_in_characters() {
    assert_eq!(failure("SELECT 'é',\n FROM t"), "42601 syntax error at or near \"FROM\" at 14");
    assert_eq!(failure("SELECT (1"), "42601 syntax error at end of input at 10");
    assert_eq!(failure("SELECT 'a"), "42601 unterminated quoted string at 8");
    assert_eq!(failure("SELECT 1x"), "42601 trailing junk after numeric literal at or near \"1x\" at 8");
    assert_eq!(failure(r"SELECT E'\xff'"), "22021 invalid byte sequence for encoding \"UTF8\" at 8");
}

#[test]
fn operators_bind_as_in_postgresql() {
    assert_eq!(bracketed("-2 ^ 2"), "[[-2] ^ 2]");
    assert_eq!(bracketed("~1 + 2"), "[~[1 + 2]]");
    assert_eq!(bracketed("a IS DISTINCT FROM b AND c"), "[[a distinct b] AND c]");
    assert_eq!(bracketed("a = b ~ c"), "[a = [b ~ c]]");
    assert_eq!(bracketed("a || b + c"), "[a || [b + c]]");
    assert_eq!(bracketed("a OR b OR c OR d OR e"), "[[[a OR b] OR [c OR d]] OR e]");
}

#[test]
fn long_chains_of_conditions_and_unions_are_accepted() {
    for link in [" OR a = 1", " AND a = 1", " UNION ALL SELECT 1"] {
        let query = parse_all(&format!("SELECT a{}", link.repeat(20_000)), parse_query).unwrap();
        assert_eq!(query, query.clone());
    }
}

#[test]
fn every_kind_of_depth_is_refused() {
    let nested = |open: &str, close: &str, depth| format!("SELECT {}1{}", open.repeat(depth), close.repeat(depth));
    assert!(parse_all(&nested("abs(", ")", MAX_NESTING_LEVELS), parse_query).is_ok());
    let pairs = [
        ("(", ")"),
        ("NOT ", ""),
        ("- ", ""),
        ("CASE WHEN ", " THEN 1 END"),
        ("", " + 1"),
        ("", "::int"),
        ("", " IS NULL"),
        ("", " ISNULL"),
        ("", " EXCEPT SELECT 1"),
    ];
    for (open, close) in pairs {
        assert!(failure(&nested(open, close, 50_000)).starts_with("54001"), "{open} {close}");
    }
    assert!(failure(&format!("SELECT 1::int{}", "[]".repeat(50_000))).starts_with("54001"));
    assert!(failure(&format!("SELECT 1::{}", "array<".repeat(50_000))).starts_with("42601"));
    assert!(failure(&format!("SELECT 1{} +", " + 1".repeat(50_000))).starts_with("42601"));
}

#[test]
fn backtracking_is_bounded() {
    for open in ["position(", "trim(", "extract(year FROM ", "substring(", "a IN (("] {
        assert!(parse_all(&format!("SELECT {}", open.repeat(90)), parse_query).is_err());
    }
}

#[test]
fn names_are_folded_and_cut() {
    assert_eq!(identifier(&Ident::new("AbÉ")), "abÉ");
    assert_eq!(identifier(&Ident::with_quote('"', "Ab")), "Ab");
    assert_eq!(identifier(&Ident::new("é".repeat(40))), "é".repeat(31));
}

#[test]
fn types_have_postgresqls_names() {
    let of = |name: &str| sql_type(&parse_all(name, parse_type).unwrap()).map_err(|error| error.state);
    assert_eq!(of("float(24)"), Ok(SqlType::Real));
    assert_eq!(of("double"), Ok(SqlType::Double));
    assert_eq!(of("char"), Ok(SqlType::Char(Some(1))));
    assert_eq!(of("pg_catalog.bpchar"), Ok(SqlType::Char(None)));
    assert_eq!(of("timestamptz(9)"), Ok(SqlType::TimestampTz(Some(6))));
    assert_eq!(of("int8[][]"), Ok(SqlType::Array(Box::new(SqlType::BigInt))));
    assert_eq!(of("numeric(39)"), Err(SqlState::FEATURE_NOT_SUPPORTED));
    assert_eq!(of("jsonb"), Err(SqlState::FEATURE_NOT_SUPPORTED));
    assert_eq!(of("tinyint"), Err(SqlState::UNDEFINED_OBJECT));
}
