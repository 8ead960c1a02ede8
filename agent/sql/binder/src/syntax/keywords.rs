//! Which words are special, and where.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::Token;

pub(super) fn keyword_of(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { NoKeyword }
}

/// Words that are best read as plain names: sqlparser acts on them for other databases, or reads less than a call.
#[rustfmt::skip]
pub(super) fn is_foreign(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ANTI | APPLY | ASOF | CEIL | CONNECT | CONVERT | CUBE | DISTRIBUTE | DIV | FLOOR | JSON_TABLE | LOWCARDINALITY
            | MAP | MATCH | MEMBER | MINUS | NESTED | NULLABLE | OPENJSON | PIVOT | PREWHERE | QUALIFY | REGEXP | RLIKE
            | ROLLUP | SAFE_CAST | SAMPLE | SEMI | SORT | STRAIGHT_JOIN | STRUCT | SUBSTR | TOP | TRY_CAST | TUPLE
            | UNNEST | UNPIVOT | XOR
    )
}

/// Reserved words that cannot begin an expression.
#[rustfmt::skip]
pub(super) fn ends_expression(keyword: Keyword) -> bool {
    matches!(
        keyword,
        AND | AS | ASC | BOTH | CHECK | COLLATE | COLUMN | CONSTRAINT | CREATE | CROSS | DEFERRABLE | DESC | DISTINCT
            | DO | ELSE | END | EXCEPT | FETCH | FOR | FOREIGN | FROM | FULL | GRANT | GROUP | HAVING | ILIKE | IN
            | INITIALLY | INNER | INTERSECT | INTO | IS | JOIN | LATERAL | LEADING | LIKE | LIMIT | NATURAL | NOTNULL
            | OFFSET | ON | ONLY | OR | ORDER | OUTER | OVERLAPS | PLACING | PRIMARY | REFERENCES | RETURNING | SELECT
            | SIMILAR | TABLE | TABLESAMPLE | THEN | TO | TRAILING | UNION | UNIQUE | USING | WHEN | WHERE | WINDOW
            | WITH
    )
}

/// Reserved words that begin an expression.
#[rustfmt::skip]
pub(super) fn opens_expression(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ARRAY | CASE | CAST | CURRENT_CATALOG | CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | CURRENT_USER | FALSE
            | LOCALTIME | LOCALTIMESTAMP | NOT | NULL | SESSION_USER | TRUE | USER
    )
}

/// Whether the word can name a table, or be its alias.
pub fn can_name_table(keyword: Keyword) -> bool {
    !ends_expression(keyword)
        && !opens_expression(keyword)
        && !matches!(keyword, ALL | ANY | DEFAULT | LEFT | RIGHT | SOME | SYMMETRIC)
}

/// Whether the word can be a column's alias with no AS before it.
#[rustfmt::skip]
pub(super) fn is_bare_label(keyword: Keyword) -> bool {
    !matches!(
        keyword,
        ARRAY | AS | CREATE | EXCEPT | FETCH | FOR | FROM | GRANT | GROUP | HAVING | INTERSECT | INTO | LIMIT | OFFSET
            | ON | ORDER | RETURNING | SELECT | TO | UNION | WHERE | WINDOW | WITH
    )
}

/// The clause of PostgreSQL's, unknown to sqlparser, that a syntax error at this word must be.
pub(super) fn feature_opened_by(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().as_str() {
        "similar" => Some("SIMILAR in substring"),
        "search" => Some("SEARCH in a recursive query"),
        "cycle" => Some("CYCLE in a recursive query"),
        "variadic" => Some("VARIADIC"),
        _ => None,
    }
}
