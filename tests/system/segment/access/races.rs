//! Contention, ordering, progress and size: the inputs on which other one-sided libraries have
//! failed.

use std::time::{Duration, Instant};

use dash::{Array, Context, Op, Result, ShareHandle, Shared, SharedArray};

use crate::harness::Case;
use crate::support::on_threads;

pub const CASES: &[Case] = &[
    case!(eight_threads_on_one_word, units = [4]),
    case!(near_and_far_units_on_one_word, units = [3]),
    case!(bulk_and_single_atomics_mix, units = [4]),
    case!(exchanges_are_64_bits_wide, units = [2]),
    case!(a_flag_follows_its_flushed_data, units = [2]),
    case!(a_shared_value_is_never_torn, units = [3]),
    case!(wide_elements_are_never_torn, units = [3]),
    case!(
        long_elements_are_never_torn,
        units = [3],
        env = [("DASH_BLOCK_BYTES", "1000")]
    ),
    case!(polling_an_own_word_ends, units = [4]),
    case!(
        a_busy_owner_stalls_nobody,
        units = [2],
        on = [InProcessNodes, TwoHosts],
        scheduled = []
    ),
    case!(many_gets_are_awaited_in_reverse, units = [3]),
    // Within a node the copy makes no MPI call, so one MPI is enough.
    case!(
        one_call_moves_over_two_gib,
        units = [2],
        on = [OneHost],
        when = is_open_mpi_4
    ),
    case!(one_call_moves_over_two_gib, units = [2], on = [TwoHosts]),
];

fn every_old_value_comes_once(ctx: &Context, threads: usize, each: usize) -> Result<()> {
    let mut word = Array::<usize>::new(ctx.team(), "word", 1)?;
    let take = |h: &ShareHandle<usize>| {
        (0..each)
            .map(|_| h.fetch_add(0, 1))
            .collect::<Result<Vec<_>>>()
    };
    let mine = word
        .share(ctx, |h| on_threads(threads, |_| take(h)))?
        .concat();
    let (mut all, total) = (
        ctx.all_gather_varying(&mine)?.concat(),
        ctx.team().size() * threads * each,
    );
    all.sort();
    assert!(all.into_iter().eq(0..total));
    assert_eq!(word.to_vec(ctx)?, [total]);
    Ok(())
}

fn eight_threads_on_one_word(ctx: &Context) -> Result<()> {
    every_old_value_comes_once(ctx, 8, 1000)
}

fn near_and_far_units_on_one_word(ctx: &Context) -> Result<()> {
    every_old_value_comes_once(ctx, 1, 10_000)
}

fn bulk_and_single_atomics_mix(ctx: &Context) -> Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut counts = Array::<i32>::new(ctx.team(), "counts", 1024 * units)?;
    let [left, right] = [units - 1, 1].map(|step| (unit + step) % units * 1024);
    counts.share(ctx, |h| {
        (0..1000).try_for_each(|_| {
            h.accumulate(left..left + 1024, Op::Add, &[1; 1024])?;
            h.fetch_add(right, 1).map(drop)
        })
    })?;
    assert_eq!(
        (counts.local()[0], &counts.local()[1..]),
        (2000, &[1000; 1023][..])
    );
    Ok(())
}

fn exchanges_are_64_bits_wide(ctx: &Context) -> Result<()> {
    let (words, theirs) = (
        SharedArray::<u64>::new(ctx.team(), "words", 2)?,
        1 - ctx.team().unit(),
    );
    assert_eq!(words.compare_exchange(theirs, 0, 1 << 40)?, Ok(0));
    assert_eq!(words.compare_exchange(theirs, 0, 7)?, Err(1 << 40));
    assert_eq!(words.load(theirs)?, 1 << 40);
    Ok(())
}

/// Four threads of unit 0 each send to one of unit 1, while a fifth keeps other puts in flight.
fn a_flag_follows_its_flushed_data(ctx: &Context) -> Result<()> {
    const WORDS: usize = 8192;
    const ROUNDS: u64 = 20;
    let team = ctx.team();
    // The second half of each array is on unit 1.
    let data = SharedArray::<u64>::new(team, "data", 10 * WORDS)?;
    let flags = SharedArray::<u64>::new(team, "flags", 8)?;
    let thread = |t: usize| {
        let (area, flag, reply) = ((5 + t) * WORDS..(6 + t) * WORDS, 4 + t, t);
        for round in 1..=ROUNDS {
            match (team.unit(), t) {
                (0, 4) => {
                    area.clone()
                        .take(50)
                        .for_each(|i| drop(data.put_async(i, round)));
                    flags.wait_until(0, |replied| replied >= round)?;
                }
                (0, _) => {
                    drop(data.put_range_async(area.clone(), &[round; WORDS]));
                    data.flush()?;
                    flags.store(flag, round)?;
                    flags.wait_until(reply, |replied| replied == round)?;
                }
                (_, 4) => {}
                _ => {
                    flags.wait_until(flag, |sent| sent == round)?;
                    assert!(
                        data.get_range(area.clone())?
                            .iter()
                            .all(|&word| word == round)
                    );
                    flags.store(reply, round)?;
                }
            }
        }
        Ok(())
    };
    on_threads(5, thread).and_then(|_| data.flush())
}

#[track_caller]
fn assert_whole<T: PartialEq, const N: usize>(elements: &[[T; N]]) {
    let torn = elements
        .iter()
        .filter(|element| element.iter().any(|word| *word != element[0]));
    assert_eq!(torn.count(), 0, "elements are torn");
}

