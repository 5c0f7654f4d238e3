//! What the interface in `engine` promises, tested on every engine.

#[path = "../../tests/support/database.rs"]
#[allow(dead_code, reason = "the service's tests use the rest")]
mod database;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::engine::Purpose::{Create, Replace, Restore};
use super::engine::{Bytes, Changes, Engine};
use super::{Error, Location};
use crate::model::{DayFile, RawId};

macro_rules! on_every_engine {
    ($($test:ident),* $(,)?) => {
        mod sled {
            $(#[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&super::Location::Sled(folder.path().to_owned()));
            })*
        }
        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                let server = super::database::Database::new();
                super::$test(&super::location_of(&server));
            })*
        }
    };
}

on_every_engine![
    a_store_is_built_whole_or_not_at_all,
    records_read_as_from_an_ordered_map,
    a_turn_that_is_dropped_writes_nothing_and_frees_the_next,
    writers_lose_no_update_and_readers_skip_nothing,
    messages_stay_until_they_are_erased_or_dropped,
    a_copy_shows_one_moment_while_writers_go_on,
    a_job_lock_holds_until_it_is_dropped,
];

fn location_of(server: &database::Database) -> Location {
    Location::Postgres(super::Database::parse(&server.url(), "".as_ref()).unwrap().into())
}

fn empty(location: &Location) -> Box<dyn Engine> {
    assert!(location.build(&mut std::iter::empty(), Create).unwrap());
    location.engine().unwrap()
}

fn setting<K: Into<Bytes>, V: Into<Bytes>>(records: impl IntoIterator<Item = (K, V)>) -> Changes {
    let records = records.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect();
    Changes { records, ..Changes::default() }
}

