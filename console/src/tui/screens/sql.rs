//! An SQL prompt above the result of what it last ran.

use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Paragraph, Wrap};

use super::Screen;
use super::prompt::Prompt;
use crate::printable::{self, count};
use crate::sql::script::is_unfinished;
use crate::tui::actions::{Action, Scope};
use crate::tui::grid::Grid;
use crate::tui::runner::Outcome;
use crate::tui::{Request, style};

const MAX_EDITOR_LINES: usize = 8;

/// Of a long script's messages, the last ones are shown.
const MAX_MESSAGES: usize = 5;

const DEMO_EXAMPLES: [&str; 3] = [
    "SELECT * FROM sale ORDER BY id DESC LIMIT 100",
    "SELECT extract(year FROM day) AS year, count(*) AS sales, sum(amount - cost) AS profit\nFROM sale GROUP BY 1 ORDER BY 1",
    "SELECT city, sum(amount) AS revenue\nFROM sale JOIN customer ON customer.id = customer_id\nGROUP BY city ORDER BY revenue DESC",
];

pub struct Sql {
    prompt: Prompt,
    is_in_results: bool,
    running_since: Option<Instant>,
    /// The last run's text, on one line.
    statement: String,
    messages: Vec<Line<'static>>,
    grid: Option<Grid>,
    /// How many rows, and how long they took.
    figures: String,
    in_transaction: bool,
}

impl Sql {
    pub fn new(is_demo: bool) -> Sql {
        Sql {
            prompt: Prompt::new(DEMO_EXAMPLES.into_iter().filter(|_| is_demo).map(str::to_owned).collect()),
            is_in_results: false,
            running_since: None,
            statement: String::new(),
            messages: Vec::new(),
            grid: None,
            figures: String::new(),
            in_transaction: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    pub fn finish(&mut self, outcome: Outcome) {
        let lines = |text: &str, style: Style| -> Vec<Line<'static>> {
            text.lines().map(|line| Line::styled(printable::line(line).into_owned(), style)).collect()
        };
        let messages = outcome.messages.iter().skip(outcome.messages.len().saturating_sub(MAX_MESSAGES));
        self.messages = messages.flat_map(|message| lines(message, Style::new())).collect();
        self.messages.extend(outcome.error.iter().flat_map(|error| lines(error, style::BAD)));
        if outcome.rows_not_kept > 0 {
            let rest = count(outcome.rows_not_kept, "more row");
            self.messages.push(Line::styled(
                format!("Too large to show: {rest}. gridiron sql prints them all."),
                style::WARNING,
            ));
        }
        let rows = outcome.rows.as_ref().map(|rows| format!("{} in ", count(rows.len() as u64, "row")));
        self.figures = format!(" {}{} ", rows.unwrap_or_default(), duration(outcome.elapsed));
        (self.grid, self.running_since, self.in_transaction) =
            (outcome.rows.map(Grid::new), None, outcome.in_transaction);
    }

    fn run(&mut self, now: Instant) -> Option<Request> {
        let text = self.prompt.text();
        if is_unfinished(&text) {
            self.prompt.editor.insert_newline();
            return None;
        }
        if self.is_running() || text.trim().is_empty() {
            return None;
        }
        let words: Vec<&str> = text.split_whitespace().take(100).collect();
        self.statement = format!(" {} ", printable::line(&words.join(" ")));
        (self.running_since, self.grid, self.messages) = (Some(now), None, Vec::new());
        Some(Request::Run(self.prompt.submit()))
    }

    fn draw_results(&mut self, frame: &mut Frame, area: Rect, now: Instant) {
        let figures = match self.running_since {
            Some(since) => {
                format!(" running for {} s; Ctrl-C cancels ", now.saturating_duration_since(since).as_secs())
            }
            None => self.figures.clone(),
        };
        let mut block = pane(self.is_in_results).title(self.statement.clone()).title_bottom(Span::raw(figures));
        if let Some(grid) = self.grid.as_ref().filter(|grid| self.is_in_results && !grid.rows().is_empty()) {
            block = block.title_bottom(Line::raw(format!(" row {} ", grid.selected() + 1)).right_aligned());
        }
        let inner = block.inner(area);
        frame.render_widget(block, area);
        let height = if self.grid.is_some() {
            Constraint::Length(self.messages.len() as u16)
        } else {
            Constraint::Percentage(100)
        };
        let [messages, rows] = Layout::vertical([height, Constraint::Fill(1)]).areas(inner);
        frame.render_widget(Paragraph::new(&self.messages[..]).wrap(Wrap { trim: false }), messages);
        if let Some(grid) = &mut self.grid {
            grid.draw(rows, frame.buffer_mut(), self.is_in_results);
        }
    }
}

fn pane(is_focused: bool) -> Block<'static> {
    let block = Block::bordered().padding(Padding::horizontal(1)).title_style(Style::reset());
    if is_focused { block.border_type(ratatui::widgets::BorderType::Thick) } else { block.border_style(style::QUIET) }
}

fn duration(elapsed: Duration) -> String {
    match elapsed.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1000.0),
    }
}

impl Screen for Sql {
    fn scopes(&self) -> &'static [Scope] {
        match self.is_in_results {
            true => &[Scope::Results, Scope::Browsing, Scope::Everywhere],
            false => &[Scope::Prompt, Scope::Everywhere],
        }
    }

    fn act(&mut self, action: Action, now: Instant) -> Option<Request> {
        match action {
            Action::Run => return self.run(now),
            Action::NewLine => self.prompt.editor.insert_newline(),
            Action::Older => self.prompt.older(),
            Action::Newer => self.prompt.newer(),
            Action::SwitchPane => self.is_in_results = !self.is_in_results,
            Action::Move(motion) => self.grid.iter_mut().for_each(|grid| grid.go(motion)),
            _ => {}
        }
        None
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, now: Instant) {
        let height = self.prompt.editor.lines().len().min(MAX_EDITOR_LINES) as u16 + 2;
        let [editor, results] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let block =
            pane(!self.is_in_results).title(if self.in_transaction { " SQL, in a transaction " } else { " SQL " });
        self.prompt.editor.set_cursor_style(if self.is_in_results { Style::new() } else { style::SELECTED });
        frame.render_widget(&self.prompt.editor, block.inner(editor));
        frame.render_widget(block, editor);
        self.draw_results(frame, results, now);
    }

    fn enter(&mut self) {
        self.is_in_results = false;
    }

    fn type_key(&mut self, key: KeyEvent) {
        if !self.is_in_results {
            self.prompt.type_key(key);
        }
    }

    fn paste(&mut self, text: &str) {
        self.is_in_results = false;
        self.prompt.paste(text);
    }

    fn clear(&mut self) -> bool {
        let had_text = !self.prompt.editor.is_empty();
        self.prompt.clear();
        had_text
    }
}
