//! Reads a client's messages, trusting none of their lengths.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut, TryGetError};
use futures::FutureExt;
use gridiron_shared::{Error, SqlState};
use gridiron_sql::limits::{MAX_KEPT_REQUEST_BYTES, MAX_LOGIN_MESSAGE_BYTES, MAX_MESSAGE_BYTES};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::tcp::OwnedReadHalf;

use super::Failure;

const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = 1 + LENGTH_BYTES;
const SMALLEST_READ_BYTES: usize = 8 << 10;
const LARGEST_READ_BYTES: usize = 256 << 10;

/// How often a running statement looks for its client having gone.
const PRESENCE_CHECK: Duration = Duration::from_secs(1);

/// A message from a client that has logged in.
#[derive(Debug, PartialEq)]
pub enum Request {
    Query(Bytes),
    Parse {
        name: String,
        text: Bytes,
        type_oids: Vec<u32>,
    },
    Bind(Bind),
    Describe(Target),
    Execute {
        portal: String,
        max_rows: i32,
    },
    Close(Target),
    Flush,
    Sync,
    /// Some of the bytes of a CopyData message. They are passed on as they come, so the message may be of any size.
    CopyData(Bytes),
    CopyDone,
    CopyFail(Bytes),
    FunctionCall,
    Terminate,
}

#[derive(Debug, PartialEq)]
pub struct Bind {
    pub portal: String,
    pub statement: String,
    pub parameter_formats: Vec<i16>,
    pub parameters: Vec<Option<Bytes>>,
    pub result_formats: Vec<i16>,
}

#[derive(Debug, PartialEq)]
pub enum Target {
    Statement(String),
    Portal(String),
}

/// The reading half of a connection. Any of its futures may be dropped without losing input.
pub struct Input {
    socket: OwnedReadHalf,
    buffer: BytesMut,
    /// Grows while reads fill it, so that a load makes few system calls and an idle connection holds little.
    read_bytes: usize,
    copy_data_left: usize,
    /// What `copy_data_left` was at the mark, if there is one.
    mark: Option<usize>,
    /// All that has been read since the mark.
    kept: Vec<u8>,
}

impl Input {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Input {
            socket,
            buffer: BytesMut::new(),
            read_bytes: SMALLEST_READ_BYTES,
            copy_data_left: 0,
            mark: None,
            kept: Vec::new(),
        }
    }

    pub fn mark(&mut self) {
        self.kept.clear();
        self.mark = Some(self.copy_data_left);
    }

    pub fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    pub fn forget_mark(&mut self) {
        self.mark = None;
        self.kept.clear();
        self.kept.shrink_to(SMALLEST_READ_BYTES);
    }

    /// Makes the requests since the mark come again.
    pub fn rewind(&mut self) {
        let Some(copy_data_left) = self.mark else { return };
        self.kept.extend_from_slice(&self.buffer);
        (self.buffer, self.copy_data_left) = (Bytes::from(std::mem::take(&mut self.kept)).into(), copy_data_left);
    }

    /// Leaves the last request, which had no body, out of those that would come again.
    pub fn discard_last(&mut self) {
        self.kept.truncate(self.kept.len().saturating_sub(HEADER_BYTES));
    }

    /// A connection's first message, which has no type byte.
    pub async fn startup_packet(&mut self) -> Result<Body, Failure> {
        self.fill(LENGTH_BYTES).await?;
        let length = body_length(&self.buffer, MAX_LOGIN_MESSAGE_BYTES)?;
        self.take_body(LENGTH_BYTES, length).await
    }

    pub async fn password_message(&mut self) -> Result<Body, Failure> {
        self.fill(HEADER_BYTES).await?;
        if self.buffer[0] != b'p' {
            return Err(Failure::violation(format!("expected SASL response, got message type {}", self.buffer[0])));
        }
        let length = body_length(&self.buffer[1..], MAX_LOGIN_MESSAGE_BYTES)?;
        self.take_body(HEADER_BYTES, length).await
    }

    pub async fn request(&mut self) -> Result<Request, Failure> {
        while self.copy_data_left == 0 {
            self.fill(HEADER_BYTES).await?;
            let kind = self.buffer[0];
            if kind != b'd' {
                let length = body_length(&self.buffer[1..], MAX_MESSAGE_BYTES)?;
                return decode(kind, self.take_body(HEADER_BYTES, length).await?);
            }
            self.copy_data_left = body_length(&self.buffer[1..], usize::MAX)?;
            self.keep(HEADER_BYTES);
            self.buffer.advance(HEADER_BYTES);
        }
        self.fill(1).await?;
        let length = self.copy_data_left.min(self.buffer.len());
        self.keep(length);
        self.copy_data_left -= length;
        Ok(Request::CopyData(self.buffer.split_to(length).freeze()))
    }

    /// Waits for `work`, but gives it up soon after the client has gone.
    pub async fn while_open<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            result = work => Ok(result?),
            () = self.closed() => Err(Failure::disconnected()),
        }
    }

    async fn closed(&self) {
        loop {
            tokio::time::sleep(PRESENCE_CHECK).await;
            match self.socket.ready(Interest::READABLE).now_or_never() {
                Some(Ok(ready)) if !ready.is_read_closed() => {}
                Some(_) => return,
                None => {}
            }
        }
    }

    async fn take_body(&mut self, header: usize, length: usize) -> Result<Body, Failure> {
        self.fill(header + length).await?;
        self.keep(header + length);
        self.buffer.advance(header);
        let body = self.buffer.split_to(length).freeze();
        if length > LARGEST_READ_BYTES {
            // Otherwise the connection would keep the room that its largest message took.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Body(body))
    }

    /// Copies the next bytes, since a slice of them would hold on to the whole of a buffer that they barely fill.
    fn keep(&mut self, bytes: usize) {
        if self.kept.len() + bytes > MAX_KEPT_REQUEST_BYTES {
            self.forget_mark();
        }
        if self.is_marked() {
            self.kept.extend_from_slice(&self.buffer[..bytes]);
        }
    }

    async fn fill(&mut self, bytes: usize) -> Result<(), Failure> {
        while self.buffer.len() < bytes {
            self.buffer.reserve(self.read_bytes);
            match self.socket.read_buf(&mut self.buffer).await? {
                0 => return Err(Failure::disconnected()),
                read => self.read_bytes = (2 * read).clamp(SMALLEST_READ_BYTES, LARGEST_READ_BYTES),
            }
        }
        Ok(())
    }
}