fn a_shared_value_is_never_torn(ctx: &Context) -> Result<()> {
    let value = Shared::<[u64; 32]>::new(ctx.team(), "value")?;
    for round in 0..1000 {
        value.put([3 * round + ctx.team().unit() as u64; 32])?;
        assert_whole(&[value.get()?]);
    }
    Ok(())
}

/// Every unit writes and reads all elements at once, in each way that there is.
fn race_on<const N: usize>(h: &ShareHandle<[u8; N]>, unit: usize, rounds: usize) -> Result<()> {
    let all = Vec::from_iter(0..h.len());
    for round in 0..rounds {
        let values = vec![[(3 * round + unit) as u8; N]; h.len()];
        let some = round % h.len();
        match (round + unit) % 4 {
            0 => h.put_range(.., &values)?,
            1 => h.scatter(&all, &values)?,
            2 => h.put_range_async(some.., &values[some..]).wait()?,
            _ => h.put(some, values[0])?,
        }
        assert_whole(&match round % 3 {
            0 => h.get_range(some..)?,
            1 => h.gather(&all)?,
            _ => h.gather_async(&all).wait()?,
        });
        assert_whole(&[h.get(some)?]);
    }
    Ok(())
}

fn wide_elements_are_never_torn(ctx: &Context) -> Result<()> {
    let unit = ctx.team().unit();
    let mut array = Array::<[u8; 3]>::new(ctx.team(), "array", 900)?;
    array.share(ctx, |h| race_on(h, unit, 40))?;
    assert_whole(array.local());

    // The units open one block at different places, and must still agree on each element's lock.
    let own = SharedArray::<[u8; 200]>::new_local(ctx.team(), 12)?;
    let pointers = ctx.broadcast(0, [own.ptr(0)?, own.ptr(3)?, own.ptr(6)?])?;
    race_on(&*SharedArray::open(ctx.team(), pointers[unit])?, unit, 200)?;
    ctx.barrier()
}

/// An element is longer than a block of a transfer, and than an extent of a request.
fn long_elements_are_never_torn(ctx: &Context) -> Result<()> {
    let array = SharedArray::<[u8; 40_000]>::new(ctx.team(), "array", 3)?;
    race_on(&array, ctx.team().unit(), 24)
}

fn polling_an_own_word_ends(ctx: &Context) -> Result<()> {
    let word = SharedArray::<u32>::new(ctx.team(), "word", 1)?;
    if ctx.team().unit() == 0 {
        while word.load(0)? < 3 {}
    } else {
        word.fetch_add(0, 1)?;
    }
    ctx.barrier()
}

/// Both units read one machine's clock, so the order of events shows without timing any call.
fn a_busy_owner_stalls_nobody(ctx: &Context) -> Result<()> {
    let now = || {
        std::time::UNIX_EPOCH
            .elapsed()
            .expect("a clock after 1970")
            .as_millis() as u64
    };
    let words = SharedArray::<u64>::new(ctx.team(), "words", 2)?;
    ctx.barrier()?;
    if ctx.team().unit() == 1 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(3) {}
    } else {
        // Until the owner has surely left the barrier.
        dash::thread::sleep(Duration::from_millis(200));
        assert_eq!([words.fetch_add(1, 5)?, words.get(1)?], [0, 5]);
    }
    let ends = ctx.all_gather(now())?;
    assert!(
        ends[0] + 1000 < ends[1],
        "the calls returned at {} ms, and the owner at {} ms",
        ends[0],
        ends[1]
    );
    Ok(())
}

fn many_gets_are_awaited_in_reverse(ctx: &Context) -> Result<()> {
    let mut array = Array::<usize>::new(ctx.team(), "source", 9000)?;
    dash::generate(ctx, &mut array, |i| i)?;
    array.read(ctx, |h| {
        on_threads(8, |t| {
            let ranges = (0..100).map(|k| 85 * k + t..85 * k + t + 1 + 3 * k);
            let in_flight: Vec<_> = ranges
                .map(|range| (h.get_range_async(range.clone()), range))
                .collect();
            in_flight
                .into_iter()
                .rev()
                .try_for_each(|(get, range)| get.wait().map(|got| assert!(range.eq(got))))
        })
    })?;
    Ok(())
}

fn is_open_mpi_4(lane: &dash_system_tests::Lane) -> bool {
    lane.mpi()
        .is_some_and(|mpi| mpi.is_open_mpi() && !mpi.survives_failures())
}

fn one_call_moves_over_two_gib(ctx: &Context) -> Result<()> {
    const BYTES: usize = (1 << 31) + 17;
    // A prime period shows any block that lands in another's place.
    let period: Vec<u8> = (0..1_000_003u32)
        .map(|i| (i ^ i >> 8 ^ i >> 16) as u8)
        .collect();
    let is_periodic = |bytes: &[u8]| {
        bytes
            .chunks(period.len())
            .all(|chunk| chunk == &period[..chunk.len()])
    };

    let is_owner = ctx.team().unit() == 1;
    let mut array = Array::<u8>::with_local_len(ctx, "huge", if is_owner { BYTES } else { 0 })?;
    // An array's huge pages come much faster than a vector's small ones.
    let mut room = Array::<u8>::with_local_len(ctx, "buffer", if is_owner { 0 } else { BYTES })?;
    let buffer = room.local_mut();
    buffer
        .chunks_mut(period.len())
        .for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    array.share(ctx, |h| h.put_range(..buffer.len(), buffer))?;
    assert!(is_periodic(array.local()));
    let zeros = vec![0; period.len()];
    buffer
        .chunks_mut(zeros.len())
        .for_each(|chunk| chunk.copy_from_slice(&zeros[..chunk.len()]));
    array.read(ctx, |h| h.get_range_into(..buffer.len(), buffer))?;
    assert!(is_periodic(buffer));
    Ok(())
}
