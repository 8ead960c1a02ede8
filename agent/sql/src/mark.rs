//! A point that a session can go back to, so that its transaction can be run again from the start.

use crate::Session;
use crate::settings::SessionSettings;
use crate::transaction::{Block, OpenTransaction};

pub(crate) struct Mark {
    settings: SessionSettings,
    block: Block,
    /// When the transaction began, if it had.
    started: Option<i64>,
}

impl Session {
    /// Whether its transaction has yet to read or write, and no portal is waiting to.
    pub fn is_fresh(&self) -> bool {
        self.transaction.as_ref().is_none_or(|transaction| !transaction.has_queried)
            && self.portals.values().all(|portal| portal.is_finished())
    }

    /// The session must be fresh. It forgets the mark by itself once it has done what cannot be undone.
    pub fn mark(&mut self) {
        let started = self.transaction.as_ref().map(|transaction| transaction.started);
        self.mark = Some(Mark { settings: self.settings.clone(), block: self.block, started });
        self.prepared.mark();
    }

    pub fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    pub fn forget_mark(&mut self) {
        self.mark = None;
        self.prepared.forget_mark();
    }

    /// Rolls back to the mark, which stays, and says whether it did. A client that `has_heard` replies since then
    /// counts on its transaction block and its prepared statements, so neither is taken from it.
    pub fn rewind(&mut self, has_heard: bool) -> bool {
        let Some(mark) = &self.mark else { return false };
        if has_heard && ([mark.block, self.block].contains(&Block::Explicit) || self.prepared.has_changed()) {
            return false;
        }
        self.portals.clear();
        self.notices.clear();
        self.prepared.rewind();
        (self.settings, self.block) = (mark.settings.clone(), mark.block);
        self.transaction = mark.started.map(|started| OpenTransaction::begin(&self.database, started));
        true
    }
}
