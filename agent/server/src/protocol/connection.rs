//! The loop over a client's requests, and simple queries.

use gridiron_shared::Error;
use gridiron_sql::{Portal, Session};
use gridiron_values::checked_text;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::Failure;
use super::input::{Input, Request};
use super::interrupt::Interrupts;
use super::output::Output;
use super::results::{Delivery, Ending, deliver};

/// A client that has logged in.
pub struct Connection<'a> {
    pub input: Input,
    pub output: &'a mut Output,
    pub session: Session,
    pub interrupts: Interrupts,
}

impl Connection<'_> {
    /// Answers requests until the client leaves. Whatever it has not committed by then is rolled back.
    pub async fn serve(mut self) -> Result<(), Failure> {
        let mut skipping_to_sync = false;
        loop {
            let next = self.interrupts.shutdown.run_until_cancelled(self.input.request()).await;
            let request = next.ok_or_else(Failure::shutdown)??;
            match request {
                Request::Terminate => return Ok(()),
                Request::Sync => skipping_to_sync = false,
                _ if skipping_to_sync => continue,
                _ => {}
            }
            let ends_exchange = matches!(request, Request::Query(_) | Request::Sync | Request::FunctionCall);
            let result = self.answer(request).await;
            self.output.notices(&mut self.session);
            match result {
                Ok(()) => {}
                Err(Failure::Statement(error)) => {
                    self.session.abort();
                    self.output.error("ERROR", &error);
                    skipping_to_sync = !ends_exchange;
                }
                Err(fatal) => return Err(fatal),
            }
            if ends_exchange {
                self.output.ready(&mut self.session).await?;
            } else if skipping_to_sync || self.output.is_full() {
                // An error cannot wait for the client's Flush, which will be skipped.
                self.output.flush().await?;
            }
        }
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
            Request::Sync => Ok(self.session.end_implicit_transaction().await?),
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
        }
        let count = statements.len();
        for (index, statement) in statements.into_iter().enumerate() {
            if count > 1 {
                self.session.begin_implicit_block();
            }
            let delivery = Delivery { describe: true, max_rows: usize::MAX };
            let ending = self.run(&mut Portal::simple(statement), delivery).await?;
            if index + 1 == count {
                // The last statement is acknowledged only once it has been committed.
                self.session.end_implicit_transaction().await?;
            }
            self.end(ending);
        }
        Ok(())
    }

    /// Starts or resumes a portal, and sends all that comes before its ending.
    pub async fn run(&mut self, portal: &mut Portal, delivery: Delivery) -> Result<Ending, Failure> {
        let Connection { input, output, session, interrupts } = self;
        if portal.ends_transaction() {
            // Giving up on a commit would leave its outcome unknown.
            return deliver(session.execute(portal).await?, portal, delivery, input, output).await;
        }
        let time_limit = session.statement_timeout();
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
            Ending::Complete(tag) => self.output.send(CommandComplete::new(tag)),
            Ending::Suspended => self.output.send(PortalSuspended::new()),
            Ending::Empty => self.output.send(EmptyQueryResponse::new()),
        }
    }
}
