//! A connection's opening: the start-up packet, a SCRAM-SHA-256 exchange and the session's first settings.

use gridiron_membership::ScramCredential;
use gridiron_shared::{Error, Result, SqlState, bail};
use gridiron_sql::{ADMIN_USER, DATABASE_NAME, Session};
use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::error::PgWireError;
use pgwire::messages::response::SslResponse;
use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey, Startup};
use ring::hmac;

use super::input::{Body, Input};
use super::interrupt::Interrupts;
use super::output::Output;
use super::{Failure, Server};

const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_ENCRYPTION_REQUEST: u32 = 80_877_104;
const MECHANISM: &str = "SCRAM-SHA-256";

/// What a start-up packet asks for.
#[derive(Debug, Default, PartialEq)]
struct Login {
    user: String,
    database: String,
    settings: Vec<(String, String)>,
    /// Protocol extensions, of which none is provided.
    extensions: Vec<String>,
}

/// Returns nothing for a connection that only brought a cancel request.
pub async fn log_in(
    input: &mut Input,
    output: &mut Output,
    server: &Server,
) -> Result<Option<(Session, Interrupts)>, Failure> {
    let (version, mut packet) = loop {
        let mut packet = input.startup_packet().await?;
        match packet.u32()? {
            SSL_REQUEST | GSS_ENCRYPTION_REQUEST => output.send(SslResponse::Refuse),
            version => break (version, packet),
        }
        output.flush().await?;
    };
    if version == CANCEL_REQUEST {
        server.clients.cancel(packet.i32()?, packet.i32()?);
        return Ok(None);
    }
    let (major, minor) = (version >> 16, version & 0xffff);
    if major != 3 {
        bail!(FEATURE_NOT_SUPPORTED, "unsupported frontend protocol {major}.{minor}: the server supports 3.0");
    }
    let login = read_login(packet)?;
    if minor > 0 || !login.extensions.is_empty() {
        output.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, login.extensions));
    }
    authenticate(&login.user, input, output, server).await?;
    if login.database != DATABASE_NAME {
        let error =
            Error::new(SqlState::INVALID_CATALOG_NAME, format!("database \"{}\" does not exist", login.database));
        return Err(error.with_hint(format!("The only database is \"{DATABASE_NAME}\".")).into());
    }
    let interrupts = server.clients.admit(&server.shutdown)?;
    let mut session = Session::new(server.database.clone(), login.user, interrupts.process_id, &login.settings)?;
    output.changed_settings(&mut session);
    output.send(BackendKeyData::new(interrupts.process_id, SecretKey::I32(interrupts.secret())));
    output.ready(&mut session).await?;
    Ok(Some((session, interrupts)))
}

fn read_login(mut packet: Body) -> Result<Login, Failure> {
    let mut login = Login::default();
    loop {
        let name = packet.string()?;
        if name.is_empty() {
            break;
        }
        let value = packet.string()?;
        match name.as_str() {
            "user" => login.user = value,
            "database" => login.database = value,
            // They go first, so that a parameter of the same name overrides them.
            "options" => drop(login.settings.splice(..0, read_options(&value)?)),
            "replication" if ["false", "off", "no", "0"].contains(&value.as_str()) => {}
            "replication" => return Err(Error::unsupported("a replication connection").into()),
            _ if name.starts_with("_pq_.") => login.extensions.push(name),
            _ => login.settings.push((name, value)),
        }
    }
    if login.user.is_empty() {
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "no user name specified in startup packet");
    }
    if login.database.is_empty() {
        login.database = login.user.clone();
    }
    Ok(login)
}

/// Reads `-c name=value` and `--name=value`. A backslash makes the next character part of its word.
fn read_options(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = vec![String::new()];
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        let last = words.len() - 1;
        match character {
            '\\' => words[last].extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(String::new()),
            _ => words[last].push(character),
        }
    }
    let mut words = words.iter().map(String::as_str).filter(|word| !word.is_empty());
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let assignment = if word == "-c" { words.next() } else { word.strip_prefix("-c").or(word.strip_prefix("--")) };
        let Some((name, value)) = assignment.and_then(|assignment| assignment.split_once('=')) else {
            bail!(SYNTAX_ERROR, "invalid connection option \"{word}\": write -c name=value");
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

async fn authenticate(user: &str, input: &mut Input, output: &mut Output, server: &Server) -> Result<(), Failure> {
    let Some(admin) = server.database.admin_credential() else {
        bail!(CANNOT_CONNECT_NOW, "this node was given no password, and has not joined its cluster yet");
    };
    let credential = if user == ADMIN_USER { admin } else { decoy(user, &admin, &server.decoy_key) };
    let refusal = |error| match error {
        PgWireError::InvalidPassword(_) => {
            let message = format!("password authentication failed for user \"{user}\"");
            tracing::warn!(?user, "a client's password was refused");
            Failure::Fatal(Error::new(SqlState::INVALID_PASSWORD, message))
        }
        _ => Failure::violation("malformed SCRAM message"),
    };
    output.send(Authentication::SASL(vec![MECHANISM.to_owned()]));
    output.flush().await?;

    let mut initial = input.password_message().await?;
    if initial.string()? != MECHANISM {
        return Err(Failure::violation("client selected an invalid SASL authentication mechanism"));
    }
    let mut scram = ScramServerAuth::new();
    scram.set_iterations(credential.iterations as usize);
    let password = Password::new(Some(credential.salt.to_vec()), credential.salted_password.to_vec());
    let (challenge, scram) =
        scram.on_client_first_message(&initial.value()?.unwrap_or_default(), password).map_err(refusal)?;
    output.send(Authentication::SASLContinue(challenge.into()));
    output.flush().await?;

    let signature = scram.on_client_final_message(&input.password_message().await?.0).map_err(refusal)?;
    output.send(Authentication::SASLFinal(signature.into()));
    output.send(Authentication::Ok);
    Ok(())
}

/// A credential that no password matches, so that an unknown user's exchange looks like a known one's.
fn decoy(user: &str, like: &ScramCredential, key: &[u8]) -> ScramCredential {
    let mut decoy = like.clone();
    let salt = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), user.as_bytes());
    decoy.salt.iter_mut().zip(salt.as_ref()).for_each(|(byte, drawn)| *byte = *drawn);
    rand::fill(&mut decoy.salted_password[..]);
    decoy
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    #[test]
    fn options_come_before_the_other_settings() {
        let packet = b"TimeZone\0UTC\0user\0ann\0options\0-c a=1  -cb=x\\ y --c-d=e=f\0_pq_.new\0on\0\0";
        let settings = [("a", "1"), ("b", "x y"), ("c_d", "e=f"), ("TimeZone", "UTC")];
        let expected = Login {
            user: "ann".into(),
            database: "ann".into(),
            settings: settings.map(|(name, value)| (name.into(), value.into())).into(),
            extensions: vec!["_pq_.new".into()],
        };
        assert_eq!(read_login(Body(Bytes::from_static(packet))).unwrap(), expected);
    }

    #[test]
    fn an_option_that_sets_nothing_is_refused() {
        for options in ["-c", "-c name", "-d 5", "name=value"] {
            assert_eq!(read_options(options).unwrap_err().state, SqlState::SYNTAX_ERROR, "{options}");
        }
    }
}
