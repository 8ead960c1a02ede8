//! Each kind of wrong read is refused by its own rule.

use super::*;
use crate::rows::Layout;

const READER: AttemptId = usize::MAX;

/// A keyless table in one shard, to which one attempt has written keys 1 and 2.
struct Case {
    history: History,
    table: Arc<Table>,
    writer: AttemptId,
}

impl Case {
    fn new() -> Case {
        let (mut history, table) = (History::new(1), Arc::new(rows::define("t", Layout::Keyless)));
        let writer = history.begin();
        history.creates(writer, &table);
        history.writes(writer, &table, &[1, 2]);
        Case { history, table, writer }
    }

    fn read_since(&mut self, begun: Moment, keys: &[i64]) -> Option<Rule> {
        let rows = keys.iter().map(|&key| Row { writer: self.writer, key }).collect();
        let partitions = [(ShardId(0), Scanned { rows, garbled: None })].into();
        let checked = self.history.check_read(READER, begun, &[Reading { table: self.table.clone(), partitions }]);
        checked.err().map(|violation| violation.rule)
    }

    fn read(&mut self, keys: &[i64]) -> Option<Rule> {
        let begun = self.history.moment();
        self.read_since(begun, keys)
    }
}

#[test]
fn an_attempt_that_has_not_asked_to_commit_is_invisible() {
    let mut case = Case::new();
    assert_eq!([case.read(&[]), case.read(&[1, 2])], [None, Some(Rule::RefusedWriteSeen)]);
}

#[test]
fn an_unknown_outcome_may_go_either_way_until_it_is_seen() {
    let mut case = Case::new();
    case.history.asks_to_commit(case.writer);
    assert_eq!([case.read(&[]), case.read(&[1, 2]), case.read(&[])], [None, None, Some(Rule::WriteMissing)]);
    assert_eq!(case.history.refused(case.writer).unwrap_err().rule, Rule::RefusedWriteSeen);
}

#[test]
fn an_acknowledged_attempt_is_whole_and_there_once_in_every_later_read() {
    let mut case = Case::new();
    let before = case.history.moment();
    case.history.acknowledged(case.writer);
    assert_eq!(case.read_since(before, &[]), None);
    assert_eq!(case.read(&[1, 2]), None);
    assert_eq!(case.read(&[]), Some(Rule::WriteMissing));
    assert_eq!(case.read(&[2]), Some(Rule::PartialWrite));
    assert_eq!(case.read(&[1, 2, 2]), Some(Rule::AppliedTwice));
    assert_eq!(case.read(&[1, 3]), Some(Rule::Garbled));
}
