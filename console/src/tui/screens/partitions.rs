//! Where each table's rows are: its share on each node, then each partition, with a bar that shows skew.

use std::collections::BTreeMap;
use std::time::Instant;

use indicatif::HumanCount;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Screen;
use crate::client::{Kind, Rows};
use crate::cluster::Cluster;
use crate::printable::{self, count};
use crate::tui::actions::{Action, Scope};
use crate::tui::grid::Grid;
use crate::tui::{Request, style};

const BAR_WIDTH: u64 = 16;

pub struct Partitions {
    /// `gridiron.partitions`, ordered by table.
    all: Option<Rows>,
    trouble: Option<String>,
    /// The view has no rows for these.
    absent_nodes: String,
    /// Each shard's state, by its number.
    states: BTreeMap<String, String>,
    /// The table that the list is narrowed to.
    table: Option<String>,
    summary: [Line<'static>; 2],
    grid: Grid,
}

impl Partitions {
    pub fn new() -> Partitions {
        let summary = [Line::styled("Counting...", style::QUIET), Line::default()];
        Partitions {
            all: None,
            trouble: None,
            absent_nodes: String::new(),
            states: BTreeMap::new(),
            table: None,
            summary,
            grid: Grid::with_states(),
        }
    }

    pub fn update_cluster(&mut self, cluster: &Cluster) {
        self.absent_nodes = cluster.absent_primaries();
        let shards = &cluster.shards;
        let state = |row| (shards.text(row, "shard").to_owned(), shards.text(row, "state").to_owned());
        let states = (0..shards.len()).map(state).collect();
        if self.states != states {
            self.states = states;
            self.rebuild();
        }
    }

    /// After a failure the last figures stay, marked as old.
    pub fn update(&mut self, outcome: Result<Rows, String>) {
        match outcome {
            Ok(rows) => (self.all, self.trouble) = (Some(rows), None),
            Err(reason) => self.trouble = Some(reason),
        }
        self.rebuild();
    }

    /// The ways to narrow the list, starting with not at all.
    fn choices(&self) -> Vec<Option<&str>> {
        let names = self.all.iter().flat_map(|all| (0..all.len()).map(|row| Some(all.text(row, "table_name"))));
        let mut choices: Vec<Option<&str>> = std::iter::once(None).chain(names).collect();
        choices.dedup();
        choices
    }

    fn rebuild(&mut self) {
        if !self.choices().contains(&self.table.as_deref()) {
            self.table = None;
        }
        let Some(all) = &self.all else { return };
        let is_shown = |&row: &usize| self.table.as_ref().is_none_or(|table| table == all.text(row, "table_name"));
        let shown: Vec<usize> = (0..all.len()).filter(is_shown).collect();
        self.summary = summarize(all, &shown, self.table.as_deref());
        let bytes = |row| all.number(row, "bytes").unwrap_or(0);
        let largest = shown.iter().map(|&row| bytes(row)).max().unwrap_or(0).max(1);
        let (text, number) = (Kind::Text, Kind::Number);
        let columns = [
            ("table", text),
            ("shard", number),
            ("node", text),
            ("state", text),
            ("rows", number),
            ("size", number),
            ("", text),
        ];
        let mut rows = Rows::with_columns(&columns);
        for &row in &shown {
            let shard = all.text(row, "shard");
            let values = [
                all.text(row, "table_name"),
                if shard.is_empty() { "replicated" } else { shard },
                all.text(row, "node"),
                self.states.get(shard).map_or("", String::as_str),
                &HumanCount(all.number(row, "row_count").unwrap_or(0)).to_string(),
                &style::bytes(bytes(row)),
                &"■".repeat(bytes(row).saturating_mul(BAR_WIDTH).div_ceil(largest) as usize),
            ];
            rows.push(values.map(Some));
        }
        self.grid.update(rows);
    }

    fn turn(&mut self, is_forward: bool) {
        let choices = self.choices();
        let current = choices.iter().position(|choice| *choice == self.table.as_deref()).unwrap_or(0);
        let step = if is_forward { 1 } else { choices.len() - 1 };
        self.table = choices[(current + step) % choices.len()].map(str::to_owned);
        self.grid = Grid::with_states();
        self.rebuild();
    }
}

/// The totals, in which a replicated table's rows count once, and the size on each node.
fn summarize(all: &Rows, shown: &[usize], table: Option<&str>) -> [Line<'static>; 2] {
    if all.is_empty() {
        return [
            Line::raw("There are no partitions yet. Make a table with gridiron load, or in SQL."),
            Line::default(),
        ];
    }
    let (mut bytes_by_node, mut rows_by_partition) = (BTreeMap::<&str, u64>::new(), BTreeMap::new());
    for &row in shown {
        *bytes_by_node.entry(all.text(row, "node")).or_default() += all.number(row, "bytes").unwrap_or(0);
        rows_by_partition
            .insert((all.text(row, "table_name"), all.text(row, "shard")), all.number(row, "row_count").unwrap_or(0));
    }
    let title = Span::styled(printable::line(table.unwrap_or("All tables")).into_owned(), style::HEADING);
    let totals =
        format!(": {}, {}", count(rows_by_partition.values().sum(), "row"), style::bytes(bytes_by_node.values().sum()));
    let shares =
        bytes_by_node.iter().map(|(node, &bytes)| format!("{} {}   ", printable::line(node), style::bytes(bytes)));
    [Line::from(vec![title, Span::raw(totals)]), Line::raw(shares.collect::<String>())]
}

impl Screen for Partitions {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Partitions, Scope::Browsing, Scope::Everywhere]
    }

    fn act(&mut self, action: Action, _: Instant) -> Option<Request> {
        match action {
            Action::Move(motion) => self.grid.go(motion),
            Action::NextTable => self.turn(true),
            Action::PreviousTable => self.turn(false),
            _ => {}
        }
        None
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: Instant) {
        let line = Constraint::Length(1);
        let [totals, shares, trouble, list] = Layout::vertical([line, line, line, Constraint::Fill(1)]).areas(area);
        frame.render_widget(&self.summary[0], totals);
        frame.render_widget(&self.summary[1], shares);
        let warning = match (&self.trouble, self.absent_nodes.as_str()) {
            (Some(reason), _) => format!("✗ Not up to date: {reason}"),
            (None, "") => String::new(),
            (None, nodes) => format!("✗ Not counted, for want of an answer: {nodes}"),
        };
        frame.render_widget(Line::styled(printable::line(&warning), style::BAD), trouble);
        if !self.grid.rows().is_empty() {
            self.grid.draw(list, frame.buffer_mut(), true);
        }
    }
}
