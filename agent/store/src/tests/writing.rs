//! Keys, a writer's view of its own rows, and freeing files.

use super::*;

fn arena_count(disk: &SimulatedDisk) -> usize {
    disk.paths().iter().filter(|path| path.ends_with(".arena")).count()
}

#[test]
fn a_key_is_refused_wherever_its_row_is() {
    let (_, store) = simulated();
    store.commit(1, false, 0..MANY);
    store.commit(2, false, MANY..MANY + 10);
    let refused = |number, ids: &[i64]| {
        let staging = store.stage(number, 1, false, ids.iter().copied()).unwrap();
        store.end(number, false).unwrap();
        staging
    };
    assert_eq!(refused(3, &[-2, 16]), Staging::Refused(1), "in a segment");
    assert_eq!(refused(4, &[MANY + 2]), Staging::Refused(0), "in the tail");
    assert_eq!(refused(5, &[-2, -4, -2, 16]), Staging::Refused(2), "in the same batch");
    store.stage(6, 0, false, 2 * MANY..3 * MANY).unwrap();
    store.seal(SHARDS[0], store.reigns()[&SHARDS[0]], transaction(6), Phase::Committing).unwrap();
    assert_eq!(refused(6, &[2 * MANY + 8]), Staging::Refused(0), "in the writer's own arena");
    assert_eq!(store.ids_at(9), (0..MANY + 10).collect());
}

#[test]
fn an_uncommitted_key_blocks_others_until_its_writer_ends() {
    let (_, store) = simulated();
    store.commit(1, false, 0..4);
    store.stage(2, 0, false, 10..11).unwrap();
    store.stage(2, 0, true, 2..3).unwrap();
    for (delete, id) in [(false, 10), (false, 2), (true, 2)] {
        assert_eq!(store.stage(3, 0, delete, id..id + 1), Ok(Staging::Blocked(transaction(2))));
    }
    store.vote(2, true).unwrap();
    assert_eq!(store.stage(3, 0, false, 2..3), Ok(Staging::Done));
    assert_eq!(store.stage(3, 0, false, 10..11), Ok(Staging::Refused(0)));
}

#[test]
fn a_writer_sees_its_earlier_statements_and_not_its_present_one() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..2);
    for (statement, delete, ids) in [(0, false, 2..4), (1, true, 1..3), (2, false, 1..2)] {
        assert_eq!(store.stage(2, statement, delete, ids), Ok(Staging::Done));
    }
    let seen = |statement| {
        let view = ReadView { transaction: transaction(2), statement, ..view(1) };
        Vec::from_iter(ids(&store.pieces(&view).unwrap()).unwrap())
    };
    assert_eq!([0, 1, 2, 3].map(seen), [vec![0, 1], vec![0, 1, 2, 3], vec![0, 3], vec![0, 1, 3]]);
    assert_eq!(store.ids_at(9), [0, 1].into());
    store.vote(2, true).unwrap();
    assert_eq!(open(disk).unwrap().ids_at(2), [0, 1, 3].into());
}

#[test]
fn files_of_aborted_loads_and_dropped_tables_are_freed() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..MANY);
    store.stage(2, 0, false, MANY..2 * MANY).unwrap();
    store.vote(2, false).unwrap();
    assert_eq!(arena_count(&disk), 4);
    store.end(2, false).unwrap();
    store.maintain(at(2)).unwrap();
    assert_eq!(arena_count(&disk), 2);
    store.drop_table(TABLE);
    store.maintain(at(2)).unwrap();
    assert_eq!(arena_count(&disk), 0);
    assert_eq!(open(disk).unwrap().ids_at(9), [].into());
}

#[test]
fn a_commit_that_is_logged_and_not_yet_published_is_not_logged_again() {
    let (disk, store) = simulated();
    store.stage(1, 0, false, 0..4).unwrap();
    let decision = Decision { participants: Vec::new(), is_for_another_node: true };
    store.decide(transaction(1), &store.reigns(), Vote { at: at(1), home: SHARDS[0] }, &decision).unwrap();
    store.end(1, true).and_then(|()| store.close()).unwrap();
    assert_eq!([store.ids_at(1), open(disk).unwrap().ids_at(1)], [(); 2].map(|()| (0..4).collect()));
}

#[test]
fn a_prepared_transaction_can_end_on_a_disk_that_fills_after_a_checkpoint() {
    let (disk, store) = simulated();
    store.stage(1, 0, false, 0..4).unwrap();
    store.vote(1, false).and_then(|()| store.checkpoint()).unwrap();
    disk.set_full(true);
    store.end(1, true).and_then(|()| store.close()).unwrap();
    assert_eq!(store.ids_at(1), (0..4).collect());
}

#[test]
fn a_full_disk_refuses_writes_and_loses_nothing() {
    let (disk, store) = simulated();
    store.stage(1, 0, false, 0..10).unwrap();
    store.vote(1, false).unwrap();
    disk.set_full(true);
    let mut next = 10;
    for (first_number, rows) in [(2, MANY), (100, 10_000)] {
        let error = (first_number..).find_map(|number| {
            store.stage(number, 0, false, next..next + rows).unwrap();
            let refused = store.vote(number, true).inspect_err(|_| store.end(number, false).unwrap()).err();
            next += if refused.is_none() { rows } else { 0 };
            refused
        });
        assert_eq!(error.unwrap().state, gridiron_shared::SqlState::DISK_FULL);
    }
    store.end(1, true).and_then(|()| store.close()).unwrap();
    assert!(store.checkpoint().is_err() && store.failure().is_none());
    disk.set_full(false);
    store.commit(200, false, next..next + 10);
    assert_eq!(open(disk).unwrap().ids_at(200), (0..next + 10).collect());
}
