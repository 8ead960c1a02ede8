//! Describes and runs statements. Those that read or write tables do so through a [`Scope`].

mod cluster;
mod copy;
mod definition;
mod insert;
mod locate;
mod placement;
mod query;
mod recovery;
mod relations;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use gridiron_binder::sqlparser::ast::Expr;
use gridiron_binder::{Parameters, bind_expression};
use gridiron_exchange::{QueryOptions, Rows, evaluate_constant};
use gridiron_functions::{Environment, Typed};
use gridiron_node::Transaction;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

pub use self::copy::CopyIn;
use crate::settings::Values;
use crate::syntax::{CreateTable, Syntax, TableContents};
use crate::transaction::{Block, now};
use crate::{DATABASE_NAME, Database, Outcome, Prepared, ResultColumn, Session, Severity, Statement};

/// All that one statement sees of its session.
struct Scope {
    database: Arc<Database>,
    transaction: Arc<Transaction>,
    settings: Arc<Values>,
    value_settings: gridiron_values::Settings,
    environment: Environment,
    notices: Vec<(SqlState, String)>,
}

/// The types of a statement's parameters, and its columns if it returns rows.
type Description = (Vec<SqlType>, Option<Vec<ResultColumn>>);

impl Session {
    pub(crate) async fn describe(&mut self, statement: Statement, declared: &[SqlType]) -> Result<Prepared> {
        let (parameter_types, columns) = match &*statement.0 {
            Syntax::Refused(error) => return Err(error.clone()),
            Syntax::Show(name) => (declared.to_vec(), Some(Session::show_columns(Some(name)))),
            Syntax::ShowAll => (declared.to_vec(), Some(Session::show_columns(None))),
            Syntax::AlterCluster(command) => (declared.to_vec(), cluster::columns(command)),
            Syntax::Execute { name, .. } => (declared.to_vec(), self.prepared(name)?.columns.clone()),
            syntax => self.scope().describe(syntax, declared).await?,
        };
        if let Some(index) = parameter_types.iter().position(|sql_type| *sql_type == SqlType::Unknown) {
            bail!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${}", index + 1);
        }
        Ok(Prepared { statement, parameter_types, columns })
    }

    pub(crate) async fn run(&mut self, statement: &Statement, parameters: &[Typed]) -> Result<Outcome> {
        self.transaction();
        match &*statement.0 {
            Syntax::Empty => Ok(Outcome::Empty),
            Syntax::Refused(error) => Err(error.clone()),
            Syntax::Begin { tag, modes } => self.begin(modes).map(|()| Outcome::done(tag)),
            Syntax::EndTransaction { commit, chain } => self.end_transaction(*commit, *chain).await,
            Syntax::Set { tag, scope, assignments } => self.set(*scope, assignments).map(|()| Outcome::done(tag)),
            Syntax::ResetAll => self.settings.reset_all().map(|()| Outcome::done("RESET")),
            Syntax::Show(name) => self.show(Some(name)),
            Syntax::ShowAll => self.show(None),
            Syntax::Prepare { name, parameter_types, statement } => {
                self.prepare_statement(name.clone(), statement.clone(), parameter_types).await?;
                Ok(Outcome::done("PREPARE"))
            }
            Syntax::Execute { name, arguments } => {
                let (prepared, values) = self.resolve_execute(name, arguments, parameters).await?;
                prepared.check_outcome(Box::pin(self.run(&prepared.statement, &values)).await?)
            }
            Syntax::Deallocate(name) => self.deallocate(name.as_deref()),
            Syntax::Close(name) => self.close(name.as_deref()),
            Syntax::AlterCluster(command) => self.alter_cluster(command).await,
            Syntax::DiscardAll => self.discard_all(),
            Syntax::ClearNothing(tag) => Ok(Outcome::done(tag)),
            Syntax::Explain { subject, analyze } => match &*subject.0 {
                Syntax::Execute { name, arguments } => {
                    let (prepared, values) = self.resolve_execute(name, arguments, parameters).await?;
                    self.begin_statement().explain(&prepared.statement.0, &values, *analyze).await
                }
                subject => self.begin_statement().explain(subject, parameters, *analyze).await,
            },
            Syntax::Query(query) => self.begin_statement().select(query, parameters).await.map(Outcome::Rows),
            Syntax::Insert(insert) => self.begin_write("INSERT")?.insert(insert, parameters).await,
            Syntax::CopyFrom(copy) => self.begin_write("COPY FROM")?.copy_from(copy).await,
            Syntax::CopyTo(copy) => self.begin_statement().copy_to(copy).await,
            Syntax::CreateTable(create) => {
                let mut scope = self.begin_write("CREATE TABLE")?;
                let outcome = scope.create_table(create, parameters).await;
                self.pass_on_notices(scope);
                outcome
            }
            Syntax::DropTable { names, if_exists } => {
                let mut scope = self.begin_write("DROP TABLE")?;
                let outcome = scope.drop_tables(names, *if_exists).await;
                self.pass_on_notices(scope);
                outcome
            }
        }
    }

