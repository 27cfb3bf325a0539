//! Mailbox phases, and the updates and streams on them, against serial results.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dash::{Array, Context, Error, ErrorKind, HashMap, Mailer, Matrix, Result};
use dash_system_tests::Lane;
use fastrand::Rng;
use rayon::prelude::*;

use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, pattern};
use crate::support::{fails, fails_everywhere, on_threads, pause, peak_growth};

/// Batches of a few messages, so that short tests run out of credit.
const TINY_BATCHES: (&str, &str) = ("DASH_BLOCK_BYTES", "48");

pub const CASES: &[Case] = &[
    case!(
        chains_end_exactly,
        units = [1, 3, 4],
        hosts = ["2,2,1:round-robin"],
        env = [TINY_BATCHES]
    ),
    case!(threads_keep_their_order, units = [4], env = [TINY_BATCHES]),
    case!(
        failures_reach_every_unit,
        units = [1, 4],
        env = [TINY_BATCHES]
    ),
    case!(byte_strings_arrive_whole, units = [4]),
    case!(updates_and_gathers_agree_with_loops, units = [1, 3, 4]),
    case!(long_streams_are_combined, units = [3]),
    case!(a_map_takes_streams_and_lone_look_ups, units = [1, 3, 4]),
    case!(mistakes_are_errors, units = [3]),
    job!(memory_is_bounded_under_skew),
    program!(flood_one_unit),
    job!(flushed_answers_take_little_memory, on = [OneHost]),
    program!(flush_each_answer),
    job!(a_widening_cascade_takes_little_memory),
    program!(double_at_each_step),
    case!(
        a_body_may_wait_for_answers,
        units = [1, 3],
        hosts = ["2,2"],
        env = [TINY_BATCHES]
    ),
    job!(a_wait_for_no_answer_is_a_deadlock, on = [OneHost]),
    program!(wait_for_no_answer),
    job!(bodies_may_share_a_pool, on = [InProcess]),
];

/// What a message makes its handler send: up to three messages, each to a unit, with one step fewer
/// to go.
fn offspring([seed, steps]: [u32; 2], units: usize) -> Vec<(usize, [u32; 2])> {
    let mut random = Rng::with_seed(seed.into());
    let count = if steps == 0 { 0 } else { random.usize(..4) };
    // Unit 0 gets over half of them.
    (0..count)
        .map(|_| {
            (
                random.usize(..2 * units).saturating_sub(units),
                [random.u32(..), steps - 1],
            )
        })
        .collect()
}

/// Unit k starts `roots * k` trees of messages, so unit 0 starts none.
pub fn grow_trees(ctx: &Context, roots: u32, steps: u32) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let first = |unit: usize| {
        let count = roots * if units == 1 { 1 } else { unit as u32 };
        (0..count).map(move |root| (root as usize % units, [1000 * unit as u32 + root, steps]))
    };
    let (mut expected, mut pending) = (Vec::new(), Vec::from_iter((0..units).flat_map(first)));
    while let Some((unit, message)) = pending.pop() {
        expected.extend((unit == me).then_some(message));
        pending.extend(offspring(message, units));
    }
    let mut handled = Vec::new();
    let handler = |&message: &[u32; 2], mail: &mut Mailer<[u32; 2]>| {
        handled.push(message);
        offspring(message, units)
            .iter()
            .try_for_each(|(unit, child)| mail.send(*unit, child))
    };
    dash::mailbox(ctx, handler, |mail| {
        first(me).try_for_each(|(unit, message)| mail.send(unit, &message))
    })?;
    handled.sort_unstable();
    expected.sort_unstable();
    if handled == expected {
        Ok(())
    } else {
        Err(Error::other(format!(
            "{} of {} handled",
            handled.len(),
            expected.len()
        )))
    }
}

fn chains_end_exactly(ctx: &Context) -> Result<()> {
    [(0, 0), (1, 12), (300, 0), (40, 5)]
        .into_iter()
        .try_for_each(|(roots, steps)| grow_trees(ctx, roots, steps))
}

