//! The key index: an open-addressed table of 32-bit slots, the same in memory and in an arena.
//!
//! A slot holds a row's number plus one, under 11 bits of its key's hash, or zero. The shard is chosen by a hash's
//! top bits, so the index uses the others.

use std::hint::black_box;

use gridiron_shared::Result;

const ROW_BITS: u32 = 21;
const ROW_MASK: u32 = (1 << ROW_BITS) - 1;

/// The most rows under one index.
pub const MAX_ROWS: usize = ROW_MASK as usize;

/// Slots are touched this many at a time before they are used, so that their cache misses overlap.
const LOOKAHEAD: usize = 64;

/// A third of the slots stay empty, which keeps searches short and ends every one.
pub fn slots_for(rows: usize) -> usize {
    rows + rows / 2 + 1
}

fn home(hash: u64, slots: usize) -> usize {
    ((u64::from(hash as u32) * slots as u64) >> 32) as usize
}

fn tag(hash: u64) -> u32 {
    ((hash >> 32) as u32) << ROW_BITS
}

fn next(slot: usize, slots: usize) -> usize {
    if slot + 1 == slots { 0 } else { slot + 1 }
}

pub fn build(hashes: &[u64], slots: usize) -> Vec<u32> {
    let mut slots = vec![0; slots];
    insert_all(&mut slots, hashes, 0, |_, _| false).expect("nothing counts as a repeat");
    slots
}

/// Adds rows numbered from `first`, stopping at one that `repeats` an earlier row.
pub fn insert_all(
    slots: &mut [u32],
    hashes: &[u64],
    first: u32,
    repeats: impl Fn(u32, u32) -> bool,
) -> Result<(), u32> {
    let mut row = first;
    for group in hashes.chunks(LOOKAHEAD) {
        black_box(group.iter().fold(0, |any, &hash| any | slots[home(hash, slots.len())]));
        for &hash in group {
            let mut slot = home(hash, slots.len());
            while slots[slot] != 0 {
                if slots[slot] & !ROW_MASK == tag(hash) && repeats(row, (slots[slot] & ROW_MASK) - 1) {
                    return Err(row);
                }
                slot = next(slot, slots.len());
            }
            row += 1;
            slots[slot] = tag(hash) | row;
        }
    }
    Ok(())
}

/// Each pair of a place in `hashes` and a row that may have that key.
pub fn candidates(slots: usize, read: impl Fn(usize) -> Result<u32>, hashes: &[u64]) -> Result<Vec<(u32, u32)>> {
    let mut pairs = Vec::new();
    let mut place = 0;
    for group in hashes.chunks(LOOKAHEAD) {
        black_box(group.iter().try_fold(0, |any, &hash| read(home(hash, slots)).map(|entry| any | entry))?);
        for &hash in group {
            let mut slot = home(hash, slots);
            while let entry @ 1.. = read(slot)? {
                if entry & !ROW_MASK == tag(hash) {
                    pairs.push((place, (entry & ROW_MASK) - 1));
                }
                slot = next(slot, slots);
            }
            place += 1;
        }
    }
    Ok(pairs)
}
