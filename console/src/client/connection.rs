//! One logged-in connection: sends a statement, then hands over the server's replies one at a time.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustix::net::{RecvFlags, sockopt};
use tokio_postgres::{CancelToken, NoTls};

use super::target::block_on;
use super::{Column, Kind, Rows, ServerMessage};
use crate::limits::LOGIN_TIMEOUT_SECONDS;

const READ_BYTES: usize = 128 << 10;
const COPY_MESSAGE_BYTES: usize = 1 << 20;
const KEEPALIVE: Duration = Duration::from_secs(10);

pub enum Reply {
    Columns(Vec<Column>),
    /// Its values are [`Connection::row`].
    Row,
    /// The command tag, such as `INSERT 0 3`.
    Complete(String),
    /// The server awaits [`Connection::copy_data`].
    CopyIn,
    /// [`Reply::CopyData`] follows.
    CopyOut,
    CopyData(Bytes),
    Notice(Box<ServerMessage>),
}

/// The server has gone, or does not answer.
#[derive(Debug)]
pub struct ConnectionLost(pub String);

impl fmt::Display for ConnectionLost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConnectionLost {}

pub struct Connection {
    socket: Arc<TcpStream>,
    address: SocketAddr,
    token: CancelToken,
    received: BytesMut,
    scratch: Vec<u8>,
    column_count: usize,
    row: Bytes,
    ranges: Vec<Option<Range<usize>>>,
    in_transaction: bool,
}

impl Connection {
    pub(super) fn new(socket: TcpStream, token: CancelToken) -> Result<Connection> {
        socket.set_nonblocking(false)?;
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, KEEPALIVE)?;
        sockopt::set_tcp_keepintvl(&socket, KEEPALIVE)?;
        Ok(Connection {
            address: socket.peer_addr()?,
            socket: Arc::new(socket),
            token,
            received: BytesMut::new(),
            scratch: vec![0; READ_BYTES],
            column_count: 0,
            row: Bytes::new(),
            ranges: Vec::new(),
            in_transaction: false,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn canceller(&self) -> Canceller {
        Canceller { socket: self.socket.clone(), address: self.address, token: self.token.clone() }
    }

    /// Bounds each wait for the server. After a timeout the connection is closed.
    pub fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        Ok(self.socket.set_read_timeout(timeout)?)
    }

    /// Whether the server has said anything or hung up. Between statements, either means that it has gone.
    pub fn has_input(&self) -> bool {
        let peeked = rustix::net::recv(&*self.socket, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        !self.received.is_empty() || peeked.err() != Some(rustix::io::Errno::AGAIN)
    }

    /// Runs statements that take no data, and keeps the rows of the last that has any.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        self.send(sql)?;
        let mut rows = Rows::default();
        while let Some(reply) = self.next_reply()? {
            match reply {
                Reply::Columns(columns) => rows = Rows::new(columns),
                Reply::Row => rows.push(self.row()),
                _ => {}
            }
        }
        Ok(rows)
    }

    /// Runs a `COPY ... FROM STDIN` with what `feed` sends, and returns the number of rows. If `feed` fails, the
    /// connection is left inside the COPY, which dropping it rolls back.
    pub fn copy_in(&mut self, sql: &str, feed: impl FnOnce(&mut Connection) -> Result<()>) -> Result<u64> {
        self.send(sql)?;
        while !matches!(self.next_reply()?.context("the server did not start the COPY")?, Reply::CopyIn) {}
        feed(self)?;
        self.copy_done()?;
        let mut count = None;
        while let Some(reply) = self.next_reply()? {
            if let Reply::Complete(tag) = reply {
                count = tag.strip_prefix("COPY ").and_then(|number| number.parse().ok());
            }
        }
        count.context("the server did not say how many rows it loaded")
    }

    pub fn send(&mut self, sql: &str) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::query(sql, &mut message).context("the statement cannot be sent")?;
        self.write(&message)
    }

    /// Fails as soon as the server has refused earlier data, so that a bad file is not sent to its end.
    pub fn copy_data(&mut self, data: &[u8]) -> Result<()> {
        for part in data.chunks(COPY_MESSAGE_BYTES) {
            while self.has_input() {
                ensure!(matches!(self.next_reply()?, Some(Reply::Notice(_))), "the server ended the COPY early");
            }
            let [a, b, c, d] = (part.len() as u32 + 4).to_be_bytes();
            self.write(&[b'd', a, b, c, d])?;
            self.write(part)?;
        }
        Ok(())
    }

