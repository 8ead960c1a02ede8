//! Runs a transaction again when a node fails under it, so that its client sees a pause and no error.
//!
//! Wherever the session has nothing to lose, the connection takes a **mark**. From there it keeps the requests that
//! it reads, and holds back its replies. After a failure that certainly committed nothing, it goes back to the mark and
//! reads the same requests again. That one rule covers simple queries, pipelines, COPY and the commit at a Sync.
//!
//! Some replies cannot be held back: COPY's invitation, and those that a client asks for with Flush. The next attempt
//! must then give exactly the same ones, which are not sent twice, or else it fails too. A mark is given up at a
//! commit, at the end of an exchange, and when either half outgrows its limit.

use std::time::Duration;

use gridiron_shared::{Error, SqlState};
use gridiron_sql::limits::MAX_RETRY_SECONDS;
use tokio::time::{Instant, sleep};

use super::Failure;
use super::connection::{Connection, Script};

/// A fresh transaction waits for a failover by itself, so the pauses only keep a quick failure from spinning.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// What the connection itself keeps of a mark. The session, the input and the output each keep their own part.
#[derive(Default)]
pub struct Retries {
    script: Option<Script>,
    /// The steps that this attempt has finished.
    steps: usize,
    setback: Option<Setback>,
}

/// A failure that no attempt has got past yet.
struct Setback {
    /// The furthest step that has failed.
    step: usize,
    statement_began: Instant,
    deadline: Instant,
    pause: Duration,
}

impl Retries {
    pub fn are_under_way(&self) -> bool {
        self.setback.is_some()
    }

    pub fn finish_step(&mut self) {
        self.steps += 1;
        self.setback.take_if(|setback| setback.step < self.steps);
    }

    /// What the earlier attempts have left of a statement's time limit.
    pub fn rest_of(&self, limit: Duration) -> Duration {
        limit.saturating_sub(self.setback.as_ref().map_or(Duration::ZERO, |setback| setback.statement_began.elapsed()))
    }

    /// Counts a failure, and gives the pause before the next attempt if there is time for one.
    fn fail_step(&mut self, statement_began: Instant) -> Option<Duration> {
        let (step, now) = (std::mem::take(&mut self.steps), Instant::now());
        let deadline = now + Duration::from_secs(MAX_RETRY_SECONDS);
        let setback = self.setback.get_or_insert(Setback { step, statement_began, deadline, pause: FIRST_PAUSE });
        let pause = setback.pause;
        setback.pause = LONGEST_PAUSE.min(2 * pause);
        (now < setback.deadline).then_some(pause)
    }
}

impl Connection<'_> {
    /// Comes before each step.
    pub async fn mark_if_fresh(&mut self) -> Result<(), Failure> {
        if self.retries.are_under_way() {
            return Ok(());
        }
        let is_fresh = self.session.is_fresh();
        if is_fresh || !self.is_marked() {
            self.forget_mark();
        }
        if self.output.is_full() {
            self.output.flush().await?;
        }
        if is_fresh {
            self.session.mark();
            self.input.mark();
            self.output.mark();
            self.retries.script = self.script.clone();
        }
        Ok(())
    }

    pub fn forget_mark(&mut self) {
        self.session.forget_mark();
        self.input.forget_mark();
        self.output.forget_mark();
        self.retries = Retries::default();
    }

    fn is_marked(&self) -> bool {
        self.session.is_marked() && self.input.is_marked() && self.output.is_marked()
    }

    /// Goes back to the mark if that is safe and may help, and gives the pause to take first.
    pub fn rewind_after(&mut self, error: &Error, statement_began: Instant) -> Option<Duration> {
        if !is_transient(error) || !self.is_marked() || self.output.has_diverged() {
            return None;
        }
        let pause = self.retries.fail_step(statement_began)?;
        if !self.session.rewind(self.output.has_sent_since_mark()) {
            return None;
        }
        tracing::debug!(state = %error.state, cause = ?error.message, "running a transaction again");
        self.interrupts.repeat_request();
        self.input.rewind();
        self.output.rewind();
        self.script = self.retries.script.clone();
        Some(pause)
    }

    pub async fn pause(&mut self, time: Duration) -> Result<(), Failure> {
        let wait = async {
            sleep(time).await;
            Ok(())
        };
        self.interrupts.run(self.time_limit(), wait).await
    }

    /// Fails an attempt whose replies differ from those that the client already has.
    pub fn check_replies(&self) -> Result<(), Failure> {
        if self.output.has_diverged() {
            let message = "a node failed during the transaction, which gave other results when it was run again";
            return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message).into());
        }
        Ok(())
    }
}

/// Whether nothing was committed, and a fresh transaction may succeed.
fn is_transient(error: &Error) -> bool {
    matches!(error.state, SqlState::SERIALIZATION_FAILURE | SqlState::CONNECTION_FAILURE)
}

/// Drivers take 08006 to be about their own connection and drop it, whereas 40001 tells them to try again.
pub fn for_client(mut error: Error) -> Error {
    if is_transient(&error) {
        error.state = SqlState::SERIALIZATION_FAILURE;
        error.hint.get_or_insert_with(|| "Nothing was committed. Run the transaction again.".to_owned());
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_share_their_time_until_one_gets_past_the_failure() {
        let (mut retries, limit) = (Retries::default(), Duration::from_secs(3600));
        retries.finish_step();
        let long_ago = Instant::now() - Duration::from_secs(1);
        assert_eq!(retries.fail_step(long_ago), Some(FIRST_PAUSE));
        assert_eq!(retries.fail_step(Instant::now()), Some(2 * FIRST_PAUSE));
        assert!(retries.rest_of(limit) <= limit - Duration::from_secs(1));

        retries.setback.as_mut().unwrap().deadline = long_ago;
        assert_eq!(retries.fail_step(Instant::now()), None);

        retries.finish_step();
        assert!(retries.are_under_way());
        retries.finish_step();
        assert_eq!((retries.are_under_way(), retries.rest_of(limit)), (false, limit));
    }
}
