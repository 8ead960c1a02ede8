//! Configuration, founding, joining and credentials.

mod forming;
mod starting;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Agent, HTTP_PORT, eventually};

/// Waits until the agent's answer at an HTTP path has this status and contains `text`.
async fn wait_for_http(agent: &Agent, path: &str, status: u16, text: &str) {
    let get = async || {
        let (mut socket, mut response) = (TcpStream::connect((agent.address, HTTP_PORT)).await?, String::new());
        socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).await?;
        socket.read_to_string(&mut response).await.map(|_| response)
    };
    eventually(&format!("{path} of {} to give {status} {text:?}", agent.name), async || {
        let response = get().await.map_err(|error| error.to_string())?;
        let is_expected = response.starts_with(&format!("HTTP/1.1 {status} ")) && response.contains(text);
        if is_expected { Ok(()) } else { Err(response) }
    })
    .await;
}
