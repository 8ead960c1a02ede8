//! How things look. Only the terminal's own palette is used, so that it reads on a light or a dark background, and a
//! state always has a word and a mark besides its colour.

use ratatui::style::{Color, Style};

pub const HEADING: Style = Style::new().bold();
pub const QUIET: Style = Style::new().dim();
pub const SELECTED: Style = Style::new().reversed();
pub const KEY: Style = Style::new().fg(Color::Cyan).bold();
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red);

/// For the state of a cluster, node or shard.
pub fn of_state(state: &str) -> (char, Style) {
    match state {
        "healthy" | "up" => ('●', GOOD),
        "unavailable" | "down" => ('✗', BAD),
        _ => ('▲', WARNING),
    }
}

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().iec().to_string()
}