pub fn send_from_threads(ctx: &Context, threads: usize, count: usize) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let mut next = vec![0; units * threads];
    let handler = |&[stream, number]: &[usize; 2], _: &mut Mailer<_>| {
        let expected = std::mem::replace(&mut next[stream], number + 1);
        if number == expected {
            Ok(())
        } else {
            Err(Error::other(format!(
                "{number} came in place of {expected}"
            )))
        }
    };
    dash::mailbox(ctx, handler, |mail| {
        let mail = &*mail;
        on_threads(threads, |t| {
            let mut mail = mail.clone();
            for number in 0..count {
                (0..units).try_for_each(|unit| mail.send(unit, &[me * threads + t, number]))?;
                if number % 17 == t {
                    mail.flush()?;
                }
            }
            Ok(())
        })
    })?;
    if next.iter().all(|&next| next == count) {
        Ok(())
    } else {
        Err(Error::other(format!("only {next:?} came")))
    }
}

fn threads_keep_their_order(ctx: &Context) -> Result<()> {
    // Two phases at once, each with its own threads.
    let team = ctx.team();
    on_threads(2, |phase| {
        send_from_threads(&team.context(("phase", phase))?, 3, 150)
    })
    .map(drop)
}

/// The last unit's handler or body fails, while all bodies would go on for ever.
pub fn fail_midway(ctx: &Context, in_handler: bool, fail: fn() -> Result<()>) -> Result<()> {
    let (me, last) = (ctx.team().unit(), ctx.team().size() - 1);
    let handler = |&number: &usize, mail: &mut Mailer<usize>| match number {
        20 if in_handler && me == last => fail(),
        _ if number % 2 == 0 => mail.send(0, &1),
        _ => Ok(()),
    };
    let body = |mail: &mut Mailer<usize>| {
        (0..).try_for_each(|number| {
            if number == 20 && !in_handler && me == last {
                fail()
            } else {
                mail.send(last, &number)
            }
        })
    };
    match catch_unwind(AssertUnwindSafe(|| dash::mailbox(ctx, handler, body))) {
        Err(panic) => assert_eq!((me, panic.downcast_ref()), (last, Some(&"boom"))),
        Ok(outcome) if me == last => _ = fails(outcome, ErrorKind::Other, &["boom"]),
        Ok(outcome) => {
            _ = fails(
                outcome,
                ErrorKind::PeerFailed,
                &["mailbox on context", &format!("unit {last} failed"), "boom"],
            )
        }
    }
    grow_trees(ctx, 1, 2)
}

fn failures_reach_every_unit(ctx: &Context) -> Result<()> {
    for in_handler in [false, true] {
        fail_midway(ctx, in_handler, || Err(Error::other("boom")))?;
        fail_midway(ctx, in_handler, || panic!("boom"))?;
    }
    Ok(())
}

fn byte_strings_arrive_whole(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let lengths = [0, 1, 127, 128, 16_384, 70_000, 1 << 20, 5];
    let text = |from: usize, len: usize| Vec::from_iter((0..len).map(|i| (i * 7 + from) as u8));
    let mut arrived = Vec::new();
    let keep = |bytes: &[u8], _: &mut Mailer<[u8]>| {
        arrived.push(bytes.to_vec());
        Ok(())
    };
    dash::mailbox(ctx, keep, |mail| {
        fails(
            mail.send(0, &vec![0; (1 << 20) + 1]),
            ErrorKind::InvalidArgument,
            &["1 MiB"],
        );
        lengths
            .iter()
            .try_for_each(|&len| mail.send(units - 1 - me, &text(me, len)))
    })?;
    assert!(arrived == lengths.map(|len| text(units - 1 - me, len)));

    let mut sums = Matrix::<u64>::new(ctx.team(), "sums", [3, 5])?;
    let add = |sum: &mut u64, _, terms: &[u64], _: &mut dash::IndexMailer<[u64], 2, [usize; 2]>| {
        *sum += terms.iter().sum::<u64>();
        Ok(())
    };
    sums.mailbox(ctx, add, |mail| {
        (0..15).try_for_each(|i| mail.send([i / 5, i % 5], &vec![2; i]))
    })?;
    assert!(
        sums.to_vec(ctx)?
            .into_iter()
            .eq((0..15).map(|i| 2 * i * units as u64))
    );
    Ok(())
}

/// Each unit's indices: none for one unit, and most of them in a few places.
fn skewed_indices(random: &mut Rng, len: usize, units: usize, most: usize) -> Vec<Vec<usize>> {
    let idle = random.usize(..=units);
    let mut list = |unit| {
        let count = if unit == idle || len == 0 {
            0
        } else {
            random.usize(..most)
        };
        (0..count)
            .map(|_| random.usize(..len) >> random.u32(..4).pow(2))
            .collect()
    };
    (0..units).map(&mut list).collect()
}