fn commit(engine: &dyn Engine, changes: Changes) {
    engine.take_turn(&[]).unwrap().0.commit(changes).unwrap();
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn everything(engine: &dyn Engine) -> Vec<(Bytes, Bytes)> {
    engine.range(&[], &[u8::MAX], usize::MAX).unwrap()
}

fn a_store_is_built_whole_or_not_at_all(location: &Location) {
    let build = |key: &str, purpose| location.build(&mut std::iter::once(Ok(setting([(key, "")]))), purpose);
    let fail = |purpose| location.build(&mut [Ok(setting([("part", "")])), Err(Error::DiskFull)].into_iter(), purpose);
    let holds = |key: &str| assert_eq!(everything(&*location.engine().unwrap()), [(key.into(), Vec::new())]);

    assert!(matches!(fail(Create), Err(Error::DiskFull)));
    assert!(matches!(super::Store::open(location), Err(Error::Missing(_))));
    assert!(matches!(fail(Restore), Err(Error::DiskFull)));
    assert!(!location.has_store().unwrap());
    assert!(matches!(super::Store::open(location), Err(Error::UnfinishedRestore { .. })));
    assert!(matches!(build("empty", Create), Err(Error::UnfinishedRestore { .. })));
    assert!(build("first", Restore).unwrap() && location.has_store().unwrap());
    assert!(!build("second", Create).unwrap() && !build("second", Restore).unwrap());
    assert!(matches!(fail(Replace), Err(Error::DiskFull)));
    holds("first");
    assert!(build("third", Replace).unwrap());
    holds("third");
}

fn records_read_as_from_an_ordered_map(location: &Location) {
    let (engine, mut model, mut random) = (empty(location), BTreeMap::new(), fastrand::Rng::with_seed(8));
    let bytes = |random: &mut fastrand::Rng, least| -> Bytes {
        (0..random.usize(least..4)).map(|_| random.choice([0, b'A', b'\\', b'a', 0x80, 0xfe]).unwrap()).collect()
    };
    for _ in 0..40 {
        let mut changes = Changes::default();
        for _ in 0..random.usize(..20) {
            changes.records.insert(bytes(&mut random, 1), Some(bytes(&mut random, 0)).filter(|_| random.u8(..4) > 0));
        }
        model.extend(changes.records.clone());
        commit(&*engine, changes);

        let keys: Vec<Bytes> = (0..random.usize(..30)).map(|_| bytes(&mut random, 1)).collect();
        let values: Vec<_> = keys.iter().map(|key| model.get(key).cloned().flatten()).collect();
        let (from, limit) = (bytes(&mut random, 0), random.usize(..40));
        let before = bytes(&mut random, 1).max([from.as_slice(), &[0]].concat());
        let within = model.range(from.clone()..before.clone());
        let range: Vec<_> = within.filter_map(|(key, value)| Some((key.clone(), value.clone()?))).take(limit).collect();

        let (turn, first_read) = engine.take_turn(&keys).unwrap();
        for read in [first_read, turn.fetch(&keys).unwrap(), engine.fetch(&keys).unwrap()] {
            assert_eq!(read, values);
        }
        assert_eq!(turn.range(&from, &before, limit).unwrap(), range);
        assert_eq!(engine.range(&from, &before, limit).unwrap(), range);
    }
    let before_closing = everything(&*engine);
    drop(engine);
    assert_eq!(everything(&*location.engine().unwrap()), before_closing);
}

fn a_turn_that_is_dropped_writes_nothing_and_frees_the_next(location: &Location) {
    let engine = empty(location);
    drop(engine.take_turn(&[]).unwrap());
    assert_eq!(everything(&*engine), []);
    let other_process = engine.is_remote().then(|| location.engine().unwrap());
    commit(other_process.as_deref().unwrap_or(&*engine), setting([("key", "value")]));
    assert_eq!(everything(&*engine), [("key".into(), "value".into())]);
}

fn writers_lose_no_update_and_readers_skip_nothing(location: &Location) {
    let engine = empty(location);
    commit(&*engine, setting([("count", [0])]));
    let append = || {
        let other_process = engine.is_remote().then(|| location.engine().unwrap());
        for _ in 0..50 {
            let (turn, count) = other_process.as_ref().unwrap_or(&engine).take_turn(&["count".into()]).unwrap();
            let next = count[0].as_ref().unwrap()[0] + 1;
            turn.commit(setting([(b"count".to_vec(), [next]), (vec![b'l', next], [next])])).unwrap();
        }
    };
    std::thread::scope(|scope| {
        let writers = [(); 4].map(|()| scope.spawn(append));
        let (mut read, mut is_over) = (0, false);
        while !is_over {
            is_over = writers.iter().all(|writer| writer.is_finished());
            for (_, number) in engine.range(&[b'l', read + 1], b"m", 1000).unwrap() {
                read += 1;
                assert_eq!(number, [read]);
            }
        }
        assert_eq!(read, 200);
    });
}

fn messages_stay_until_they_are_erased_or_dropped(location: &Location) {
    let engine = empty(location);
    let day_files = [(20_000, false), (20_000, true), (20_001, false)];
    let day_files = day_files.map(|(day, from_strangers)| DayFile::of_reports(day, from_strangers));
    let mut messages = Vec::new();
    for (day_file, lengths) in day_files.into_iter().zip([[1, 9000, 70], [17 << 20, 5, 1 << 20], [1, 9000, 70]]) {
        let mut offset = 0;
        for length in lengths {
            messages.push((RawId { day_file, offset, length }, vec![messages.len() as u8 + 1; length as usize]));
            offset += u64::from(length);
        }
    }
    let raw_ids: Vec<RawId> = messages.iter().map(|(raw_id, _)| *raw_id).collect();
    let are_kept = |kept: &[usize]| {
        for (n, read) in engine.messages(&raw_ids).unwrap().iter().enumerate() {
            assert!(read.as_ref() == kept.contains(&n).then_some(&messages[n].1), "message {n}");
        }
    };
    are_kept(&[]);
    commit(&*engine, Changes { messages: messages.clone(), ..Changes::default() });
    are_kept(&[0, 1, 2, 3, 4, 5, 6, 7, 8]);
    commit(&*engine, Changes { erased_messages: vec![raw_ids[1], raw_ids[8]], ..Changes::default() });
    are_kept(&[0, 2, 3, 4, 5, 6, 7]);
    commit(&*engine, Changes { dropped_day_files: vec![day_files[1]], ..Changes::default() });
    are_kept(&[0, 2, 6, 7]);
    while engine.delete_some(day_files[0]).unwrap() {}
    commit(&*engine, Changes { dropped_day_files: vec![day_files[0]], ..Changes::default() });
    are_kept(&[6, 7]);
}

fn a_copy_shows_one_moment_while_writers_go_on(location: &Location) {
    let engine = empty(location);
    let generation = |number: u8| setting((0..2500_u32).map(|key| (key.to_be_bytes(), [number])));
    commit(&*engine, generation(0));
    let (mut copy, mut batches) = (BTreeMap::new(), 0);
    let mut visit = |batch: Changes| {
        copy.extend(batch.records);
        batches += 1;
        if batches <= 2 {
            commit(&*engine, generation(batches));
        }
        Ok(())
    };
    engine.copy(&mut visit).unwrap();
    assert!(batches > 2 && (0..=2).any(|number| copy == generation(number).records));
}

fn a_job_lock_holds_until_it_is_dropped(location: &Location) {
    let engine = empty(location);
    let job_lock = engine.lock_job("job").unwrap().unwrap();
    let other_process = engine.is_remote().then(|| location.engine().unwrap());
    if let Some(other) = &other_process {
        assert!(other.lock_job("job").unwrap().is_none() && other.lock_job("other job").unwrap().is_some());
    }
    assert!(job_lock());
    drop(job_lock);
    eventually(|| other_process.as_ref().unwrap_or(&engine).lock_job("job").unwrap().is_some());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_job_lock_keeps_its_connection_from_falling_silent() {
    let server = database::Database::new();
    let _job_lock = empty(&location_of(&server)).lock_job("job").unwrap().unwrap();
    let last_word = || server.sql("SELECT max(state_change) FROM pg_stat_activity WHERE usename = 'bouncebox'");
    for _ in 0..2 {
        let before = last_word();
        eventually(|| last_word() > before);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stalled_writer_loses_its_turn_and_cannot_commit_late() {
    let server = database::Database::new();
    let (stalled, other) = (empty(&location_of(&server)), location_of(&server).engine().unwrap());
    let (turn, _) = stalled.take_turn(&[]).unwrap();
    commit(&*other, setting([("key", "other")]));
    assert!(turn.commit(setting([("key", "late")])).is_err());
    assert_eq!(everything(&*stalled), [("key".into(), "other".into())]);
    commit(&*stalled, setting([("key", "in turn")]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_ends_job_locks_and_costs_no_later_call() {
    let mut server = database::Database::new();
    let engine = empty(&location_of(&server));
    let job_lock = engine.lock_job("job").unwrap().unwrap();
    for (number, end) in [database::Database::stop, database::Database::crash].into_iter().enumerate() {
        commit(&*engine, setting([([number as u8], "")]));
        end(&mut server);
        server.start();
        assert_eq!(everything(&*engine).len(), number + 1);
        assert!(!job_lock());
    }
}
