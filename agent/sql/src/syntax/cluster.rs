//! ALTER CLUSTER: what an operator asks of the cluster.

use gridiron_binder::sqlparser::tokenizer::Token;
use gridiron_shared::config::limits::MAX_BACKUPS;
use gridiron_shared::{Error, Result, SqlState};

use super::tokens::Tokens;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum AlterCluster {
    SetBackups(u8),
    Drain(String),
    Undrain(String),
    Remove(String),
    Verify,
    Recover { accept_loss: bool },
}

/// What follows `ALTER CLUSTER`.
pub(super) fn read(tokens: &mut Tokens) -> Result<AlterCluster> {
    if tokens.eat("set") {
        setting(tokens)
    } else if tokens.eat("drain") {
        node(tokens).map(AlterCluster::Drain)
    } else if tokens.eat("undrain") {
        node(tokens).map(AlterCluster::Undrain)
    } else if tokens.eat("remove") {
        node(tokens).map(AlterCluster::Remove)
    } else if tokens.eat("verify") {
        Ok(AlterCluster::Verify)
    } else if tokens.eat("recover") {
        Ok(AlterCluster::Recover { accept_loss: tokens.eat("accept loss") })
    } else {
        Err(tokens.unexpected())
    }
}

/// A name that is not a plain word is given as a string, which unlike a quoted name is never cut short.
fn node(tokens: &mut Tokens) -> Result<String> {
    tokens.expect("node")?;
    tokens.value()
}

fn setting(tokens: &mut Tokens) -> Result<AlterCluster> {
    let (position, name) = (tokens.position(), tokens.label()?);
    if !tokens.eat("to") {
        tokens.expect_token(&Token::Eq)?;
    }
    let value = tokens.value()?;
    if name != "backups" {
        let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized cluster setting \"{name}\""));
        return Err(error.with_position(position).with_hint("Only backups can be changed after founding."));
    }
    let backups = value.trim().parse().ok().filter(|&backups| backups <= MAX_BACKUPS);
    backups.map(AlterCluster::SetBackups).ok_or_else(|| {
        Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value for parameter \"backups\": \"{value}\""))
            .with_hint(format!("Give a whole number from 0 to {MAX_BACKUPS}."))
    })
}
