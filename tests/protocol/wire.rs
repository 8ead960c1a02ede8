//! A client that sends single messages and shows each reply as a line, for what drivers hide.

use bytes::{Buf, BufMut, Bytes};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_postgres::config::{Config, Host};

use crate::harness::in_time;

pub struct Wire {
    socket: BufReader<TcpStream>,
    config: Config,
}

impl Wire {
    /// Opens a connection and sends nothing.
    pub async fn open(url: &str) -> Wire {
        let config: Config = url.parse().expect("a PostgreSQL URL");
        let [Host::Tcp(host)] = config.get_hosts() else { panic!("{url} must name one TCP host") };
        let port = config.get_ports().first().copied().unwrap_or(5432);
        let socket = TcpStream::connect((host.as_str(), port)).await.expect("a connection");
        socket.set_nodelay(true).expect("TCP_NODELAY");
        Wire { socket: BufReader::new(socket), config }
    }

    pub async fn log_in(url: &str) -> Wire {
        let mut wire = Wire::open(url).await;
        wire.start(0, &[]).await;
        wire.authenticate().await;
        while wire.reply().await != "Ready I" {}
        wire
    }

    /// Sends the start-up packet of this minor version of the protocol.
    pub async fn start(&mut self, minor_version: u16, parameters: &[&str]) {
        let (user, database) = (self.config.get_user().expect("a user"), self.config.get_dbname().expect("a database"));
        let parameters = strings(&[&["user", user, "database", database], parameters, &[""]].concat());
        let body = [&3u16.to_be_bytes()[..], &minor_version.to_be_bytes(), &parameters].concat();
        self.send_bytes(&with_length(&body)).await;
    }

    pub async fn authenticate(&mut self) {
        let (_, request) = self.message().await.expect("a request to authenticate");
        if request[..] == [0; 4] {
            return;
        }
        let mut scram =
            ScramSha256::new(self.config.get_password().expect("a password"), ChannelBinding::unsupported());
        self.send(b'p', &[strings(&[SCRAM_SHA_256]), value(Some(scram.message()))].concat()).await;
        scram.update(&self.message().await.expect("a challenge").1[4..]).expect("a valid challenge");
        self.send(b'p', scram.message()).await;
        scram.finish(&self.message().await.expect("a signature").1[4..]).expect("a valid signature");
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        in_time("a write", self.socket.write_all(bytes)).await.expect("a write");
    }

    pub async fn send(&mut self, kind: u8, body: &[u8]) {
        self.send_bytes(&[&[kind], &with_length(body)[..]].concat()).await;
    }

    /// Sends a message in the notation of `conversations.txt`.
    pub async fn say(&mut self, line: &str) {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let field = |index| rest.split('|').nth(index).unwrap_or_default().trim();
        let (kind, body) = match name {
            "Query" => (b'Q', strings(&[rest])),
            "Parse" => {
                let oids = list(field(2), |oid| oid.parse::<u32>().expect("an OID").to_be_bytes().into());
                (b'P', [strings(&[field(0), field(1)]), oids].concat())
            }
            "Bind" => {
                let formats = list(field(2), |parameter| vec![0, u8::from(parameter.starts_with("0x"))]);
                let result_formats = list(field(3), |format| vec![0, format.parse().expect("a format")]);
                (b'B', [strings(&[field(0), field(1)]), formats, list(field(2), parameter), result_formats].concat())
            }
            "Execute" => (b'E', [strings(&[field(0)]), field(1).parse().unwrap_or(0i32).to_be_bytes().into()].concat()),
            "DescribeStatement" => (b'D', strings(&[&format!("S{rest}")])),
            "DescribePortal" => (b'D', strings(&[&format!("P{rest}")])),
            "CloseStatement" => (b'C', strings(&[&format!("S{rest}")])),
            "ClosePortal" => (b'C', strings(&[&format!("P{rest}")])),
            "Flush" => (b'H', Vec::new()),
            "Sync" => (b'S', Vec::new()),
            "CopyData" => (b'd', rest.replace("\\n", "\n").replace("\\t", "\t").into()),
            "CopyDone" => (b'c', Vec::new()),
            "CopyFail" => (b'f', strings(&[rest])),
            _ => panic!("no such message: {line}"),
        };
        self.send(kind, &body).await;
    }

    pub async fn byte(&mut self) -> Option<u8> {
        in_time("a reply", self.socket.read_u8()).await.ok()
    }

