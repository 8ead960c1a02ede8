use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyModifiers};
use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::actions::BINDINGS;
use super::*;
use crate::cluster::tests::{SETTLED, SHARD_LOST, cluster, rows};

/// The app as its user sees it, under a clock that the test moves.
struct Console {
    app: App,
    now: Instant,
}

impl Console {
    fn connected() -> Console {
        let mut console = Console { app: App::new(None), now: Instant::now() };
        console.report(cluster(SETTLED, "up", "healthy"));
        console.send(Event::Monitor(Report::Partitions(Ok(rows(
            "table_name,shard,node,row_count,bytes
             sale,0,n1,400000,16000000
             sale,1,n2,100000,4000000
             sale,2,n3,0,0
             商品,,n1,2000,90000
             商品,,n2,2000,90000",
        )))));
        console
    }

    fn send(&mut self, event: Event) -> Option<Request> {
        self.app.handle(event, self.now)
    }

    fn report(&mut self, cluster: crate::cluster::Cluster) {
        self.send(Event::Monitor(Report::Cluster(Box::new(cluster), "127.0.0.1:5433".parse().unwrap())));
    }

    fn press(&mut self, key: impl Into<KeyEvent>) -> Option<Request> {
        self.send(Event::Terminal(TerminalEvent::Key(key.into())))
    }

    fn interrupt(&mut self) -> Option<Request> {
        self.press(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL))
    }

    /// Returns what the last key asked for.
    fn type_text(&mut self, text: &str) -> Option<Request> {
        text.chars().fold(None, |_, key| self.press(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) }))
    }

    fn answer(&mut self, text: &str) {
        let elapsed = Duration::from_micros(1500);
        self.send(Event::Finished(Outcome { rows: Some(rows(text)), elapsed, ..Outcome::default() }));
    }

    fn draw(&mut self, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| self.app.draw(frame, self.now)).unwrap();
        terminal.backend().to_string()
    }

    fn screen(&mut self) -> String {
        self.draw(80, 24)
    }
}

#[test]
fn overview() {
    let mut console = Console::connected();
    assert_snapshot!("overview", console.screen());
    console.report(cluster(SHARD_LOST, "down", "unavailable"));
    assert_snapshot!("overview_with_a_node_down", console.draw(120, 12));
}

#[test]
fn old_figures_are_marked_with_their_age() {
    let mut console = Console::connected();
    console.now += Duration::from_secs(7);
    assert!(console.screen().contains("Figures are 7 s old. (the node does not answer)"));
    console.send(Event::Monitor(Report::Lost("refused".into())));
    assert!(console.screen().contains("(refused)") && console.screen().contains("▲ unknown"));
    console.report(cluster(SETTLED, "up", "healthy"));
    assert!(!console.screen().contains("Reconnecting"));
}

#[test]
fn partitions() {
    let mut console = Console::connected();
    console.type_text("2");
    assert_snapshot!("partitions", console.screen());
    console.type_text("T");
    assert!(console.screen().contains(": 2,000 rows") && !console.screen().contains("sale"));
    console.report(cluster(SHARD_LOST, "down", "unavailable"));
    assert!(console.screen().contains("Not counted, for want of an answer: n3"));
}

#[test]
fn help_opens_and_escape_goes_back() {
    let mut console = Console::connected();
    let overview = console.screen();
    console.type_text("?");
    assert_snapshot!("help", console.screen());
    console.press(KeyCode::Esc);
    assert_eq!(console.screen(), overview);
    console.type_text("3");
    console.press(KeyCode::Esc);
    assert_eq!(console.screen(), overview);
    assert_eq!(console.type_text("q"), Some(Request::Quit));
}

#[test]
fn sql_results_show_data_as_text_and_scroll() {
    let mut console = Console::connected();
    assert_eq!(console.type_text("3SELECT (q\n?)\n"), Some(Request::Run("SELECT (q\n?)".into())));
    let lines: String = (3..=100_000).map(|number| format!("\n{number},,x")).collect();
    console.answer(&format!("id#,name,note\n1,日本語,\x1b[2J\n2,{},the end{lines}", "long ".repeat(40)));
    assert_snapshot!("sql", console.screen());
    console.press(KeyCode::Tab);
    console.type_text("llll");
    assert!(console.screen().contains(r"\u001b[2J") && console.screen().contains("the end"));
    console.type_text("hhhhG");
    assert!(console.screen().contains("100000  NULL") && console.screen().contains("row 100000"));
}

#[test]
fn an_error_keeps_its_mark_in_place() {
    let mut console = Console::connected();
    console.type_text("3SELECT x\n");
    let error = "ERROR 42703: column \"x\" does not exist\nLINE 1: SELECT x\n               ^".to_owned();
    console.send(Event::Finished(Outcome { error: Some(error), in_transaction: true, ..Outcome::default() }));
    assert_snapshot!("sql_error", console.draw(80, 12));
}

#[test]
fn history_goes_back_and_returns_to_the_draft() {
    let mut console = Console::connected();
    console.type_text("3");
    for statement in ["first\n", "(second\n)\n"] {
        console.type_text(statement);
        console.answer("a");
    }
    console.type_text("draft");
    let mut run_after = |keys: &[KeyCode]| {
        keys.iter().for_each(|&key| _ = console.press(key));
        let request = console.press(KeyCode::Enter);
        console.answer("a");
        request
    };
    assert_eq!(run_after(&[KeyCode::Up, KeyCode::Down, KeyCode::Down]), Some(Request::Run("draft".into())));
    assert_eq!(run_after(&[KeyCode::Up; 2]), Some(Request::Run("(second\n)".into())));
    assert_eq!(run_after(&[KeyCode::Up; 9]), Some(Request::Run("first".into())));
}

#[test]
fn ctrl_c_cancels_then_clears_then_quits() {
    let mut console = Console::connected();
    console.type_text("3SELECT 1\nnext");
    assert_eq!(console.type_text("\n"), None);
    assert_eq!(console.interrupt(), Some(Request::Cancel));
    console.answer("a");
    assert_eq!([console.interrupt(), console.interrupt()], [None, Some(Request::Quit)]);
}

#[test]
fn every_screen_draws_in_any_window() {
    for keys in ["1", "2", "?", "3SELECT '日本語'\n日本語"] {
        let mut console = Console::connected();
        console.type_text(keys);
        console.answer("日本語,b\n日本語,👩‍🔬");
        for (width, height) in (1..14).chain([300]).flat_map(|width| (0..12).map(move |height| (width, height))) {
            console.press(KeyCode::PageDown);
            let screen = console.draw(width, height);
            assert!(
                width < 300 || height < 4 || screen.contains("Gridiron") && screen.contains("Esc back"),
                "{screen}"
            );
        }
    }
}

#[test]
fn no_key_has_two_actions_in_one_scope() {
    for (position, binding) in BINDINGS.iter().enumerate() {
        let mut others = BINDINGS[..position].iter().filter(|other| other.scope == binding.scope);
        assert!(others.all(|other| !other.keys.iter().any(|key| binding.keys.contains(key))), "{}", binding.help);
    }
}
