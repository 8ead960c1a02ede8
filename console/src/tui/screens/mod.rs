//! The screens. Each keeps its own state, is told of the actions that are its to take, and draws into the frame.

mod help;
mod overview;
mod partitions;
mod prompt;
mod sql;

use std::time::Instant;

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::help::Help;
pub use self::overview::Overview;
pub use self::partitions::Partitions;
pub use self::sql::Sql;
use super::Request;
use super::actions::{Action, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenId {
    Overview,
    Partitions,
    Sql,
}

impl ScreenId {
    pub const ALL: [ScreenId; 3] = [ScreenId::Overview, ScreenId::Partitions, ScreenId::Sql];

    pub fn title(self) -> &'static str {
        match self {
            ScreenId::Overview => "Overview",
            ScreenId::Partitions => "Partitions",
            ScreenId::Sql => "SQL",
        }
    }

    pub fn next(self) -> ScreenId {
        ScreenId::ALL[(self as usize + 1) % ScreenId::ALL.len()]
    }
}

pub(super) trait Screen {
    /// Whose keys work now, the strongest first.
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Browsing, Scope::Everywhere]
    }

    fn act(&mut self, action: Action, now: Instant) -> Option<Request>;

    fn draw(&mut self, frame: &mut Frame, area: Rect, now: Instant);

    /// The user has come to this screen.
    fn enter(&mut self) {}

    /// A key that has no action.
    fn type_key(&mut self, _key: KeyEvent) {}

    fn paste(&mut self, _text: &str) {}

    /// Discards what was typed, and says whether there was any.
    fn clear(&mut self) -> bool {
        false
    }
}
