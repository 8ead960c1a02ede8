//! The SQL editor, and the statements that have been run from it.

use crossterm::event::KeyEvent;
use ratatui::style::Style;
use ratatui_textarea::{CursorMove, TextArea};

use crate::printable;
use crate::tui::style;

pub struct Prompt {
    pub editor: TextArea<'static>,
    history: Vec<String>,
    /// The entry that is being shown, and what had been typed before going back to it.
    recalled: Option<(usize, String)>,
}

impl Prompt {
    /// `history` is oldest first.
    pub fn new(history: Vec<String>) -> Prompt {
        let mut editor = TextArea::default();
        editor.set_cursor_line_style(Style::new());
        editor.set_placeholder_text(if history.is_empty() { "Type SQL" } else { "Type SQL, or press Up for examples" });
        editor.set_placeholder_style(style::QUIET);
        Prompt { editor, history, recalled: None }
    }

    pub fn text(&self) -> String {
        self.editor.lines().join("\n")
    }

    pub fn type_key(&mut self, key: KeyEvent) {
        if !key.code.as_char().is_some_and(char::is_control) {
            self.editor.input(key);
        }
    }

    /// Terminals paste line ends as carriage returns.
    pub fn paste(&mut self, text: &str) {
        self.editor.insert_str(printable::block(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    /// Empties the editor into the history.
    pub fn submit(&mut self) -> String {
        let text = self.text();
        if self.history.last() != Some(&text) {
            self.history.push(text.clone());
        }
        self.clear();
        text
    }

    pub fn clear(&mut self) {
        self.recalled = None;
        self.show("");
    }

    pub fn older(&mut self) {
        if self.editor.cursor().0 > 0 {
            return self.editor.move_cursor(CursorMove::Up);
        }
        let (position, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        if let Some(entry) = self.history.get(position.saturating_sub(1)).cloned() {
            self.recalled = Some((position.saturating_sub(1), draft));
            self.show(&entry);
            // So that the next Up goes on through the history, and not through this entry's lines.
            self.editor.move_cursor(CursorMove::Top);
            self.editor.move_cursor(CursorMove::End);
        }
    }

    pub fn newer(&mut self) {
        if self.editor.cursor().0 + 1 < self.editor.lines().len() {
            return self.editor.move_cursor(CursorMove::Down);
        }
        let Some((position, draft)) = self.recalled.take() else { return };
        let entry = self.history.get(position + 1).cloned();
        self.show(entry.as_ref().unwrap_or(&draft));
        self.recalled = entry.map(|_| (position + 1, draft));
    }

    fn show(&mut self, text: &str) {
        self.editor.select_all();
        self.editor.insert_str(text);
        self.editor.cancel_selection();
    }
}