    pub fn copy_done(&mut self) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::copy_done(&mut message);
        self.write(&message)
    }

    pub fn copy_fail(&mut self, reason: &str) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::copy_fail(reason, &mut message)?;
        self.write(&message)
    }

    /// `None` ends the statement, and so does an error: a [`ServerMessage`] if it is the server's.
    pub fn next_reply(&mut self) -> Result<Option<Reply>> {
        loop {
            return Ok(Some(match self.receive()? {
                Message::DataRow(body) => {
                    self.ranges.clear();
                    let mut ranges = body.ranges();
                    while let Some(range) = ranges.next()? {
                        self.ranges.push(range);
                    }
                    ensure!(self.ranges.len() == self.column_count, "the server sent a row of the wrong length");
                    self.row = body.buffer_bytes().clone();
                    Reply::Row
                }
                Message::RowDescription(body) => {
                    let columns =
                        body.fields().map(|field| Ok(Column::new(field.name(), Kind::of_type(field.type_oid()))));
                    let columns: Vec<Column> = columns.collect()?;
                    self.column_count = columns.len();
                    Reply::Columns(columns)
                }
                Message::CommandComplete(body) => Reply::Complete(body.tag()?.to_owned()),
                Message::CopyInResponse(_) => Reply::CopyIn,
                Message::CopyOutResponse(_) => Reply::CopyOut,
                Message::CopyData(body) => Reply::CopyData(body.into_bytes()),
                Message::NoticeResponse(body) => Reply::Notice(Box::new(ServerMessage::parse(body.fields())?)),
                Message::ErrorResponse(body) => {
                    let error = ServerMessage::parse(body.fields())?;
                    self.skip_to_ready();
                    bail!(error)
                }
                Message::ReadyForQuery(body) => {
                    self.in_transaction = body.status() != b'I';
                    return Ok(None);
                }
                _ => continue,
            }));
        }
    }

    /// The values of the latest [`Reply::Row`].
    pub fn row(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.ranges.iter().map(|range| range.clone().map(|range| &self.row[range]))
    }

    /// After a fatal error the server hangs up instead, and its own words say more than that does.
    fn skip_to_ready(&mut self) {
        while let Ok(message) = self.receive() {
            if let Message::ReadyForQuery(body) = message {
                self.in_transaction = body.status() != b'I';
                break;
            }
        }
    }

    fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = Message::parse(&mut self.received).map_err(|error| self.lose(error))? {
                return Ok(message);
            }
            match (&*self.socket).read(&mut self.scratch) {
                Ok(0) => return Err(self.lose("the server closed it")),
                Ok(length) => self.received.extend_from_slice(&self.scratch[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(self.lose("no answer in time")),
                Err(error) => return Err(self.lose(error)),
            }
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        (&*self.socket).write_all(bytes).map_err(|error| self.lose(error))
    }

    fn lose(&self, cause: impl fmt::Display) -> anyhow::Error {
        _ = self.socket.shutdown(Shutdown::Both);
        ConnectionLost(format!("lost the connection to {}: {cause}", self.address)).into()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut message = BytesMut::new();
        frontend::terminate(&mut message);
        _ = rustix::net::send(&*self.socket, &message, rustix::net::SendFlags::DONTWAIT);
        _ = self.socket.shutdown(Shutdown::Write);
    }
}

/// Stops a connection's statement from another thread.
#[derive(Clone)]
pub struct Canceller {
    socket: Arc<TcpStream>,
    address: SocketAddr,
    token: CancelToken,
}

impl Canceller {
    /// Asks the server to stop the statement, which then fails with 57014.
    pub fn cancel(&self) -> Result<()> {
        block_on(Duration::from_secs(LOGIN_TIMEOUT_SECONDS), async {
            let socket = tokio::net::TcpStream::connect(self.address).await?;
            Ok(self.token.cancel_query_raw(socket, NoTls).await?)
        })
    }

    /// Ends the wait for a server that does not answer.
    pub fn hang_up(&self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}
