//! A `copy` between two ranks' blocked, cyclic and block-cyclic layouts.

use dash::Distribution::{self, BlockCyclic, Blocked, Cyclic, Whole};
use dash::bytemuck::{cast_slice, cast_slice_mut};
use dash::{Context, NArray, Pattern, Result};
use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

const SIDE: usize = 2048;
const LEN: usize = SIDE * SIDE;

/// The layouts, by the length of their blocks in row-major order.
pub const BLOCKS: [(&str, usize); 3] = [("blocked", LEN / 2), ("cyclic", 1), ("blocks_of_64", 64)];

fn distribution(block: usize) -> Distribution {
    match block {
        1 => Cyclic,
        64 => BlockCyclic(64),
        _ => Blocked,
    }
}

pub fn copy_vector(ctx: &Context, timer: Timer<'_>, blocks: [usize; 2]) -> Result<()> {
    copy(ctx, timer, [LEN], blocks.map(|block| [distribution(block)]))
}

/// Blocked rows, or cyclic or block-cyclic columns.
pub fn copy_matrix(ctx: &Context, timer: Timer<'_>, blocks: [usize; 2]) -> Result<()> {
    let along_axes = |block| match distribution(block) {
        Blocked => [Blocked, Whole],
        columns => [Whole, columns],
    };
    copy(ctx, timer, [SIDE; 2], blocks.map(along_axes))
}

fn copy<const N: usize>(
    ctx: &Context,
    timer: Timer<'_>,
    shape: [usize; N],
    [from, to]: [[Distribution; N]; 2],
) -> Result<()> {
    let pattern = |distribution| Pattern::new(shape, distribution, ctx.team().size());
    let position =
        |index: [usize; N]| index.iter().fold(0, |position, i| position * SIDE + i) as f64;
    let mut a = NArray::<f64, N>::with_pattern(ctx.team(), "a", pattern(from)?)?;
    let mut b = NArray::<f64, N>::with_pattern(ctx.team(), "b", pattern(to)?)?;
    dash::generate(ctx, &mut a, position)?;
    timer(&mut |count| repeat(count, || dash::copy(ctx, &a, &mut b)))?;
    assert!(
        b.local_indices()
            .map(position)
            .eq(b.local().iter().copied())
    );
    Ok(())
}

/// On two ranks, a rank's elements go to either in turn, in runs of one length. They arrive from
/// either in runs of another.
pub fn copy_by_hand(job: &Job, timer: Timer<'_>, [from, to]: [usize; 2]) -> Result<()> {
    let part = |block: usize| {
        Pages::new(LEN / 2, |n| {
            ((n / block * 2 + job.rank()) * block + n % block) as f64
        })
    };
    let source = part(from);
    let mut target = Pages::new(LEN / 2, |_| 0.0);
    let mut buffers = [(); 2].map(|()| Pages::new(LEN / 4, |_| 0.0));
    let runs = if from > to {
        [to, from / 2]
    } else {
        [to / 2, from]
    };
    let move_once = match from.min(to) {
        1 => exchange::<1>,
        _ => exchange::<64>,
    };
    timer(&mut |count| {
        repeat(count, || {
            move_once(job, runs, &source, &mut target, &mut buffers);
            Ok(())
        })
    })?;
    assert!(*target == *part(to));
    Ok(())
}

/// The shorter of the two runs has `SHORT` elements. What lies in one piece is not packed.
fn exchange<const SHORT: usize>(
    job: &Job,
    runs: [usize; 2],
    source: &[f64],
    target: &mut [f64],
    [packed, arrived]: &mut [Pages<f64>; 2],
) {
    let me = job.rank();
    let other = job.world.process_at_rank(1 - me as i32);
    let source = source.as_chunks::<SHORT>().0;
    let target = target.as_chunks_mut::<SHORT>().0;
    let packed = packed.as_chunks_mut::<SHORT>().0;
    let arrived = arrived.as_chunks_mut::<SHORT>().0;
    let [leaving, arriving] = runs.map(|run| run / SHORT);
    let half = source.len() / 2;
    let swap = |sent: &[[f64; SHORT]], room: &mut [[f64; SHORT]]| {
        let sent: &[f64] = cast_slice(sent.as_flattened());
        send_receive_into(
            sent,
            &other,
            cast_slice_mut::<_, f64>(room.as_flattened_mut()),
            &other,
        );
    };

    if leaving == 1 {
        // One pass deals the source out to the buffer and to the target.
        let pieces = source.chunks(2 * arriving).zip(packed.chunks_mut(arriving));
        for ((source, packed), target) in pieces.zip(target.chunks_mut(2 * arriving)) {
            let kept = &mut target[me * arriving..][..arriving];
            let [evens, odds] = if me == 0 {
                [kept, packed]
            } else {
                [packed, kept]
            };
            for ((pair, even), odd) in source.as_chunks::<2>().0.iter().zip(evens).zip(odds) {
                [*even, *odd] = *pair;
            }
        }
        if arriving == half {
            return swap(packed, &mut target[(1 - me) * half..][..half]);
        }
        swap(packed, arrived);
        for (arrived, target) in arrived
            .chunks(arriving)
            .zip(target.chunks_mut(2 * arriving))
        {
            target[(1 - me) * arriving..][..arriving].copy_from_slice(arrived);
        }
        return;
    }

    if leaving == half {
        swap(&source[(1 - me) * half..][..half], arrived);
    } else {
        for (source, packed) in source.chunks(2 * leaving).zip(packed.chunks_mut(leaving)) {
            packed.copy_from_slice(&source[(1 - me) * leaving..][..leaving]);
        }
        swap(packed, arrived);
    }
    // One pass merges the source and the buffer into the target.
    let pieces = source.chunks(2 * leaving).zip(arrived.chunks(leaving));
    for ((source, arrived), target) in pieces.zip(target.chunks_mut(2 * leaving)) {
        let kept = &source[me * leaving..][..leaving];
        let [evens, odds] = if me == 0 {
            [kept, arrived]
        } else {
            [arrived, kept]
        };
        for ((pair, even), odd) in target
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(evens)
            .zip(odds)
        {
            *pair = [*even, *odd];
        }
    }
}