    /// The next message's type and body, unless the connection has been closed.
    pub async fn message(&mut self) -> Option<(u8, Bytes)> {
        let kind = self.byte().await?;
        let mut body = vec![0; self.socket.read_u32().await.ok()? as usize - 4];
        self.socket.read_exact(&mut body).await.ok()?;
        Some((kind, body.into()))
    }

    /// The next message in the notation of `conversations.txt`, or `Closed`.
    pub async fn reply(&mut self) -> String {
        self.message().await.map_or("Closed".to_owned(), |(kind, body)| show(kind, body).trim_end().to_owned())
    }

    /// Sends each `>` line of a script, and checks each `<` line against the next reply.
    pub async fn converse(&mut self, script: &str) {
        for (line, number) in script.lines().zip(1..) {
            if let Some(message) = line.strip_prefix("> ") {
                self.say(message).await;
            } else if let Some(expected) = line.strip_prefix("< ") {
                assert_eq!(self.reply().await, expected, "at line {number}");
            }
        }
    }
}

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn strings(texts: &[&str]) -> Vec<u8> {
    texts.iter().flat_map(|text| text.bytes().chain([0])).collect()
}

fn list(words: &str, item: impl Fn(&str) -> Vec<u8>) -> Vec<u8> {
    let count = words.split_whitespace().count() as u16;
    count.to_be_bytes().into_iter().chain(words.split_whitespace().flat_map(item)).collect()
}

fn value(bytes: Option<&[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    field.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
    field.put_slice(bytes.unwrap_or_default());
    field
}

fn parameter(word: &str) -> Vec<u8> {
    let Some(digits) = word.strip_prefix("0x") else { return value((word != "NULL").then_some(word.as_bytes())) };
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).expect("hexadecimal digits");
    value(Some(&(0..digits.len()).step_by(2).map(byte).collect::<Vec<_>>()))
}

fn take_string(body: &mut Bytes) -> String {
    let bytes = body.split_to(body.iter().position(|&byte| byte == 0).expect("a zero byte"));
    body.advance(1);
    String::from_utf8(bytes.into()).expect("UTF-8")
}

fn take_list(body: &mut Bytes, item: fn(&mut Bytes) -> String) -> String {
    (0..body.get_u16()).map(|_| item(body)).collect::<Vec<_>>().join(" ")
}

fn show(kind: u8, mut body: Bytes) -> String {
    let body = &mut body;
    match kind {
        b'1' => "ParseComplete".to_owned(),
        b'2' => "BindComplete".to_owned(),
        b'3' => "CloseComplete".to_owned(),
        b'n' => "NoData".to_owned(),
        b's' => "Suspended".to_owned(),
        b'I' => "EmptyQuery".to_owned(),
        b'c' => "CopyDone".to_owned(),
        b'd' => format!("CopyData {}", body.escape_ascii()),
        b'G' => format!("CopyIn format {}, {} columns", body.get_u8(), body.get_u16()),
        b'H' => format!("CopyOut format {}, {} columns", body.get_u8(), body.get_u16()),
        b'C' => format!("Complete {}", take_string(body)),
        b'Z' => format!("Ready {}", char::from(body.get_u8())),
        b'S' => format!("Setting {}={}", take_string(body), take_string(body)),
        b'v' => format!("Version {:#x}, {} options refused", body.get_u32(), body.get_u32()),
        b't' => format!("Parameters {}", take_list(body, |body| body.get_u32().to_string())),
        b'T' => format!("Columns {}", take_list(body, show_column)),
        b'D' => format!("Row {}", take_list(body, show_value)),
        b'E' | b'N' => {
            let fields: Vec<String> = std::iter::from_fn(|| (body[0] != 0).then(|| take_string(body))).collect();
            let field = |code| fields.iter().find_map(|field| field.strip_prefix(code)).expect("a required field");
            format!("{} {}", field('V'), field('C'))
        }
        _ => format!("Message {}", char::from(kind)),
    }
}

fn show_column(body: &mut Bytes) -> String {
    let name = take_string(body);
    let (_table, _position, oid, _length) = (body.get_u32(), body.get_u16(), body.get_u32(), body.get_i16());
    format!("{name}:{oid}:{}:{}", body.get_i32(), body.get_u16())
}

fn show_value(body: &mut Bytes) -> String {
    usize::try_from(body.get_i32()).map_or("NULL".to_owned(), |length| body.split_to(length).escape_ascii().to_string())
}
