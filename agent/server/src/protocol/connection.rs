//! The loop over a client's requests, and simple queries.

use std::sync::Arc;
use std::time::Duration;

use gridiron_shared::Error;
use gridiron_sql::{Portal, Session, Statement, TransactionStatus};
use gridiron_values::checked_text;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::EmptyQueryResponse;
use tokio::time::Instant;

use super::Failure;
use super::input::{Input, Request};
use super::interrupt::Interrupts;
use super::output::Output;
use super::results::{Delivery, Ending, deliver};
use super::retry::{Retries, for_client};

/// A client that has logged in.
pub struct Connection<'a> {
    pub input: Input,
    pub output: &'a mut Output,
    pub session: Session,
    pub interrupts: Interrupts,
    pub script: Option<Script>,
    pub retries: Retries,
    phase: Phase,
}

/// A simple query that has statements left to run.
#[derive(Clone)]
pub struct Script {
    statements: Arc<[Statement]>,
    next: usize,
}

/// A transaction can begin in the middle of a simple query, so each of its statements is a step of its own.
enum Step {
    Request(Request),
    Statement(Script),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    BetweenExchanges,
    InExchange,
    /// After an error in the extended protocol.
    SkippingToSync,
}

impl<'a> Connection<'a> {
    pub fn new(input: Input, output: &'a mut Output, session: Session, interrupts: Interrupts) -> Self {
        let (retries, phase) = (Retries::default(), Phase::BetweenExchanges);
        Connection { input, output, session, interrupts, script: None, retries, phase }
    }

    /// Answers requests until the client leaves. Whatever it has not committed by then is rolled back.
    pub async fn serve(mut self) -> Result<(), Failure> {
        loop {
            self.mark_if_fresh().await?;
            let ending = match self.next_step().await {
                Ok(Step::Request(Request::Terminate)) => return Ok(()),
                Ok(step) => self.take_step(step).await,
                Err(failure) => Err(failure),
            };
            // The last words must not be taken for a reply that the client already has.
            ending.inspect_err(|_| self.output.forget_mark())?;
        }
    }

    async fn next_step(&mut self) -> Result<Step, Failure> {
        if let Some(script) = self.script.take() {
            return Ok(Step::Statement(script));
        }
        let is_idle =
            self.phase == Phase::BetweenExchanges && self.session.transaction_status() != TransactionStatus::InBlock;
        let shutdown = &self.interrupts.shutdown;
        let stop = if is_idle { &shutdown.begun } else { &shutdown.overdue };
        let request = stop.run_until_cancelled(self.input.request()).await.ok_or_else(Failure::shutdown)??;
        if !self.retries.are_under_way() {
            self.interrupts.begin_request();
        }
        Ok(Step::Request(request))
    }

    /// It fails only where the connection must end.
    async fn take_step(&mut self, step: Step) -> Result<(), Failure> {
        if self.phase == Phase::SkippingToSync && !matches!(step, Step::Request(Request::Sync)) {
            return Ok(());
        }
        self.phase = Phase::InExchange;
        let began = Instant::now();
        let ends_exchange = matches!(
            step,
            Step::Statement(_) | Step::Request(Request::Query(_) | Request::Sync | Request::FunctionCall)
        );
        let result = match step {
            Step::Request(request) => self.answer(request).await,
            Step::Statement(script) => self.run_next_of(script).await,
        };
        self.output.notices(&mut self.session);
        let error = match result.and_then(|()| self.check_replies()) {
            Ok(()) if ends_exchange && self.script.is_none() => return self.end_exchange().await,
            Ok(()) => {
                self.retries.finish_step();
                return Ok(());
            }
            Err(Failure::Statement(error)) => error,
            Err(fatal) => return Err(fatal),
        };
        let Some(pause) = self.rewind_after(&error, began) else { return self.refuse(error, ends_exchange).await };
        match self.pause(pause).await {
            Err(Failure::Statement(error)) => self.refuse(error, self.script.is_some()).await,
            paused => paused,
        }
    }

