//! The console's state, and the frame around its screens.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crossterm::event::{Event as TerminalEvent, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use super::actions::{self, Action, Key, Scope};
use super::monitor::Report;
use super::screens::{Help, Overview, Partitions, Screen, ScreenId, Sql};
use super::{Event, Request, style};
use crate::printable;

/// Figures older than this are marked with their age.
const STALE_AFTER: Duration = Duration::from_secs(2);

/// The latest answer from the cluster.
struct Contact {
    node: String,
    address: SocketAddr,
    state: String,
    at: Instant,
}

pub struct App {
    current: ScreenId,
    is_help_open: bool,
    overview: Overview,
    partitions: Partitions,
    sql: Sql,
    help: Help,
    contact: Option<Contact>,
    /// Why the last attempt to read the views failed, if it did.
    trouble: Option<String>,
}

impl App {
    pub fn new(demo_url: Option<String>) -> App {
        App {
            current: ScreenId::Overview,
            is_help_open: false,
            overview: Overview::new(),
            partitions: Partitions::new(),
            sql: Sql::new(demo_url.is_some()),
            help: Help::new(demo_url),
            contact: None,
            trouble: None,
        }
    }

    pub fn shows_partitions(&self) -> bool {
        self.current == ScreenId::Partitions
    }

    fn screen(&mut self) -> &mut dyn Screen {
        match self.current {
            _ if self.is_help_open => &mut self.help,
            ScreenId::Overview => &mut self.overview,
            ScreenId::Partitions => &mut self.partitions,
            ScreenId::Sql => &mut self.sql,
        }
    }

    pub(super) fn handle(&mut self, event: Event, now: Instant) -> Option<Request> {
        match event {
            Event::Terminal(TerminalEvent::Key(key)) if key.is_press() => return self.press(key, now),
            Event::Terminal(TerminalEvent::Paste(text)) => self.screen().paste(&text),
            Event::Terminal(_) => {}
            Event::Monitor(Report::Cluster(cluster, address)) => {
                let (node, state) = (cluster.node().to_owned(), cluster.state().to_owned());
                (self.contact, self.trouble) = (Some(Contact { node, address, state, at: now }), None);
                self.partitions.update_cluster(&cluster);
                self.overview.update(*cluster);
            }
            Event::Monitor(Report::Lost(reason)) => self.trouble = Some(reason),
            Event::Monitor(Report::Partitions(rows)) => self.partitions.update(rows),
            Event::Finished(outcome) => self.sql.finish(outcome),
            Event::Quit => return Some(Request::Quit),
        }
        None
    }

    fn press(&mut self, key: KeyEvent, now: Instant) -> Option<Request> {
        let Some(action) = actions::action_for(Key::of(key), self.screen().scopes()) else {
            self.screen().type_key(key);
            return None;
        };
        match action {
            Action::Quit => return Some(Request::Quit),
            Action::Interrupt if self.sql.is_running() => return Some(Request::Cancel),
            Action::Interrupt => return (!self.screen().clear()).then_some(Request::Quit),
            Action::Help => self.is_help_open = !self.is_help_open,
            Action::Back if self.is_help_open => self.is_help_open = false,
            Action::Back => self.open(ScreenId::Overview),
            Action::Open(screen) => self.open(screen),
            Action::NextScreen => self.open(self.current.next()),
            action => return self.screen().act(action, now),
        }
        None
    }

    fn open(&mut self, screen: ScreenId) {
        (self.current, self.is_help_open) = (screen, false);
        self.screen().enter();
    }

    pub fn draw(&mut self, frame: &mut Frame, now: Instant) {
        let warning = self.warning(now);
        let heights = [Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [top, banner, body, bottom] = Layout::vertical(heights).areas(frame.area().inner(Margin::new(1, 0)));
        self.draw_top(frame, top, warning.is_some());
        self.screen().draw(frame, body, now);
        if let Some(warning) = warning {
            frame.render_widget(Line::styled(warning, style::BAD), banner);
            if self.current != ScreenId::Sql {
                frame.buffer_mut().set_style(body, style::QUIET);
            }
        }
        frame.render_widget(hint_bar(self.screen().scopes(), bottom.width.into()), bottom);
    }

    fn warning(&self, now: Instant) -> Option<String> {
        let age = self.contact.as_ref().map(|contact| now.saturating_duration_since(contact.at));
        let reason = match (&self.trouble, age) {
            (Some(trouble), _) => printable::line(trouble),
            (None, Some(age)) if age > STALE_AFTER => "the node does not answer".into(),
            _ => return None,
        };
        let age = age.map(|age| format!(" Figures are {} s old.", age.as_secs())).unwrap_or_default();
        Some(format!("✗ Reconnecting.{age} ({reason})"))
    }

    fn draw_top(&self, frame: &mut Frame, area: Rect, is_stale: bool) {
        let mut tabs = Line::from(Span::styled("Gridiron ", style::HEADING));
        for (number, screen) in (1..).zip(ScreenId::ALL) {
            let style = if screen == self.current { style::SELECTED } else { Default::default() };
            tabs.push_span(Span::styled(format!(" {number} {} ", screen.title()), style));
        }
        let room = usize::from(area.width).saturating_sub(tabs.width() + 1);
        frame.render_widget(tabs, area);
        let Some(Contact { node, address, state, .. }) = &self.contact else { return };
        let state = if is_stale { "unknown" } else { state };
        let (mark, style) = style::of_state(state);
        let state = Span::styled(format!("{mark} {}", printable::line(state)), style);
        let node = printable::line(node);
        let places = [format!("via {node} {address}  "), format!("via {node}  "), String::new()];
        let mut lines =
            places.into_iter().map(|place| Line::from(vec![Span::styled(place, style::QUIET), state.clone()]));
        frame.render_widget(lines.find(|line| line.width() <= room).map(Line::right_aligned), area);
    }
}

/// As many whole hints as fit.
fn hint_bar(scopes: &[Scope], width: usize) -> Line<'static> {
    let mut bar = Line::default();
    for (key, word) in actions::hints(scopes) {
        if bar.width() + key.len() + 1 + word.len() <= width {
            bar.spans.extend([Span::styled(key, style::KEY), Span::raw(format!(" {word}  "))]);
        }
    }
    bar
}
