//! `gridiron verify` and `gridiron recover`.

use std::process::ExitCode;

use anyhow::Result;

use crate::client::Target;
use crate::output::{Format, Output};
use crate::printable::{count, note};
use crate::status;

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// How to print what is found
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// Go ahead. Without this, it only says what may be lost
    #[arg(long)]
    accept_loss: bool,

    /// How to print what may be lost
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub fn verify(VerifyArgs { format }: VerifyArgs, mut target: Target) -> Result<ExitCode> {
    let findings = status::connect_with_quorum(&mut target)?.query("ALTER CLUSTER VERIFY")?;
    let left = (0..findings.len()).filter(|&row| !findings.is_true(row, "repaired")).count();
    let found = count(findings.len() as u64, "problem");
    let verdict = match left {
        _ if findings.is_empty() => "All is whole: no problem was found.".to_owned(),
        0 => format!("All is whole: {found} found and repaired."),
        _ => format!("Not all is whole: {found} found, {left} not repaired."),
    };
    let mut output = Output::stdout(format);
    output.findings(&findings)?;
    output.remark(&verdict)?;
    Ok(if left == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn recover(RecoverArgs { accept_loss, format }: RecoverArgs, mut target: Target) -> Result<ExitCode> {
    let mut connection = status::connect_with_quorum(&mut target)?;
    let costs = connection.query("ALTER CLUSTER RECOVER")?;
    let mut output = Output::stdout(format);
    output.findings(&costs)?;
    if costs.is_empty() {
        output
            .remark("Nothing needs recovering: there is a quorum, and every shard has an in-sync copy that is up.")?;
        return Ok(ExitCode::SUCCESS);
    }
    if !accept_loss {
        note("Nothing was changed. Starting the absent nodes again loses nothing.");
        note("If they are gone for good, run this again with --accept-loss.");
        return Ok(ExitCode::FAILURE);
    }
    let done = connection.query("ALTER CLUSTER RECOVER ACCEPT LOSS")?;
    let was_foreseen = |row: &usize| (0..costs.len()).any(|cost| costs.values(cost).eq(done.values(*row)));
    for row in (0..done.len()).filter(|row| !was_foreseen(row)) {
        note(format_args!("note: as it turned out, {} {}", done.text(row, "subject"), done.text(row, "consequence")));
    }
    output.remark("The cluster goes on without the absent nodes.")?;
    Ok(ExitCode::SUCCESS)
}