fn updates_and_gathers_agree_with_loops(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    for_seeds(ctx, 12, |random| {
        // The largest part is too long for the cache, and the short ones are fetched whole.
        let len = [0, 1, 50, 700, 30_000, 200_000][random.usize(..6)];
        let mut serial = Vec::from_iter((0..len as u32).map(|i| [i, 0, 7]));
        let mut array: Array<[u32; 3]> =
            array_of(ctx, "array", pattern(ctx, random, [len]), &serial)?;
        let indices = skewed_indices(random, len, units, 20_000);
        let apply = |element: &mut [u32; 3], value: u8| {
            *element = [element[0] + u32::from(value), element[1] + 1, 7]
        };
        indices
            .iter()
            .flatten()
            .for_each(|&index| apply(&mut serial[index], index as u8));
        array.update(
            ctx,
            indices[me].iter().map(|&index| (index, index as u8)),
            apply,
        )?;

        let expected = Vec::from_iter(indices[me].iter().map(|&index| serial[index]));
        assert!(array.gather(ctx, indices[me].iter().copied().filter(|_| true))? == expected);
        assert!(array.share(ctx, |handle| handle.gather(&indices[me]))? == expected);
        assert!(
            array
                .local_indices()
                .map(|index| serial[index])
                .eq(array.local().iter().copied())
        );
        Ok(())
    })
}

fn long_streams_are_combined(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let sent = || ctx.team().counters().bytes_sent;
    // With repeats, then without, so that the table fills, evicts and is given up.
    for (len, op) in [
        (90, dash::Op::Add),
        (90, dash::Op::Min),
        (90, dash::Op::Xor),
        (300_000, dash::Op::Add),
    ] {
        let updates = |unit: usize| {
            (0..150_000).map(move |i: usize| (i * 7919 % len, ((i + unit) % 1001) as i64 - 500))
        };
        let mut serial = vec![0i64; len];
        for (index, value) in (0..units).flat_map(updates) {
            serial[index] = match op {
                dash::Op::Add => serial[index] + value,
                dash::Op::Min => serial[index].min(value),
                _ => serial[index] ^ value,
            };
        }
        let (mut array, before) = (Array::<i64>::new(ctx.team(), "array", len)?, sent());
        array.share(ctx, |handle| {
            handle.aggregate(op, |all| {
                updates(me).try_for_each(|(index, value)| all.push(index, value))
            })
        })?;
        assert!(
            len > 90 || sent() - before < 100_000,
            "{} bytes were sent",
            sent() - before
        );
        assert!(
            array
                .local_indices()
                .map(|index| serial[index])
                .eq(array.local().iter().copied())
        );
    }
    Ok(())
}

fn a_map_takes_streams_and_lone_look_ups(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    // Units bring different numbers of threads, and those different numbers of keys.
    let keys = |unit: usize, t: usize| (0..700 * (unit + t)).map(|i| i * i % 3001);
    let mut serial = BTreeMap::new();
    for key in (0..units).flat_map(|unit| (0..unit + 2).flat_map(move |t| keys(unit, t))) {
        *serial.entry(key).or_insert(0) += 3;
    }
    let word = |key: usize| "k".repeat(key % 200) + &key.to_string();
    let (mut words, mut numbers) = (
        HashMap::<String, u32>::new(ctx.team(), "words")?,
        HashMap::<usize, u32>::new(ctx.team(), "numbers")?,
    );
    assert_eq!(words.snapshot(ctx, "empty")?.get("")?, None);
    words.mailbox(
        ctx,
        |old, more: u8| old.unwrap_or(0) + u32::from(more),
        |mail| {
            on_threads(me + 2, |t| {
                keys(me, t)
                    .try_fold(mail.clone(), |mut mail, key| {
                        mail.send(word(key), 3).map(|()| mail)
                    })
                    .map(drop)
            })
        },
    )?;
    numbers.mailbox(
        ctx,
        |old, ()| old.unwrap_or(0) + 3,
        |mail| {
            (0..me + 2)
                .flat_map(|t| keys(me, t))
                .try_for_each(|key| mail.send(key, ()))
        },
    )?;
    let expected = Vec::from_iter((0..3001).map(|key| serial.get(&key).copied()));
    assert_eq!(
        (words.len(ctx)?, numbers.get(ctx, 0..3001)?),
        (serial.len(), expected.clone())
    );

    let snapshot = words.snapshot(ctx, "snapshot")?;
    words.insert(ctx, [(word(1), 0)])?;
    // The others drop theirs, and go on.
    if me == units - 1 {
        on_threads(2, |t| {
            assert_eq!(snapshot.get(word(t))?, expected[t]);
            snapshot
                .gather((0..3001).map(word))
                .map(|values| assert_eq!(values, expected))
        })?;
    }
    Ok(())
}