fn body_length(mut header: &[u8], limit: usize) -> Result<usize, Failure> {
    let length = usize::try_from(header.get_i32()).ok().and_then(|length| length.checked_sub(LENGTH_BYTES));
    match length {
        None => Err(Failure::violation("invalid message length")),
        Some(length) if length > limit => {
            let message = format!("a message of {length} bytes is over the limit of {limit} bytes");
            Err(Failure::Fatal(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)))
        }
        Some(length) => Ok(length),
    }
}

fn decode(kind: u8, mut body: Body) -> Result<Request, Failure> {
    let request = match kind {
        b'Q' => Request::Query(body.terminated()?),
        b'P' => Request::Parse { name: body.string()?, text: body.terminated()?, type_oids: body.list(Body::u32)? },
        b'B' => Request::Bind(Bind {
            portal: body.string()?,
            statement: body.string()?,
            parameter_formats: body.list(Body::i16)?,
            parameters: body.list(Body::value)?,
            result_formats: body.list(Body::i16)?,
        }),
        b'D' => Request::Describe(body.target()?),
        b'E' => Request::Execute { portal: body.string()?, max_rows: body.i32()? },
        b'C' => Request::Close(body.target()?),
        b'H' => Request::Flush,
        b'S' => Request::Sync,
        b'c' => Request::CopyDone,
        b'f' => Request::CopyFail(body.terminated()?),
        b'F' => return Ok(Request::FunctionCall),
        b'X' => Request::Terminate,
        _ => return Err(Failure::violation(format!("invalid frontend message type {kind}"))),
    };
    if body.0.is_empty() { Ok(request) } else { Err(malformed()) }
}

/// What is left to read of one message.
pub struct Body(pub Bytes);

impl Body {
    fn i16(&mut self) -> Result<i16, Failure> {
        Ok(self.0.try_get_i16()?)
    }

    pub fn i32(&mut self) -> Result<i32, Failure> {
        Ok(self.0.try_get_i32()?)
    }

    pub fn u32(&mut self) -> Result<u32, Failure> {
        Ok(self.0.try_get_u32()?)
    }

    pub fn string(&mut self) -> Result<String, Failure> {
        String::from_utf8(self.terminated()?.to_vec()).map_err(|_| Failure::violation("a name is not valid UTF-8"))
    }

    /// Bytes that follow their length, or NULL.
    pub fn value(&mut self) -> Result<Option<Bytes>, Failure> {
        match self.i32()? {
            -1 => Ok(None),
            length if length >= 0 && length as usize <= self.0.len() => Ok(Some(self.0.split_to(length as usize))),
            _ => Err(malformed()),
        }
    }

    fn terminated(&mut self) -> Result<Bytes, Failure> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or_else(malformed)?;
        let bytes = self.0.split_to(length);
        self.0.advance(1);
        Ok(bytes)
    }

    fn list<T>(&mut self, item: fn(&mut Body) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        (0..self.0.try_get_u16()?).map(|_| item(self)).collect()
    }

    fn target(&mut self) -> Result<Target, Failure> {
        match self.0.try_get_u8()? {
            b'S' => Ok(Target::Statement(self.string()?)),
            b'P' => Ok(Target::Portal(self.string()?)),
            _ => Err(malformed()),
        }
    }
}

fn malformed() -> Failure {
    Failure::violation("invalid message format")
}

impl From<TryGetError> for Failure {
    fn from(_: TryGetError) -> Self {
        malformed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIND: &[u8] = b"p\0s\0\0\x01\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x02hi\0\0";

    #[test]
    fn a_bind_message_is_decoded() {
        let expected = Bind {
            portal: "p".into(),
            statement: "s".into(),
            parameter_formats: vec![1],
            parameters: vec![None, Some(Bytes::from_static(b"hi"))],
            result_formats: vec![],
        };
        assert_eq!(decode(b'B', Body(Bytes::from_static(BIND))).unwrap(), Request::Bind(expected));
    }

    #[test]
    fn a_message_that_is_cut_short_or_padded_is_fatal() {
        let cut = (0..BIND.len()).map(|length| BIND[..length].to_vec());
        for body in cut.chain([[BIND, b"x"].concat()]) {
            assert!(matches!(decode(b'B', Body(body.clone().into())), Err(Failure::Fatal(_))), "{body:?}");
        }
    }

    #[test]
    fn lengths_are_checked_before_anything_is_read() {
        for length in [-1, 0, 3, 105] {
            assert!(body_length(&i32::to_be_bytes(length), 100).is_err(), "{length}");
        }
        assert_eq!(body_length(&i32::to_be_bytes(104), 100).unwrap(), 100);
    }
}
