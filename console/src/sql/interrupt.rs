//! Ctrl-C cancels the running statement on the server, and then ends the command.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::client::Canceller;
use crate::printable::note;

const EXIT_CODE: i32 = 128 + SIGINT;

/// A request that reaches the server before its statement does cancels nothing, so it is repeated.
const CANCEL_REQUESTS: usize = 5;
const CANCEL_PAUSE: Duration = Duration::from_millis(400);

pub struct Interrupt {
    is_asked: Arc<AtomicBool>,
    is_running: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn watch(canceller: Canceller) -> Result<Interrupt> {
        let interrupt = Interrupt { is_asked: Arc::default(), is_running: Arc::default() };
        // Handlers run in this order, so it is the second Ctrl-C that ends the process on the spot.
        signal_hook::flag::register_conditional_shutdown(SIGINT, EXIT_CODE, interrupt.is_asked.clone())?;
        signal_hook::flag::register(SIGINT, interrupt.is_asked.clone())?;
        let mut signals = Signals::new([SIGINT])?;
        let is_running = interrupt.is_running.clone();
        thread::spawn(move || {
            signals.forever().next();
            for _ in 0..CANCEL_REQUESTS {
                if !is_running.load(Ordering::SeqCst) || canceller.cancel().is_err() {
                    break;
                }
                thread::sleep(CANCEL_PAUSE);
            }
            process::exit(EXIT_CODE);
        });
        Ok(interrupt)
    }

    /// Runs one statement, unless Ctrl-C has come. If it comes meanwhile, the process ends with the statement.
    pub fn around(&self, statement: impl FnOnce() -> Result<()>) -> Result<()> {
        self.is_running.store(true, Ordering::SeqCst);
        let outcome = if self.is_asked.load(Ordering::SeqCst) { Ok(()) } else { statement() };
        if self.is_asked.load(Ordering::SeqCst) {
            if let Err(error) = outcome {
                note(format_args!("{error:#}"));
            }
            process::exit(EXIT_CODE);
        }
        self.is_running.store(false, Ordering::SeqCst);
        outcome
    }
}
