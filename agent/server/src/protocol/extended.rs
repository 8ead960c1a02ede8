//! The extended query protocol: prepared statements and portals.

use gridiron_shared::{Error, Result, SqlType, bail};
use gridiron_sql::ResultColumn;
use gridiron_values::Format;
use gridiron_values::oid::{type_from_oid, type_oid};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};

use super::Failure;
use super::connection::Connection;
use super::input::{Bind, Target};
use super::output::Output;
use super::results::Delivery;

impl Connection<'_> {
    pub async fn parse(&mut self, name: String, text: &str, type_oids: &[u32]) -> Result<(), Failure> {
        let declared = type_oids.iter().copied().map(parameter_type).collect::<Result<_>>()?;
        let time_limit = self.time_limit();
        self.interrupts.run(time_limit, async { Ok(self.session.prepare(name, text, declared).await?) }).await?;
        self.output.send(ParseComplete::new());
        Ok(())
    }

    pub fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let prepared = self.session.prepared(&bind.statement)?;
        let (given, needed) = (bind.parameters.len(), prepared.parameter_types.len());
        if given != needed {
            let name = &bind.statement;
            bail!(
                PROTOCOL_VIOLATION,
                "bind message supplies {given} parameters, but prepared statement \"{name}\" requires {needed}"
            );
        }
        let parameter_formats = formats(&bind.parameter_formats, given, "parameters")?;
        let result_formats = match &prepared.columns {
            Some(columns) => formats(&bind.result_formats, columns.len(), "result columns")?,
            None => Vec::new(),
        };
        let parameters = parameter_formats.into_iter().zip(bind.parameters.iter().map(Option::as_deref));
        self.session.open_portal(bind.portal, prepared, parameters, result_formats)?;
        self.output.send(BindComplete::new());
        Ok(())
    }

    pub fn describe(&mut self, target: &Target) -> Result<(), Failure> {
        match target {
            Target::Statement(name) => {
                let prepared = self.session.prepared(name)?;
                self.output.send(ParameterDescription::new(prepared.parameter_types.iter().map(type_oid).collect()));
                describe_rows(self.output, prepared.columns.as_deref(), &[]);
            }
            Target::Portal(name) => {
                let portal = self.session.portal(name)?;
                describe_rows(self.output, portal.columns(), portal.formats());
            }
        }
        Ok(())
    }

    pub async fn execute(&mut self, name: String, max_rows: i32) -> Result<(), Failure> {
        let max_rows = usize::try_from(max_rows).ok().filter(|&rows| rows > 0).unwrap_or(usize::MAX);
        let mut portal = self.session.take_portal(&name)?;
        let ending = self.run(&mut portal, Delivery { describe: false, max_rows }).await?;
        self.session.return_portal(name, portal);
        self.end(ending);
        Ok(())
    }

    pub fn close(&mut self, target: &Target) {
        match target {
            Target::Statement(name) => self.session.close_statement(name),
            Target::Portal(name) => self.session.close_portal(name),
        }
        self.output.send(CloseComplete::new());
    }
}

fn describe_rows(output: &mut Output, columns: Option<&[ResultColumn]>, formats: &[Format]) {
    match columns {
        Some(columns) => output.row_description(columns, formats),
        None => output.send(NoData::new()),
    }
}

fn parameter_type(oid: u32) -> Result<SqlType> {
    type_from_oid(oid, -1).ok_or_else(|| Error::unsupported(format_args!("a parameter of the type with OID {oid}")))
}

/// One format for each of `count` values. No code means text for all, and one code stands for all.
fn formats(codes: &[i16], count: usize, what: &str) -> Result<Vec<Format>> {
    let format = |code: i16| match code {
        0 => Ok(Format::Text),
        1 => Ok(Format::Binary),
        _ => bail!(INVALID_PARAMETER_VALUE, "unsupported format code: {code}"),
    };
    match codes {
        [] => Ok(vec![Format::Text; count]),
        [code] => Ok(vec![format(*code)?; count]),
        _ if codes.len() == count => codes.iter().copied().map(format).collect(),
        _ => bail!(PROTOCOL_VIOLATION, "bind message has {} formats but there are {count} {what}", codes.len()),
    }
}
