//! A session's settings. Like its writes, its changes to them last only if their transaction commits.

mod definitions;
mod values;

use std::sync::Arc;

use gridiron_shared::Result;

pub(crate) use self::definitions::canonical_name;
use self::definitions::{DEFINITIONS, TRANSACTION_MODES};
pub(crate) use self::values::Values;
use crate::syntax::SettingScope;

#[derive(Clone)]
pub(crate) struct SessionSettings {
    /// What RESET gives.
    initial: Arc<Values>,
    /// What a rollback gives.
    committed: Arc<Values>,
    /// What a commit gives.
    pending: Arc<Values>,
    /// `pending`, and whatever has been set for this transaction alone.
    current: Arc<Values>,
    /// What the client was last told.
    reported: Option<Arc<Values>>,
}

impl SessionSettings {
    pub fn new(user: &str, time_zone: &str, requested: &[(String, String)]) -> Result<Self> {
        let mut values = Values::new(user);
        values.set("timezone", time_zone)?;
        for (name, value) in requested {
            values.set(name, value)?;
        }
        let initial = Arc::new(values);
        let (committed, pending, current) = (initial.clone(), initial.clone(), initial.clone());
        Ok(SessionSettings { initial, committed, pending, current, reported: None })
    }

    pub fn current(&self) -> &Arc<Values> {
        &self.current
    }

    /// No value means the one that the session began with.
    pub fn set(&mut self, scope: SettingScope, name: &str, value: Option<&str>) -> Result<()> {
        let value = value.or(self.initial.get(name).ok()).unwrap_or_default();
        Arc::make_mut(&mut self.current).set(name, value)?;
        if scope == SettingScope::Session && !TRANSACTION_MODES.contains(&canonical_name(name)) {
            Arc::make_mut(&mut self.pending).set(name, value)?;
        }
        Ok(())
    }

    pub fn reset_all(&mut self) -> Result<()> {
        let modes = self.current.transaction_modes();
        (self.pending, self.current) = (self.initial.clone(), self.initial.clone());
        modes.iter().try_for_each(|(name, value)| self.set(SettingScope::Transaction, name, value.as_deref()))
    }

    pub fn begin(&mut self) {
        if self.current.has_default_modes {
            Arc::make_mut(&mut self.current).apply_default_modes();
        }
    }

    pub fn commit(&mut self) {
        (self.committed, self.current) = (self.pending.clone(), self.pending.clone());
    }

    pub fn roll_back(&mut self) {
        (self.pending, self.current) = (self.committed.clone(), self.committed.clone());
    }

    pub fn take_changes(&mut self) -> Vec<(String, String)> {
        let before = self.reported.replace(self.current.clone());
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, &self.current)) {
            return Vec::new();
        }
        (DEFINITIONS.iter().filter(|definition| definition.reported))
            .map(|definition| (definition, self.current.shown(definition)))
            .filter(|(definition, value)| before.as_ref().is_none_or(|before| before.shown(definition) != *value))
            .map(|(definition, value)| (definition.name.to_owned(), value.to_owned()))
            .collect()
    }
}

#[cfg(test)]
mod tests;