fn mistakes_are_errors(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let on_unit_1 = |outcome: Result<()>, kind, says: &str| {
        fails(
            outcome,
            if me == 1 { kind } else { ErrorKind::PeerFailed },
            &[says],
        );
    };
    let with_body = |body: &dyn Fn(&mut Mailer<u8>) -> Result<()>| {
        dash::mailbox(
            ctx,
            |_, _| Ok(()),
            |mail| if me == 1 { body(mail) } else { Ok(()) },
        )
    };
    on_unit_1(
        with_body(&|mail| mail.send(3, &0)),
        ErrorKind::OutOfBounds,
        "unit 3, but the team has units 0 to 2",
    );
    let leak = |mail: &mut Mailer<u8>| std::mem::ManuallyDrop::new(mail.clone()).send(0, &0);
    on_unit_1(with_body(&leak), ErrorKind::InvalidArgument, "leaked");
    let mut array = Array::<u8>::new(ctx.team(), "array", 10)?;
    on_unit_1(
        array.update(ctx, [(9 + me % 2, ())], |_, ()| ()),
        ErrorKind::OutOfBounds,
        "index 10",
    );
    on_unit_1(
        array.gather(ctx, [9 + me % 2]).map(drop),
        ErrorKind::OutOfBounds,
        "index 10",
    );
    let other = ctx.team().context("other")?;
    on_unit_1(
        with_body(&|_| other.barrier()),
        ErrorKind::WrongThread,
        "mailbox phase",
    );

    let types = match me {
        0 => dash::mailbox::<u32, _>(ctx, |_, _| Ok(()), |_| Ok(())),
        _ => dash::mailbox::<f32, _>(ctx, |_, _| Ok(()), |_| Ok(())),
    };
    fails_everywhere(
        ctx,
        types,
        ErrorKind::Mismatch,
        &["message type", "u32", "f32"],
    )
}

fn memory_is_bounded_under_skew(lane: &Lane) {
    lane.program("work::mailboxes::flood_one_unit")
        .ranks(4)
        .run()
        .assert_success();
}

/// Each unit sends 64 MiB to unit 0, which comes late and passes all on to a unit that stalls.
fn flood_one_unit() -> Result<()> {
    dash::run(|ctx| {
        let (me, handled) = (ctx.team().unit(), AtomicU64::new(0));
        let handler = |block: &[u8; 1024], mail: &mut Mailer<[u8; 1024]>| {
            if handled.fetch_add(1, Relaxed) == 0 {
                pause(200);
            }
            if me == 0 { mail.send(3, block) } else { Ok(()) }
        };
        let flood = |mail: &mut Mailer<_>| (0..1 << 16).try_for_each(|_| mail.send(0, &[0; 1024]));
        let (outcome, growth) = peak_growth(|| dash::mailbox(ctx, handler, flood));
        assert_eq!(handled.into_inner(), if me % 3 == 0 { 4 << 16 } else { 0 });
        assert!(growth < 16 << 20, "unit {me} grew by {growth} bytes");
        outcome
    })
}

fn flushed_answers_take_little_memory(lane: &Lane) {
    lane.program("work::mailboxes::flush_each_answer")
        .ranks(2)
        .run()
        .assert_success();
}

fn flush_each_answer() -> Result<()> {
    const QUESTIONS: u64 = 120_000;
    dash::run(|ctx| {
        let me = ctx.team().unit();
        let mut sum = 0;
        let handler = |&number: &u64, mail: &mut Mailer<u64>| {
            sum += number;
            if me == 1 {
                mail.send(0, &(2 * number)).and_then(|()| mail.flush())
            } else {
                Ok(())
            }
        };
        let ask = |mail: &mut Mailer<u64>| {
            (0..QUESTIONS)
                .filter(|_| me == 0)
                .try_for_each(|n| mail.send(1, &n))
        };
        let (outcome, growth) = peak_growth(|| dash::mailbox(ctx, handler, ask));
        assert_eq!(sum, QUESTIONS * (QUESTIONS - 1) / (1 + me as u64));
        assert!(growth < 8 << 20, "unit {me} grew by {growth} bytes");
        outcome
    })
}

