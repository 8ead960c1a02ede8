//! The letter after `query` for each column, which stands for its exact type.

use tokio_postgres::types::{Kind, Type};

const LETTERS: [(Type, char); 17] = [
    (Type::BOOL, 'B'),
    (Type::INT2, 'S'),
    (Type::INT4, 'I'),
    (Type::INT8, 'L'),
    (Type::FLOAT4, 'R'),
    (Type::FLOAT8, 'F'),
    (Type::NUMERIC, 'N'),
    (Type::TEXT, 'T'),
    (Type::VARCHAR, 'V'),
    (Type::BPCHAR, 'C'),
    (Type::BYTEA, 'X'),
    (Type::DATE, 'D'),
    (Type::TIME, 'H'),
    (Type::TIMESTAMP, 'M'),
    (Type::TIMESTAMPTZ, 'Z'),
    (Type::INTERVAL, 'P'),
    (Type::UUID, 'U'),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeLetter(char);

impl TypeLetter {
    pub fn of(column: &Type) -> TypeLetter {
        // The catalog's type for identifiers reads as text.
        let column = if *column == Type::NAME { &Type::TEXT } else { column };
        let other = if matches!(column.kind(), Kind::Array(_)) { 'A' } else { '?' };
        TypeLetter(LETTERS.iter().find(|(known, _)| known == column).map_or(other, |(_, letter)| *letter))
    }
}

impl sqllogictest::ColumnType for TypeLetter {
    fn from_char(letter: char) -> Option<TypeLetter> {
        Some(TypeLetter(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}
