//! Carries a statement's rows to the client, or COPY's from it. No more are made than the client has room for.

use gridiron_shared::{Error, Result, SqlState};
use gridiron_sql::{CopyIn, CopyOut, Outcome, Portal, ResultSet};
use gridiron_values::{ColumnWriter, Format};
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA};
use pgwire::messages::data::MESSAGE_TYPE_BYTE_DATA_ROW;

use super::Failure;
use super::input::{Input, Request};
use super::output::Output;

#[derive(Clone, Copy)]
pub struct Delivery {
    /// Whether rows are preceded by their description, as a simple query's are.
    pub describe: bool,
    pub max_rows: usize,
}

/// The message that ends one run of a portal.
pub enum Ending {
    Complete(String),
    Suspended,
    Empty,
}

pub async fn deliver(
    outcome: Outcome,
    portal: &mut Portal,
    delivery: Delivery,
    input: &mut Input,
    output: &mut Output,
) -> Result<Ending, Failure> {
    match outcome {
        Outcome::Empty => Ok(Ending::Empty),
        Outcome::Done(tag) => Ok(Ending::Complete(tag)),
        Outcome::Rows(mut rows) => {
            if delivery.describe {
                output.row_description(&rows.columns, &[]);
            }
            let sent = send_rows(&mut rows, portal.formats(), delivery.max_rows, input, output).await?;
            let ending = if sent == delivery.max_rows { Ending::Suspended } else { Ending::Complete(rows.tag(sent)) };
            portal.suspend(rows);
            Ok(ending)
        }
        Outcome::CopyIn(copy) => Ok(Ending::Complete(format!("COPY {}", copy_in(*copy, input, output).await?))),
        Outcome::CopyOut(copy) => Ok(Ending::Complete(format!("COPY {}", copy_out(*copy, input, output).await?))),
    }
}

async fn send_rows(
    rows: &mut ResultSet,
    formats: &[Format],
    max_rows: usize,
    input: &Input,
    output: &mut Output,
) -> Result<usize, Failure> {
    let mut sent = 0;
    while sent < max_rows {
        let Some(batch) = input.while_open(rows.next(max_rows - sent)).await? else { break };
        let writers = (batch.columns().iter().zip(&rows.columns).enumerate())
            .map(|(index, (array, column))| {
                let format = formats.get(index).copied().unwrap_or(Format::Text);
                Ok((ColumnWriter::new(array, &column.sql_type, &rows.settings)?, format))
            })
            .collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            output.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |body| {
                body.extend_from_slice(&(writers.len() as u16).to_be_bytes());
                writers.iter().for_each(|(writer, format)| writer.write_field(row, *format, body));
            });
            if output.is_full() {
                output.flush().await?;
            }
        }
        sent += batch.num_rows();
    }
    Ok(sent)
}

async fn copy_out(copy: CopyOut, input: &Input, output: &mut Output) -> Result<usize, Failure> {
    let CopyOut { mut rows, writer, binary } = copy;
    let formats = vec![i16::from(binary); rows.columns.len()];
    output.send(CopyOutResponse::new(i8::from(binary), formats.len() as i16, formats));
    // Drivers take each message of binary data for a row, and look for the signature at the start of the first.
    let mut signature = writer.header();
    if let Some(header) = signature.take_if(|_| !binary) {
        output.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |body| body.extend(header));
    }
    let mut sent = 0;
    while let Some(batch) = input.while_open(rows.next(usize::MAX)).await? {
        let row_writer = writer.rows(batch.columns())?;
        for row in 0..batch.num_rows() {
            output.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |body| {
                body.extend(signature.take().unwrap_or_default());
                row_writer.write(row, body);
            });
            if output.is_full() {
                output.flush().await?;
            }
        }
        sent += batch.num_rows();
    }
    if let Some(trailer) = writer.trailer() {
        output
            .send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |body| body.extend(signature.into_iter().flatten().chain(trailer)));
    }
    output.send(CopyDone::new());
    Ok(sent)
}

async fn copy_in(mut copy: CopyIn, input: &mut Input, output: &mut Output) -> Result<usize, Failure> {
    let formats = vec![i16::from(copy.binary); copy.column_count];
    output.send(CopyInResponse::new(i8::from(copy.binary), formats.len() as i16, formats));
    output.flush().await?;
    loop {
        match input.request().await? {
            Request::CopyData(data) => copy.write(&data).await?,
            Request::CopyDone => return Ok(copy.finish().await?),
            Request::CopyFail(cause) => {
                let message = format!("COPY from stdin failed: {}", String::from_utf8_lossy(&cause));
                return Err(Error::new(SqlState::QUERY_CANCELED, message).into());
            }
            // A driver sends these after Execute without knowing that the statement is a COPY. They must get no answer
            // from an attempt that fails before it comes this far.
            Request::Flush | Request::Sync => input.discard_last(),
            Request::Terminate => return Err(Failure::disconnected()),
            _ => return Err(Failure::violation("unexpected message during COPY from stdin")),
        }
    }
}
