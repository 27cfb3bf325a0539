//! RandomAccess of the HPC Challenge: XOR updates all over a table, checked against a serial
//! replay.
//!
//! `random_access [LOG2_SIZE]`

mod common;

use std::time::Instant;

use common::{Args, verify};
use dash::{Array, Op, Result};

/// The most updates that the benchmark's rules let a unit hold back.
const LOOK_AHEAD: usize = 1024;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let log_size =
            Args::new("random_access [LOG2_SIZE]")?
                .next_or(22, "0 to 48", |&bits: &u32| bits <= 48)?;
        let size = 1usize << log_size;
        let team = ctx.team();
        let slot = |value: u64| value as usize & (size - 1);
        let mut table = Array::<u64>::new(team, "table", size)?;
        dash::generate(ctx, &mut table, |i| i as u64)?;

        let updates = 4 * size;
        let share = updates.div_ceil(team.size());
        let mine = team.unit() * share..updates.min((team.unit() + 1) * share);
        ctx.barrier()?;
        let start = Instant::now();
        table.share(ctx, |table| {
            let mut stream = stream_after(mine.start)
                .take(mine.len())
                .map(|value| (slot(value), value));
            let mut batch = Vec::with_capacity(LOOK_AHEAD);
            (0..mine.len().div_ceil(LOOK_AHEAD)).try_for_each(|_| {
                batch.clear();
                batch.extend(stream.by_ref().take(LOOK_AHEAD));
                table.update(Op::Xor, &batch)
            })
        })?;
        let seconds = start.elapsed().as_secs_f64();

        let weighted = table
            .local_indices()
            .zip(table.local())
            .map(|(i, word)| word.wrapping_mul(2 * i as u64 + 1));
        let checksum = ctx.all_reduce(weighted.fold(0, u64::wrapping_add), u64::wrapping_add)?;

        // Each unit replays the whole stream on its own part, which undoes every update.
        for value in stream_after(0).take(updates) {
            if let Some(offset) = table.local_offset(slot(value)) {
                table.local_mut()[offset] ^= value;
            }
        }
        let errors = table
            .local_indices()
            .zip(table.local())
            .filter(|&(i, &word)| word != i as u64)
            .count();
        let errors = ctx.all_reduce(errors, |a, b| a + b)?;

        if team.unit() == 0 {
            println!(
                "errors {errors}\nchecksum {checksum}\ngups {:.4}",
                updates as f64 / seconds / 1e9
            );
        }
        verify(errors == 0, "the table equals the serial replay")
    })
}

/// a(k + 1), a(k + 2) and so on, where a(k) is x^k modulo x^64 + x^2 + x + 1 over GF(2).
fn stream_after(k: usize) -> impl Iterator<Item = u64> {
    let times_x = |a: u64| a << 1 ^ if a >> 63 == 1 { 7 } else { 0 };
    let square = |a: u64| {
        (0..64).rev().fold(0, |product, bit| {
            times_x(product) ^ if a >> bit & 1 == 1 { a } else { 0 }
        })
    };
    let mut a = (0..usize::BITS).rev().fold(1, |a, bit| {
        if k >> bit & 1 == 1 {
            times_x(square(a))
        } else {
            square(a)
        }
    });
    std::iter::repeat_with(move || {
        a = times_x(a);
        a
    })
}
