//! A session's prepared statements by name, and how to undo the changes to them since a mark.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Prepared;

#[derive(Default)]
pub(crate) struct PreparedStatements {
    by_name: HashMap<String, Arc<Prepared>>,
    is_marked: bool,
    /// What each name that has changed stood for before, oldest first.
    replaced: Vec<(String, Option<Arc<Prepared>>)>,
}

impl PreparedStatements {
    pub fn get(&self, name: &str) -> Option<&Arc<Prepared>> {
        self.by_name.get(name)
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn insert(&mut self, name: String, prepared: Prepared) {
        let before = self.by_name.insert(name.clone(), Arc::new(prepared));
        self.replaced.extend(self.is_marked.then_some((name, before)));
    }

    pub fn remove(&mut self, name: &str) {
        let removed = self.by_name.remove_entry(name).filter(|_| self.is_marked);
        self.replaced.extend(removed.map(|(name, before)| (name, Some(before))));
    }

    pub fn remove_named(&mut self) {
        let removed = self.by_name.extract_if(|name, _| !name.is_empty()).filter(|_| self.is_marked);
        self.replaced.extend(removed.map(|(name, before)| (name, Some(before))));
    }

    pub fn mark(&mut self) {
        (self.is_marked, self.replaced) = (true, Vec::new());
    }

    pub fn forget_mark(&mut self) {
        (self.is_marked, self.replaced) = (false, Vec::new());
    }

    pub fn has_changed(&self) -> bool {
        !self.replaced.is_empty()
    }

    pub fn rewind(&mut self) {
        for (name, before) in self.replaced.drain(..).rev() {
            match before {
                Some(before) => self.by_name.insert(name, before),
                None => self.by_name.remove(&name),
            };
        }
    }
}
