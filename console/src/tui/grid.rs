//! A scrolling table of [`Rows`]. It touches only the rows in sight, so a million cost what ten do.

use std::borrow::Cow;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::style;
use crate::client::{Kind, Rows};
use crate::printable;

const GAP: usize = 2;
const SCROLL_COLUMNS: usize = 16;

/// Wider values are cut, so that the columns after them stay in reach. The last column has none after it.
const MAX_WIDTH: usize = 60;
const MAX_LAST_WIDTH: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    Left,
    Right,
}

impl Motion {
    /// The row that this leads to from `row`, which may be past the last.
    pub fn from(self, row: usize, page: usize) -> usize {
        match self {
            Motion::Up => row.saturating_sub(1),
            Motion::Down => row.saturating_add(1),
            Motion::PageUp => row.saturating_sub(page),
            Motion::PageDown => row.saturating_add(page),
            Motion::First => 0,
            Motion::Last => usize::MAX,
            Motion::Left | Motion::Right => row,
        }
    }
}

#[derive(Default)]
pub struct Grid {
    rows: Rows,
    /// Whether a column called `state` holds the states of nodes or shards.
    marks_states: bool,
    /// They only grow, so that columns stand still as rows scroll or change.
    widths: Vec<usize>,
    selected: usize,
    top: usize,
    left: usize,
    page: usize,
}

impl Grid {
    pub fn new(rows: Rows) -> Grid {
        Grid { rows, ..Grid::default() }
    }

    pub fn with_states() -> Grid {
        Grid { marks_states: true, ..Grid::default() }
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    /// Keeps the place.
    pub fn update(&mut self, rows: Rows) {
        self.rows = rows;
        self.selected = self.selected.min(self.rows.len().saturating_sub(1));
    }

    pub fn go(&mut self, motion: Motion) {
        let last = self.rows.len().saturating_sub(1);
        self.selected = motion.from(self.selected, self.page).min(last);
        match motion {
            Motion::PageUp | Motion::PageDown => self.top = motion.from(self.top, self.page),
            Motion::Left => self.left = self.left.saturating_sub(SCROLL_COLUMNS),
            Motion::Right => self.left += SCROLL_COLUMNS,
            _ => {}
        }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer, is_focused: bool) {
        if area.is_empty() {
            return;
        }
        self.page = usize::from(area.height - 1);
        let highest_top = self.selected.min(self.rows.len().saturating_sub(self.page));
        self.top = self.top.max((self.selected + 1).saturating_sub(self.page)).min(highest_top);
        let visible = self.top..self.rows.len().min(self.top + self.page);
        let widths = self.rows.columns.iter().enumerate().map(|(column, heading)| {
            let known = self.widths.get(column).copied().unwrap_or(0).max(printable::line(&heading.name).width());
            visible.clone().map(|row| self.cell(row, column).0.width()).fold(known, usize::max)
        });
        self.widths = widths.collect();
        let full_width = self.widths.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP);
        let hidden_width = full_width.saturating_sub(area.width.into());
        self.left = self.left.min(hidden_width);

        let mut lines = area.rows();
        let headings = self.rows.columns.iter().map(|column| (printable::line(&column.name), style::HEADING));
        self.draw_line(lines.next().unwrap_or(area), buffer, headings);
        for (row, line) in visible.zip(lines) {
            let is_selected = is_focused && row == self.selected;
            let cells = (0..self.widths.len()).map(|column| self.cell(row, column));
            self.draw_line(
                line,
                buffer,
                cells.map(|(text, style)| (text, if is_selected { Style::new() } else { style })),
            );
            buffer.set_style(line, if is_selected { style::SELECTED } else { Style::new() });
        }
        if self.left > 0 {
            buffer.set_string(area.left(), area.y, "‹", style::KEY);
        }
        if self.left < hidden_width {
            buffer.set_string(area.right() - 1, area.y, "›", style::KEY);
        }
    }

    fn cell(&self, row: usize, column: usize) -> (Cow<'_, str>, Style) {
        let Some(value) = self.rows.value(row, column) else { return ("NULL".into(), style::QUIET) };
        if self.marks_states && self.rows.columns[column].name == "state" && !value.is_empty() {
            let (mark, style) = style::of_state(value);
            return (format!("{mark} {}", printable::line(value)).into(), style);
        }
        let limit = if column + 1 == self.rows.columns.len() { MAX_LAST_WIDTH } else { MAX_WIDTH };
        match value.char_indices().nth(limit) {
            Some((cut, _)) => (format!("{}…", printable::line(&value[..cut])).into(), Style::new()),
            None => (printable::line(value), Style::new()),
        }
    }

    /// A wide character that an edge would cut is left out.
    fn draw_line<'a>(&self, line: Rect, buffer: &mut Buffer, cells: impl Iterator<Item = (Cow<'a, str>, Style)>) {
        let right = self.left + usize::from(line.width);
        let mut start = 0;
        for ((text, style), (column, &width)) in cells.zip(self.rows.columns.iter().zip(&self.widths)) {
            let mut x = start + if column.kind == Kind::Number { width.saturating_sub(text.width()) } else { 0 };
            for grapheme in Span::raw(text).styled_graphemes(style) {
                let end = x + grapheme.symbol.width();
                if end > right {
                    return;
                }
                if x >= self.left {
                    buffer.set_stringn(line.x + (x - self.left) as u16, line.y, grapheme.symbol, end - x, style);
                }
                x = end;
            }
            start += width + GAP;
        }
    }
}
