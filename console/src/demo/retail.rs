//! The demo's data: a shop's customers, products and ten years of sales, all generated.

use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use chrono::{Days, Utc};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::client::{Connection, Target};
use crate::printable::{count, note};

const SCHEMA: &str = "
    CREATE TABLE customer (id bigint PRIMARY KEY, name text NOT NULL, city text NOT NULL)
        WITH (template = 'replicated');
    CREATE TABLE product (id bigint PRIMARY KEY, name text NOT NULL, vendor text NOT NULL, price numeric(8,2) NOT NULL)
        WITH (template = 'replicated');
    CREATE TABLE sale (id bigint PRIMARY KEY, customer_id bigint NOT NULL, product_id bigint NOT NULL,
        day date NOT NULL, quantity integer NOT NULL, cost numeric(12,2) NOT NULL, amount numeric(12,2) NOT NULL)";

const CUSTOMERS: u32 = 20_000;
const PRODUCTS: u32 = 2_000;
const DAYS: u64 = 3_650;
const ROWS_SENT_AT_ONCE: u32 = 16_384;
const SALE_INTERVAL: Duration = Duration::from_millis(200);

const FIRST_NAMES: &str =
    "Ada Bruno Chen Dara Emeka Farah Gus Hana Ivo June Kai Lena Mateo Nia Omar Priya Rosa Sven Zoë";
const LAST_NAMES: &str =
    "Abara Berg Costa Diaz Evans Fujii Gill Haddad Ito Jones Kim Larsen Müller Novak Okafor Patel Rossi";
const CITY_STARTS: &str =
    "Ash Bel Cold Deer Elm Fair Glen High Iron Kings Lake Mill North Oak Pine Red Stone Thorn West York";
const CITY_ENDS: &str = "bridge brook bury dale field ford gate ham haven mont mouth port ton wick wood";
const VENDOR_STARTS: &str = "Alder Beacon Cobalt Delta Ember Fennel Garnet Harbor Indigo Juniper";
const VENDOR_ENDS: &str = "Goods Makers Supply Trading Works";
const MATERIALS: &str = "Bamboo Brass Canvas Ceramic Copper Cotton Glass Leather Linen Oak Steel Stone Wool";
const WARES: &str = "basket bench bowl chair clock jug lamp mat mirror mug rack shelf stool tray vase";

/// Keys are sparse, as real ones are.
fn customer_id(number: u32) -> u64 {
    100_000_003 + u64::from(number) * 7_919
}

fn product_id(number: u32) -> u64 {
    4_000_000_007 + u64::from(number) * 104_729
}

fn price_cents(product: u32) -> u32 {
    199 + product * 7_573 % 120 * 100
}

struct Money(u32);

impl std::fmt::Display for Money {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

struct Generator(SmallRng);

impl Generator {
    /// Low numbers come more often, so that rankings have leaders.
    fn popular(&mut self, count: u32) -> u32 {
        self.0.random_range(0..count).min(self.0.random_range(0..count))
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        let position = self.popular(words.split(' ').count() as u32);
        words.split(' ').nth(position as usize).unwrap_or_default()
    }

    fn customer(&mut self, output: &mut Vec<u8>, number: u32) -> Result<()> {
        let [first, last, start, end] = [FIRST_NAMES, LAST_NAMES, CITY_STARTS, CITY_ENDS].map(|words| self.word(words));
        Ok(writeln!(output, "{},{first} {last},{start}{end}", customer_id(number))?)
    }

    fn product(&mut self, output: &mut Vec<u8>, number: u32) -> Result<()> {
        let [material, ware, start, end] = [MATERIALS, WARES, VENDOR_STARTS, VENDOR_ENDS].map(|words| self.word(words));
        Ok(writeln!(output, "{},{material} {ware},{start} {end},{}", product_id(number), Money(price_cents(number)))?)
    }

    /// The values with commas between, which serves both CSV and VALUES.
    fn sale(&mut self, output: &mut Vec<u8>, id: u64, day: &str) -> Result<()> {
        let (customer, product, quantity) = (self.popular(CUSTOMERS), self.popular(PRODUCTS), 1 + self.popular(9));
        let amount = price_cents(product) * quantity;
        let cost = Money(amount * self.0.random_range(55..85) / 100);
        let (customer, product, amount) = (customer_id(customer), product_id(product), Money(amount));
        Ok(write!(output, "{id},{customer},{product},{day},{quantity},{cost},{amount}")?)
    }
}

/// One transaction makes the tables and fills them, so a demo that was stopped halfway starts afresh.
pub fn load_if_absent(connection: &mut Connection, sales: u32) -> Result<()> {
    let existing = "SELECT table_name FROM gridiron.tables WHERE table_name IN ('customer', 'product', 'sale')";
    if !connection.query(existing)?.is_empty() {
        return Ok(());
    }
    note(format_args!("Loading {}", count(sales.into(), "sale")));
    let mut generator = Generator(SmallRng::seed_from_u64(1));
    let days: Vec<String> = (1..=DAYS).map(|ago| (Utc::now().date_naive() - Days::new(ago)).to_string()).collect();
    connection.query("BEGIN")?;
    connection.query(SCHEMA)?;
    fill(connection, "customer", CUSTOMERS, |output, number| generator.customer(output, number))?;
    fill(connection, "product", PRODUCTS, |output, number| generator.product(output, number))?;
    fill(connection, "sale", sales, |output, number| {
        let day = &days[generator.popular(DAYS as u32) as usize];
        generator.sale(output, u64::from(number) + 1, day)?;
        Ok(writeln!(output)?)
    })?;
    connection.query("COMMIT").map(drop)
}

fn fill(
    connection: &mut Connection,
    table: &str,
    rows: u32,
    mut write_row: impl FnMut(&mut Vec<u8>, u32) -> Result<()>,
) -> Result<u64> {
    let mut output = Vec::new();
    connection.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv)"), |connection| {
        for first in (0..rows).step_by(ROWS_SENT_AT_ONCE as usize) {
            output.clear();
            (first..rows).take(ROWS_SENT_AT_ONCE as usize).try_for_each(|number| write_row(&mut output, number))?;
            connection.copy_data(&output)?;
        }
        Ok(())
    })
}

/// Adds today's sales for as long as the process lives. The user may stop a node, take an id or drop the table, so
/// a failure only means trying again.
pub fn keep_selling(mut target: Target) {
    let mut generator = Generator(rand::make_rng());
    loop {
        _ = target.connect().and_then(|mut connection| sell(&mut connection, &mut generator));
        target.prefer_another_host();
        thread::sleep(Duration::from_secs(1));
    }
}

fn sell(connection: &mut Connection, generator: &mut Generator) -> Result<()> {
    connection.set_timeout(Some(Duration::from_secs(10)))?;
    let last = connection.query("SELECT max(id) AS id FROM sale")?;
    let last_id = (0..last.len()).find_map(|row| last.number(row, "id")).unwrap_or(0);
    for id in last_id + 1.. {
        let mut values = Vec::new();
        generator.sale(&mut values, id, &format!("'{}'", Utc::now().date_naive()))?;
        connection.query(&format!("INSERT INTO sale VALUES ({})", String::from_utf8(values)?))?;
        thread::sleep(SALE_INTERVAL);
    }
    Ok(())
}
