//! How the protocol and `pg_catalog` name a type.

use gridiron_shared::SqlType;

pub fn type_oid(sql_type: &SqlType) -> u32 {
    todo!()
}

/// `atttypmod`: -1 where there is no modifier.
pub fn type_modifier(sql_type: &SqlType) -> i32 {
    todo!()
}

/// `typlen`: negative where the length varies.
pub fn type_length(sql_type: &SqlType) -> i16 {
    todo!()
}

/// The type with this OID and modifier (-1 for none), if Gridiron has it. OID 0 is [`SqlType::Unknown`].
pub fn type_from_oid(oid: u32, modifier: i32) -> Option<SqlType> {
    todo!()
}
