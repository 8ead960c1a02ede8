//! TPC-H for the tests and the benchmark. The data and the query templates come from the `tpchgen` crate; the
//! parameters are those of the specification's validation run. TPC-H is a trademark of the TPC.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tpchgen::csv::{CustomerCsv, LineItemCsv, NationCsv, OrderCsv, PartCsv, PartSuppCsv, RegionCsv, SupplierCsv};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

pub const SCHEMA: &str = include_str!("schema.sql");
pub const TABLES: [&str; 8] = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"];
pub const QUERY_NUMBERS: std::ops::RangeInclusive<i32> = 1..=22;

/// Writes `TABLE.csv`, with a header, for each table.
pub fn write_tables(directory: &Path, scale: f64) -> io::Result<()> {
    macro_rules! write_table {
        ($name:literal, $generator:ident, $csv:ident) => {
            write_csv(directory, $name, $csv::header(), $generator::new(scale, 1, 1).iter().map($csv::new))
        };
    }
    write_table!("region", RegionGenerator, RegionCsv)?;
    write_table!("nation", NationGenerator, NationCsv)?;
    write_table!("supplier", SupplierGenerator, SupplierCsv)?;
    write_table!("customer", CustomerGenerator, CustomerCsv)?;
    write_table!("part", PartGenerator, PartCsv)?;
    write_table!("partsupp", PartSuppGenerator, PartSuppCsv)?;
    write_table!("orders", OrderGenerator, OrderCsv)?;
    write_table!("lineitem", LineItemGenerator, LineItemCsv)
}

fn write_csv(directory: &Path, table: &str, header: &str, rows: impl Iterator<Item = impl Display>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(directory.join(format!("{table}.csv")))?);
    writeln!(file, "{header}")?;
    for row in rows {
        writeln!(file, "{row}")?;
    }
    file.flush()
}

/// One SELECT statement, with no closing semicolon.
pub fn query(number: i32, scale: f64) -> String {
    let template = tpchgen::q_and_a::queries::query(number).expect("a query from 1 to 22");
    // PostgreSQL has no precision for an interval's leading field.
    let mut sql = template.trim().trim_end_matches(';').replace(" day (3)", " day");
    if let [view, select, _drop] = sql.split(';').collect::<Vec<_>>()[..] {
        let common_table = view.replacen("create view", "with", 1).replacen(") as", ") as (", 1);
        sql = format!("{common_table}){select}").replace("revenue:s", "revenue");
    }
    let fraction = format!("{:.10}", 0.0001 / scale);
    let parameters = PARAMETERS[number as usize - 1].replace("FRACTION", fraction.trim_end_matches('0'));
    // From the last, so that :1 does not match the start of :10.
    for (index, value) in parameters.split(',').collect::<Vec<_>>().into_iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    match number {
        2 | 18 | 21 => sql + "\nlimit 100",
        3 => sql + "\nlimit 10",
        10 => sql + "\nlimit 20",
        _ => sql,
    }
}

const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY,FRACTION",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#23,MED BOX",
    "300",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "SAUDI ARABIA",
    "13,31,23,29,30,18,17",
];
