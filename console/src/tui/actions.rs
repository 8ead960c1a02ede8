//! The one table of what keys do. Key presses, the hint bar and the help all read it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::grid::Motion;
use super::screens::ScreenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Open(ScreenId),
    NextScreen,
    Help,
    Back,
    Quit,
    /// Cancels the running statement, or else clears the prompt, or else quits.
    Interrupt,
    Move(Motion),
    NextTable,
    PreviousTable,
    Run,
    NewLine,
    Older,
    Newer,
    SwitchPane,
}

/// Where a key works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everywhere,
    /// Wherever letters are not being typed.
    Browsing,
    Partitions,
    Prompt,
    Results,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(KeyCode, KeyModifiers);

pub struct Binding {
    pub scope: Scope,
    pub keys: &'static [Key],
    pub action: Action,
    /// Its word in the hint bar, if it has a place there.
    pub hint: Option<&'static str>,
    pub help: &'static str,
}

const fn key(code: KeyCode) -> Key {
    Key(code, KeyModifiers::NONE)
}

const fn letter(character: char) -> Key {
    key(KeyCode::Char(character))
}

const fn control(character: char) -> Key {
    Key(KeyCode::Char(character), KeyModifiers::CONTROL)
}

const fn bind(scope: Scope, keys: &'static [Key], action: Action, hint: &'static str, help: &'static str) -> Binding {
    Binding { scope, keys, action, hint: if hint.is_empty() { None } else { Some(hint) }, help }
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = {
    use {Action::*, KeyCode::*, Scope::*};
    &[
        bind(Browsing, &[letter('?')], Help, "help", "Show this help"),
        bind(Browsing, &[letter('q')], Quit, "quit", "Quit"),
        bind(Browsing, &[letter('1')], Open(ScreenId::Overview), "", "Overview"),
        bind(Browsing, &[letter('2')], Open(ScreenId::Partitions), "", "Partitions"),
        bind(Browsing, &[letter('3'), letter(':')], Open(ScreenId::Sql), "", "SQL"),
        bind(Browsing, &[key(Tab)], NextScreen, "next screen", "Next screen"),
        bind(Browsing, &[key(Up), letter('k')], Move(Motion::Up), "", "Up a row"),
        bind(Browsing, &[key(Down), letter('j')], Move(Motion::Down), "", "Down a row"),
        bind(Browsing, &[key(Left), letter('h')], Move(Motion::Left), "", "Scroll left"),
        bind(Browsing, &[key(Right), letter('l')], Move(Motion::Right), "", "Scroll right"),
        bind(Browsing, &[key(Home), letter('g')], Move(Motion::First), "", "First row"),
        bind(Browsing, &[key(End), letter('G')], Move(Motion::Last), "", "Last row"),
        bind(Partitions, &[letter('t')], NextTable, "next table", "Next table"),
        bind(Partitions, &[letter('T')], PreviousTable, "", "Previous table"),
        bind(Prompt, &[key(Enter)], Run, "run", "Run, unless a quote or bracket is open"),
        bind(Prompt, &[control('j'), Key(Enter, KeyModifiers::ALT)], NewLine, "new line", "New line"),
        bind(Prompt, &[key(Up)], Older, "history", "Line above, or an earlier statement"),
        bind(Prompt, &[key(Down)], Newer, "", "Line below, or a later statement"),
        bind(Prompt, &[key(Tab)], SwitchPane, "results", "Go to the results"),
        bind(Results, &[key(Tab), key(Enter)], SwitchPane, "prompt", "Go to the prompt"),
        bind(Everywhere, &[key(Esc)], Back, "back", "Back"),
        bind(Everywhere, &[key(F(1))], Help, "help", "Show this help"),
        bind(Everywhere, &[key(PageUp)], Move(Motion::PageUp), "", "Up a page"),
        bind(Everywhere, &[key(PageDown)], Move(Motion::PageDown), "", "Down a page"),
        bind(Everywhere, &[control('c')], Interrupt, "", "Cancel the statement, clear the prompt, or quit"),
    ]
};

impl Key {
    /// Shift is already in a character.
    pub fn of(event: KeyEvent) -> Key {
        Key(event.code, event.modifiers - KeyModifiers::SHIFT)
    }

    pub fn name(self) -> String {
        let prefix = match self.1 {
            KeyModifiers::CONTROL => "Ctrl-",
            KeyModifiers::ALT => "Alt-",
            _ => "",
        };
        match self.0 {
            KeyCode::Char(character) if !prefix.is_empty() => format!("{prefix}{}", character.to_ascii_uppercase()),
            code => format!("{prefix}{code}"),
        }
    }
}

impl Scope {
    pub fn title(self) -> &'static str {
        match self {
            Scope::Everywhere => "Everywhere",
            Scope::Browsing => "Outside the prompt",
            Scope::Partitions => "Partitions",
            Scope::Prompt => "SQL prompt",
            Scope::Results => "SQL results",
        }
    }
}

/// The bindings of `scopes`, of which an earlier one hides a later.
fn in_force(scopes: &[Scope]) -> impl Iterator<Item = &'static Binding> {
    scopes.iter().flat_map(|scope| BINDINGS.iter().filter(move |binding| binding.scope == *scope))
}

pub fn action_for(key: Key, scopes: &[Scope]) -> Option<Action> {
    in_force(scopes).find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
}

/// A key's name and word for each action that has a hint.
pub fn hints(scopes: &[Scope]) -> Vec<(String, &'static str)> {
    let mut hints: Vec<(String, &str)> = Vec::new();
    for binding in in_force(scopes).filter(|binding| action_for(binding.keys[0], scopes) == Some(binding.action)) {
        let word = binding.hint.filter(|word| hints.iter().all(|(_, shown)| shown != word));
        hints.extend(word.map(|word| (binding.keys[0].name(), word)));
    }
    hints
}