    /// The statement that an EXECUTE names, and the values of its parameters.
    async fn resolve_execute(
        &mut self,
        name: &str,
        arguments: &[Expr],
        parameters: &[Typed],
    ) -> Result<(Arc<Prepared>, Vec<Typed>)> {
        let prepared = self.prepared(name)?;
        if matches!(*prepared.statement.0, Syntax::Execute { .. } | Syntax::EndTransaction { .. }) {
            return Err(Error::unsupported("EXECUTE of a prepared EXECUTE, COMMIT or ROLLBACK"));
        }
        let (expected, given) = (prepared.parameter_types.len(), arguments.len());
        if expected != given {
            let message = format!("wrong number of parameters for prepared statement \"{name}\"");
            let detail = format!("Expected {expected} parameters but got {given}.");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).with_detail(detail));
        }
        let scope = self.scope();
        let values = scope.bind(Parameters::Values(parameters), None, |context| {
            let value = |(argument, sql_type): (_, &SqlType)| {
                let bound = bind_expression(argument, sql_type, "EXECUTE parameter", context)?;
                Ok(Typed::literal(evaluate_constant(&bound.expr)?, sql_type.clone()))
            };
            arguments.iter().zip(&prepared.parameter_types).map(value).collect()
        });
        let values = values.await?;
        Ok((prepared, values))
    }

    fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings.current().read_only {
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }

    fn begin_write(&mut self, command: &str) -> Result<Scope> {
        self.check_writable(command).map(|()| self.begin_statement())
    }

    fn begin_statement(&mut self) -> Scope {
        let transaction = self.transaction();
        transaction.has_queried = true;
        transaction.data.next_statement();
        self.scope()
    }

    fn scope(&mut self) -> Scope {
        let value_settings = self.value_settings();
        let transaction = self.transaction().data.clone();
        let settings = self.settings.current().clone();
        let lookup = settings.clone();
        let environment = Environment {
            zone: settings.zone.clone(),
            extra_float_digits: settings.extra_float_digits,
            transaction_time: value_settings.transaction_time,
            statement_time: if self.block == Block::None { value_settings.transaction_time } else { now() },
            user: self.user.clone(),
            database: DATABASE_NAME.to_owned(),
            backend_pid: self.process_id,
            settings: Arc::new(move |name| lookup.get(name).ok().map(str::to_owned)),
        };
        Scope {
            database: self.database.clone(),
            transaction,
            settings,
            value_settings,
            environment,
            notices: Vec::new(),
        }
    }

    fn pass_on_notices(&mut self, scope: Scope) {
        scope.notices.into_iter().for_each(|(state, message)| self.notify(Severity::Notice, state, message));
    }
}

impl Scope {
    async fn describe(&self, syntax: &Syntax, declared: &[SqlType]) -> Result<Description> {
        match syntax {
            Syntax::Query(query) => self.describe_query(query, declared).await,
            Syntax::Insert(insert) => self.describe_insert(insert, declared).await,
            Syntax::Explain { subject, .. } => {
                let (parameter_types, _) = Box::pin(self.describe(&subject.0, declared)).await?;
                Ok((parameter_types, Some(query::plan_columns())))
            }
            Syntax::CreateTable(CreateTable { contents: TableContents::Query { query, .. }, .. }) => {
                Ok((self.describe_query(query, declared).await?.0, None))
            }
            _ => Ok((declared.to_vec(), None)),
        }
    }

    fn query_options(&self) -> QueryOptions {
        QueryOptions { local: self.settings.local }
    }

    async fn rows_of(&self, plan: LogicalPlan) -> Result<Rows> {
        self.database.engine.run(plan, &self.transaction, self.query_options()).await
    }
}
