//! Many messages on one stream. Long ones go in chunks and take turns, so a short one never waits for their end.
//!
//! Each chunk follows a header of its message's id and whole length, from which the chunk's own length follows.

use std::collections::{HashMap, VecDeque};
use std::io;

use bytes::Bytes;
use gridiron_shared::limits::MAX_PEER_MESSAGE_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 128 << 10;

/// The length that stands for a reply which could not be made.
const NO_BODY: u32 = u32::MAX;

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub id: u64,
    /// At most `MAX_PEER_MESSAGE_BYTES`.
    pub body: Option<Bytes>,
}

/// Writes what comes from `queue`, until it closes. Messages that wait together share a write.
pub async fn write_all<T>(
    output: impl AsyncWrite + Unpin,
    queue: &mut mpsc::UnboundedReceiver<T>,
    mut take: impl FnMut(T) -> Message,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    let mut turns = VecDeque::new();
    while let Some(first) = queue.recv().await {
        turns.push_back((take(first), 0));
        while let Some((message, sent)) = turns.pop_front() {
            let body = message.body.as_deref().unwrap_or_default();
            let end = body.len().min(sent + CHUNK_BYTES);
            output.write_u64(message.id).await?;
            output.write_u32(if message.body.is_some() { body.len() as u32 } else { NO_BODY }).await?;
            output.write_all(&body[sent..end]).await?;
            while let Ok(next) = queue.try_recv() {
                turns.push_back((take(next), 0));
            }
            if end < body.len() {
                turns.push_back((message, end));
            }
        }
        output.flush().await?;
    }
    Ok(())
}

/// Hands each whole message to `deliver`, until the stream ends or breaks.
pub async fn read_all(input: impl AsyncRead + Unpin, mut deliver: impl FnMut(Message)) -> io::Result<()> {
    let mut input = BufReader::new(input);
    let mut unfinished: HashMap<u64, Vec<u8>> = HashMap::new();
    loop {
        let (id, length) = (input.read_u64().await?, input.read_u32().await?);
        if length == NO_BODY {
            deliver(Message { id, body: None });
            continue;
        }
        let length = length as usize;
        if length > MAX_PEER_MESSAGE_BYTES {
            return Err(io::Error::other(format!("a message of {length} bytes is too long")));
        }
        let mut body = unfinished.remove(&id).unwrap_or_else(|| Vec::with_capacity(length));
        let start = body.len();
        body.resize(start + length.saturating_sub(start).min(CHUNK_BYTES), 0);
        input.read_exact(&mut body[start..]).await?;
        if body.len() < length {
            unfinished.insert(id, body);
        } else {
            deliver(Message { id, body: Some(body.into()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn through_a_stream(messages: impl IntoIterator<Item = Message>) -> Vec<Message> {
        let (sender, mut queue) = mpsc::unbounded_channel();
        messages.into_iter().for_each(move |message| sender.send(message).unwrap());
        let (mut stream, mut delivered) = (Vec::new(), Vec::new());
        write_all(&mut stream, &mut queue, |message| message).await.unwrap();
        let end = read_all(&stream[..], |message| delivered.push(message)).await.unwrap_err();
        assert_eq!(end.kind(), io::ErrorKind::UnexpectedEof);
        delivered
    }

    fn message(id: u64, length: usize) -> Message {
        Message { id, body: Some((0..length).map(|at| (at % 251) as u8 ^ id as u8).collect()) }
    }

    #[tokio::test]
    async fn short_messages_overtake_long_ones_and_all_arrive_whole() {
        let lengths = [3 * CHUNK_BYTES, CHUNK_BYTES + 1, 0, CHUNK_BYTES, 5];
        let delivered = through_a_stream((0..5).map(|id| message(id, lengths[id as usize]))).await;
        assert!(delivered == [2, 3, 4, 1, 0].map(|id| message(id, lengths[id as usize])));
    }

    #[tokio::test]
    async fn no_body_is_not_an_empty_body() {
        let messages = || [Message { id: 1, body: None }, message(2, 0)];
        assert_eq!(through_a_stream(messages()).await, messages());
    }

    #[tokio::test]
    async fn a_length_past_the_limit_ends_the_stream() {
        let header = [&7u64.to_be_bytes()[..], &(MAX_PEER_MESSAGE_BYTES as u32 + 1).to_be_bytes()].concat();
        let error = read_all(&header[..], |_| panic!("nothing is whole")).await.unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }
}