    async fn refuse(&mut self, error: Error, ends_exchange: bool) -> Result<(), Failure> {
        self.forget_mark();
        self.session.abort();
        self.script = None;
        self.output.error("ERROR", &for_client(error));
        if ends_exchange {
            return self.end_exchange().await;
        }
        self.phase = Phase::SkippingToSync;
        // An error cannot wait for the client's Flush, which will be skipped.
        Ok(self.output.flush().await?)
    }

    async fn end_exchange(&mut self) -> Result<(), Failure> {
        self.forget_mark();
        self.phase = Phase::BetweenExchanges;
        Ok(self.output.ready(&mut self.session).await?)
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.session.statement_timeout().map(|limit| self.retries.rest_of(limit))
    }

    async fn answer(&mut self, request: Request) -> Result<(), Failure> {
        match request {
            Request::Query(text) => self.query(checked_text(&text)?).await,
            Request::Parse { name, text, type_oids } => self.parse(name, checked_text(&text)?, &type_oids).await,
            Request::Bind(bind) => self.bind(bind),
            Request::Describe(target) => self.describe(&target),
            Request::Execute { portal, max_rows } => self.execute(portal, max_rows).await,
            Request::Close(target) => {
                self.close(&target);
                Ok(())
            }
            Request::Flush => Ok(self.output.flush().await?),
            Request::Sync => {
                Ok(self.session.end_implicit_transaction().await.inspect_err(|_| self.output.withdraw_completion())?)
            }
            Request::FunctionCall => Err(Error::unsupported("the fast-path function call message").into()),
            // A client goes on sending data until it hears that its COPY has failed.
            Request::CopyData(_) | Request::CopyDone | Request::CopyFail(_) | Request::Terminate => Ok(()),
        }
    }

    async fn query(&mut self, text: &str) -> Result<(), Failure> {
        self.session.close_statement("");
        self.session.close_portal("");
        let statements = self.interrupts.run(None, async { Ok(gridiron_sql::parse(text)?) }).await?;
        if statements.is_empty() {
            self.session.end_implicit_transaction().await?;
            self.end(Ending::Empty);
        } else {
            self.script = Some(Script { statements: statements.into(), next: 0 });
        }
        Ok(())
    }

    async fn run_next_of(&mut self, Script { statements, next }: Script) -> Result<(), Failure> {
        if statements.len() > 1 {
            self.session.begin_implicit_block();
        }
        let delivery = Delivery { describe: true, max_rows: usize::MAX };
        let ending = self.run(&mut Portal::simple(statements[next].clone()), delivery).await?;
        if next + 1 < statements.len() {
            self.script = Some(Script { statements, next: next + 1 });
        } else {
            // The last statement is acknowledged only once it has been committed.
            self.check_replies()?;
            self.session.end_implicit_transaction().await?;
        }
        self.end(ending);
        Ok(())
    }

    /// Starts or resumes a portal, and sends all that comes before its ending.
    pub async fn run(&mut self, portal: &mut Portal, delivery: Delivery) -> Result<Ending, Failure> {
        let time_limit = self.time_limit();
        let Connection { input, output, session, interrupts, .. } = self;
        if portal.ends_transaction() {
            // Giving up on a commit would leave its outcome unknown.
            return deliver(session.execute(portal).await?, portal, delivery, input, output).await;
        }
        let work = async {
            let outcome = input.while_open(session.execute(portal)).await?;
            output.notices(session);
            deliver(outcome, portal, delivery, input, output).await
        };
        interrupts.run(time_limit, work).await
    }

    pub fn end(&mut self, ending: Ending) {
        self.output.notices(&mut self.session);
        match ending {
            Ending::Complete(tag) => self.output.complete(tag),
            Ending::Suspended => self.output.send(PortalSuspended::new()),
            Ending::Empty => self.output.send(EmptyQueryResponse::new()),
        }
    }
}
