//! Whether the data is safe, and a row for each node.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};

use super::Screen;
use crate::client::{Kind, Rows};
use crate::cluster::Cluster;
use crate::printable;
use crate::tui::actions::Action;
use crate::tui::grid::Grid;
use crate::tui::{Request, style};

pub struct Overview {
    summary: Vec<Line<'static>>,
    nodes: Grid,
}

impl Overview {
    pub fn new() -> Overview {
        Overview { summary: vec![Line::styled("Connecting...", style::QUIET)], nodes: Grid::with_states() }
    }

    pub fn update(&mut self, cluster: Cluster) {
        let shown = |text: String| Span::raw(printable::line(&text).into_owned());
        let (mark, style) = style::of_state(cluster.state());
        let state = shown(format!("{mark} {}", cluster.state())).style(style.patch(style::HEADING));
        self.summary = vec![Line::from(vec![state, shown(format!(": {}.", cluster.availability()))])];
        self.summary.extend(cluster.details().into_iter().map(|sentence| shown(sentence).into()));
        self.nodes.update(node_rows(&cluster.nodes));
    }
}

fn node_rows(nodes: &Rows) -> Rows {
    let mut rows = Rows::with_columns(&[
        ("node", Kind::Text),
        ("state", Kind::Text),
        ("role", Kind::Text),
        ("zone", Kind::Text),
        ("primaries", Kind::Number),
        ("backups", Kind::Number),
        ("memory", Kind::Number),
        ("disk", Kind::Number),
        ("version", Kind::Text),
        ("address", Kind::Text),
    ]);
    for node in 0..nodes.len() {
        let text = |name| nodes.text(node, name).to_owned();
        let size = |name| nodes.number(node, name).map(style::bytes).unwrap_or_default();
        let role = text("role") + if nodes.is_true(node, "is_leader") { ", leader" } else { "" };
        let (memory, disk) = (size("memory_bytes"), size("disk_bytes"));
        let values = [text("name"), text("state"), role, text("zone"), text("primaries"), text("backups")];
        rows.push(values.into_iter().chain([memory, disk, text("version"), text("sql_address")]).map(Some));
    }
    rows
}

impl Screen for Overview {
    fn act(&mut self, action: Action, _: Instant) -> Option<Request> {
        if let Action::Move(motion) = action {
            self.nodes.go(motion);
        }
        None
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: Instant) {
        // Wrapping at words can take a line more than the characters do, which the gap below then gives.
        let lines: usize = self.summary.iter().map(|line| line.width().div_ceil(area.width.max(1).into())).sum();
        let [summary, nodes] =
            Layout::vertical([Constraint::Length(lines as u16 + 1), Constraint::Fill(1)]).areas(area);
        frame.render_widget(Paragraph::new(&self.summary[..]).wrap(Wrap { trim: true }), summary);
        self.nodes.draw(nodes, frame.buffer_mut(), true);
    }
}
