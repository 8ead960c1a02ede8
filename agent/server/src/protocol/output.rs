//! Gathers the replies to a client, so that a whole exchange costs one write.

use std::io;

use bytes::BytesMut;
use gridiron_shared::Error;
use gridiron_sql::limits::MAX_HELD_REPLY_BYTES;
use gridiron_sql::{ResultColumn, Session, TransactionStatus};
use gridiron_values::Format;
use gridiron_values::oid::{type_length, type_modifier, type_oid};
use pgwire::messages::Message;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::response::{self, CommandComplete, ErrorResponse, NoticeResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;

/// The size at which replies are sent without waiting for the end of the exchange.
const FULL_BYTES: usize = 64 << 10;

/// The writing half of a connection.
pub struct Output {
    socket: OwnedWriteHalf,
    buffer: Vec<u8>,
    /// How much of `buffer` has been written, so that a cancelled flush can be resumed in the middle of a message.
    written: usize,
    /// Where the last whole message ends. Whatever a panic leaves after it is never sent.
    whole: usize,
    /// Where the last message starts, if it says that a statement is complete and has not been sent.
    completion: Option<usize>,
    scratch: BytesMut,
    mark: Option<Mark>,
}

/// The replies to a transaction that may be run again.
#[derive(Default)]
struct Mark {
    /// Where those that are held back start in the buffer.
    held_from: usize,
    /// Those that could not be held back.
    sent: Vec<u8>,
    /// How much of `sent` this attempt has given too.
    matched: usize,
    has_diverged: bool,
}

impl Mark {
    /// Whether the client already has a reply in the place of this one.
    fn absorb(&mut self, message: &[u8]) -> bool {
        let expected = &self.sent[self.matched..];
        if expected.is_empty() {
            return false;
        }
        self.has_diverged |= !expected.starts_with(message);
        self.matched += if self.has_diverged { 0 } else { message.len() };
        true
    }
}

impl Output {
    pub fn new(socket: OwnedWriteHalf) -> Self {
        Output {
            socket,
            buffer: Vec::new(),
            written: 0,
            whole: 0,
            completion: None,
            scratch: BytesMut::new(),
            mark: None,
        }
    }

    pub fn mark(&mut self) {
        self.mark = Some(Mark { held_from: self.whole, ..Mark::default() });
    }

    pub fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    pub fn forget_mark(&mut self) {
        self.mark = None;
    }

    pub fn has_sent_since_mark(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| !mark.sent.is_empty())
    }

    /// Whether this attempt has given a reply that differs from the one that was sent. All later ones are dropped.
    pub fn has_diverged(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.has_diverged)
    }

    /// Drops the replies that were held back, and expects those that were sent to be given again.
    pub fn rewind(&mut self) {
        if let Some(mark) = &mut self.mark {
            (self.whole, mark.matched, self.completion) = (mark.held_from, 0, None);
        }
    }

    pub fn send(&mut self, message: impl Message) {
        self.scratch.clear();
        if let Err(error) = message.encode(&mut self.scratch) {
            return self.error("ERROR", &Error::internal(error));
        }
        self.buffer.truncate(self.whole);
        self.buffer.extend_from_slice(&self.scratch);
        self.end_message();
    }

    /// Sends a message whose body is written in place, as each row's is.
    pub fn send_with(&mut self, kind: u8, write_body: impl FnOnce(&mut Vec<u8>)) {
        let start = self.whole;
        self.buffer.truncate(start);
        self.buffer.extend_from_slice(&[kind, 0, 0, 0, 0]);
        write_body(&mut self.buffer);
        let length = (self.buffer.len() - start - 1) as u32;
        self.buffer[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        self.end_message();
    }

    pub fn complete(&mut self, tag: String) {
        let start = self.whole;
        self.send(CommandComplete::new(tag));
        self.completion = Some(start);
    }

    /// Takes back the word that the last statement is complete, if it has not left. Some drivers take it for the
    /// acknowledgement, and never look at what the commit at the Sync then says.
    pub fn withdraw_completion(&mut self) {
        self.whole = self.completion.take().unwrap_or(self.whole);
    }

    fn end_message(&mut self) {
        self.completion = None;
        if !self.mark.as_mut().is_some_and(|mark| mark.absorb(&self.buffer[self.whole..])) {
            self.whole = self.buffer.len();
        }
    }

    pub fn error(&mut self, severity: &str, error: &Error) {
        self.send(ErrorResponse::new(fields(severity, error)));
    }

    pub fn notices(&mut self, session: &mut Session) {
        for notice in session.take_notices() {
            self.send(NoticeResponse::new(fields(notice.severity.name(), &notice.report)));
        }
    }

    /// `formats` is empty where every column is text.
    pub fn row_description(&mut self, columns: &[ResultColumn], formats: &[Format]) {
        let describe = |(index, column): (usize, &ResultColumn)| {
            let sql_type = &column.sql_type;
            let format = i16::from(formats.get(index) == Some(&Format::Binary));
            let (oid, length, modifier) = (type_oid(sql_type), type_length(sql_type), type_modifier(sql_type));
            FieldDescription::new(column.name.clone(), 0, 0, oid, length, modifier, format)
        };
        self.send(RowDescription::new(columns.iter().enumerate().map(describe).collect()));
    }

    pub fn changed_settings(&mut self, session: &mut Session) {
        for (name, value) in session.take_changed_settings() {
            self.send(ParameterStatus::new(name, value));
        }
    }

    /// Ends an exchange.
    pub async fn ready(&mut self, session: &mut Session) -> io::Result<()> {
        self.changed_settings(session);
        self.send(ReadyForQuery::new(match session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::InBlock => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        }));
        self.flush().await?;
        self.buffer.shrink_to(2 * FULL_BYTES);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        match &self.mark {
            Some(mark) => mark.sent.len() + self.whole - mark.held_from > MAX_HELD_REPLY_BYTES,
            None => self.whole >= FULL_BYTES,
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.completion = None;
        if self.is_full() {
            self.forget_mark();
        }
        while self.written < self.whole {
            match self.socket.write(&self.buffer[self.written..self.whole]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                bytes => self.written += bytes,
            }
        }
        if let Some(mark) = &mut self.mark {
            let released = &self.buffer[std::mem::take(&mut mark.held_from)..self.whole];
            mark.sent.extend_from_slice(released);
            mark.matched += released.len();
        }
        (self.written, self.whole) = (0, 0);
        self.buffer.clear();
        Ok(())
    }
}

fn fields(severity: &str, error: &Error) -> Vec<(u8, String)> {
    let all = [
        (b'S', Some(severity.to_owned())),
        (b'V', Some(severity.to_owned())),
        (b'C', Some(error.state.to_string())),
        (b'M', Some(error.message.clone())),
        (b'D', error.detail.clone()),
        (b'H', error.hint.clone()),
        (b'P', error.position.map(|position| position.to_string())),
        (b'W', error.context.clone()),
        (b't', error.table.clone()),
        (b'c', error.column.clone()),
        (b'n', error.constraint.clone()),
    ];
    // A zero byte in quoted input would end its field, and the rest would be read as other fields.
    all.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0")))).collect()
}