fn a_widening_cascade_takes_little_memory(lane: &Lane) {
    lane.program("work::mailboxes::double_at_each_step")
        .ranks(3)
        .run()
        .assert_success();
}

/// Each message causes two, and the last level alone has 256 MiB. Half of them go to unit 0.
fn double_at_each_step() -> Result<()> {
    const DEPTH: u32 = 20;
    dash::run(|ctx| {
        let me = ctx.team().unit();
        let mut random = Rng::with_seed(me as u64);
        let mut handled = 0u64;
        let handler = |&[level, ..]: &[u32; 64], mail: &mut Mailer<[u32; 64]>| {
            handled += 1;
            let children = if level < DEPTH { 2 } else { 0 };
            (0..children)
                .try_for_each(|_| mail.send(random.usize(..4).saturating_sub(1), &[level + 1; 64]))
        };
        let plant = |mail: &mut Mailer<_>| {
            if me == 0 {
                mail.send(0, &[0; 64])
            } else {
                Ok(())
            }
        };
        let (outcome, growth) = peak_growth(|| dash::mailbox(ctx, handler, plant));
        outcome?;
        assert_eq!(ctx.all_reduce(handled, |a, b| a + b)?, (2 << DEPTH) - 1);
        assert!(growth < 16 << 20, "unit {me} grew by {growth} bytes");
        Ok(())
    })
}

/// Each body asks the next unit `count` questions at a time, and then waits outside the mailbox for
/// the answers.
pub fn ask_and_wait(ctx: &Context, rounds: usize, count: usize) -> Result<()> {
    let me = ctx.team().unit();
    let next = (me + 1) % ctx.team().size();
    let (answered, answers) = dash::thread::channel();
    let handler = move |&[asker, number]: &[usize; 2], mail: &mut Mailer<[usize; 2]>| match asker {
        usize::MAX => answered.send(number).map_err(Error::other),
        _ => mail.send(asker, &[usize::MAX, 3 * number]),
    };
    dash::mailbox(ctx, handler, |mail| {
        for _ in 0..rounds {
            (0..count).try_for_each(|number| mail.send(next, &[me, number]))?;
            mail.flush()?;
            let sum = (0..count)
                .map(|_| answers.recv().map_err(Error::other))
                .sum::<Result<usize>>()?;
            assert_eq!(sum, 3 * count * (count - 1) / 2);
        }
        Ok(())
    })
}

fn a_body_may_wait_for_answers(ctx: &Context) -> Result<()> {
    ask_and_wait(ctx, 50, 1)?;
    // So many full batches that the thread that stands in leaves, and must come back.
    ask_and_wait(ctx, 3, 400)
}

/// The thread that stands in for the body must not pass for a sign of life.
fn a_wait_for_no_answer_is_a_deadlock(lane: &Lane) {
    let outcome = lane
        .program("work::mailboxes::wait_for_no_answer")
        .ranks(2)
        .run();
    outcome.assert_failure();
    outcome.assert_stderr("deadlock: every thread");
}

fn wait_for_no_answer() -> Result<()> {
    dash::run(|ctx| {
        let (answered, answers) = dash::thread::channel();
        let handler =
            move |&answer: &u8, _: &mut Mailer<u8>| answered.send(answer).map_err(Error::other);
        dash::mailbox(ctx, handler, |_| {
            answers.recv().map(drop).map_err(Error::other)
        })
    })
}

/// The pool's threads all block in one unit's sends, while the other units' bodies wait for the
/// pool.
fn bodies_may_share_a_pool(_: &Lane) {
    const COUNT: usize = 300_000;
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    let handled = dash::run_in_process(3, |ctx| {
        let mut handled = 0;
        let count = |_: &[usize; 4], _: &mut Mailer<_>| {
            handled += 1;
            Ok(())
        };
        dash::mailbox(ctx, count, |mail| {
            let send = |mail: &mut Mailer<_>, n: usize| mail.send(n % 3, &[n; 4]);
            pool.install(|| {
                (0..COUNT)
                    .into_par_iter()
                    .try_for_each_with(mail.clone(), send)
            })
        })?;
        Ok(handled)
    });
    assert_eq!(handled.unwrap(), [COUNT; 3]);
}
