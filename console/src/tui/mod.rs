//! The terminal console.
//!
//! The UI thread only takes [`Event`]s from one channel, updates the [`App`] and draws it. The keyboard, signals, the
//! monitor of the system views and the runner of the user's SQL each have a thread that feeds the channel, and the app
//! asks for work by returning a [`Request`], so it never waits and can be tested without a terminal or a cluster.

mod actions;
mod app;
mod grid;
mod monitor;
mod runner;
mod screens;
mod style;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{Clear, ClearType};
use ratatui::DefaultTerminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use self::app::App;
use self::monitor::{Monitor, Report};
use self::runner::{Outcome, Runner};
use crate::client::Target;

/// How often the screen is drawn when nothing happens, which keeps its clocks moving.
const TICK: Duration = Duration::from_millis(200);

enum Event {
    Terminal(crossterm::event::Event),
    Monitor(Report),
    Finished(Outcome),
    Quit,
}

#[derive(Debug, PartialEq, Eq)]
enum Request {
    Run(String),
    Cancel,
    Quit,
}

/// From this call on, these signals no longer end the process by themselves.
pub fn ending_signals() -> Result<Signals> {
    Ok(Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?)
}

/// Logs in first, so that a password is asked for, and a wrong URL reported, on the ordinary screen.
pub fn run(mut target: Target) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the console needs a terminal; `gridiron --help` lists the commands for scripts"
    );
    target.connect()?;
    show(target, ending_signals()?, None)
}

/// `demo_url` is shown in the help, for the demo's user to connect other tools with.
pub fn show(target: Target, mut signals: Signals, demo_url: Option<String>) -> Result<()> {
    let (sender, events) = mpsc::channel();
    let monitor = Monitor::start(target, sender.clone());
    let mut runner = Runner::start(monitor.target(), sender.clone());
    let mut screen = Screen::enter().context("could not set up the terminal")?;
    let keys = sender.clone();
    thread::spawn(move || forward_keys(&keys));
    thread::spawn(move || signals.forever().try_for_each(|_| sender.send(Event::Quit).map_err(drop)));

    let mut app = App::new(demo_url);
    loop {
        screen.0.draw(|frame| app.draw(frame, Instant::now()))?;
        for event in events.recv_timeout(TICK).into_iter().chain(events.try_iter()) {
            match app.handle(event, Instant::now()) {
                Some(Request::Run(text)) => runner.run(text),
                Some(Request::Cancel) => runner.cancel(),
                Some(Request::Quit) => return Ok(()),
                None => {}
            }
        }
        monitor.want_partitions(app.shows_partitions());
    }
}

fn forward_keys(sender: &Sender<Event>) {
    while crossterm::event::read().is_ok_and(|event| sender.send(Event::Terminal(event)).is_ok()) {}
    _ = sender.send(Event::Quit);
}

/// Restores the terminal when dropped; ratatui's hook does so on a panic. The library's own drop would panic on a
/// terminal that has hung up.
struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    fn enter() -> Result<Screen> {
        let screen = Screen(ManuallyDrop::new(ratatui::try_init()?));
        // Only changed cells are drawn, and a terminal with no alternate screen still shows what was there.
        crossterm::execute!(io::stdout(), Clear(ClearType::All), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = crossterm::execute!(io::stdout(), DisableBracketedPaste);
        _ = self.0.show_cursor();
        _ = ratatui::try_restore();
    }
}
