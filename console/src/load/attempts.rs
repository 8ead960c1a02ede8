//! Starts a load over when a node fails under it, as long as it certainly committed nothing.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::client::{ConnectionLost, ServerMessage, Target};
use crate::limits::MAX_LOAD_ATTEMPTS;
use crate::printable::note;

/// Keeps the attempts from all being spent before the cluster has noticed the failure.
const PAUSE: Duration = Duration::from_millis(250);

/// The context of an error that came once the COMMIT was on its way.
#[derive(Debug)]
pub struct Committing;

impl std::fmt::Display for Committing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the load's COMMIT was not acknowledged")
    }
}

/// Calls `attempt` with `file` as it stands now. A pipe cannot be read again, and gets one attempt.
pub fn repeat<T>(mut file: File, target: &mut Target, attempt: impl Fn(File, &mut Target) -> Result<T>) -> Result<T> {
    let start = file.metadata()?.is_file().then(|| file.stream_position()).transpose()?;
    let mut number = 1;
    loop {
        let error = match attempt(file.try_clone()?, target) {
            Err(error) if number < MAX_LOAD_ATTEMPTS && can_start_over(&error, target) => error,
            outcome => return outcome,
        };
        let Some(start) = start else { return Err(error).context("a pipe cannot be read a second time") };
        note(format_args!(
            "note: starting over, after {}",
            error.root_cause().to_string().lines().next().unwrap_or("")
        ));
        if !has_state(&error, "40001") {
            target.prefer_another_host();
        }
        file.seek(SeekFrom::Start(start))?;
        thread::sleep(PAUSE * number);
        number += 1;
    }
}

/// A node that is shutting down (57P01) or has lost its lease (57P03) commits nothing, but one that dies may have.
fn can_start_over(error: &anyhow::Error, target: &Target) -> bool {
    let has_lost_node = has_state(error, "57P01")
        || has_state(error, "57P03")
        || (error.is::<ConnectionLost>() && !error.is::<Committing>());
    has_state(error, "40001") || (has_lost_node && target.host_count() > 1)
}

fn has_state(error: &anyhow::Error, sqlstate: &str) -> bool {
    error.downcast_ref::<ServerMessage>().is_some_and(|message| message.sqlstate == sqlstate)
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_load_starts_over_only_where_it_cannot_have_committed() {
        let [one, two] =
            ["a:1", "a:1,b:1"].map(|hosts| Target::new(Some(format!("postgresql://u:p@{hosts}/d"))).unwrap());
        let refusal = |sqlstate: &str| {
            let mut message = ServerMessage::default();
            message.sqlstate = sqlstate.to_owned();
            anyhow!(message)
        };
        let lost = || anyhow!(ConnectionLost("gone".to_owned()));
        for (error, expected) in [
            (refusal("40001").context(Committing), [true, true]),
            (refusal("57P01"), [false, true]),
            (lost().context("nothing was loaded"), [false, true]),
            (lost().context(Committing), [false, false]),
            (refusal("40003").context(Committing), [false, false]),
            (refusal("23505"), [false, false]),
        ] {
            assert_eq!([&one, &two].map(|target| can_start_over(&error, target)), expected, "{error:#}");
        }
    }
}
