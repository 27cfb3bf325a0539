//! A handled error harms nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dash::{Array, Context, Error, ErrorKind, Result, Shared};
use dash_system_tests::Lane;

use super::{is_last, table, without_leaks};
use crate::harness::Case;
use crate::support::{fails, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(
        another_context_is_left_alone,
        units = [2],
        hosts = ["1,2,1"],
        scheduled = [InProcess, InProcessNodes]
    ),
    case!(
        calls_inside_a_failed_phase_end,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
    case!(
        a_failed_query_leaves_the_table_whole,
        units = [2, 3, 5],
        hosts = ["1,2,1"]
    ),
    job!(a_thread_of_the_last_unit_may_still_write),
    program!(wait_for_a_sibling),
];

pub fn another_context_is_left_alone(ctx: &Context) -> Result<()> {
    let (table, team) = (table(ctx, 100)?, ctx.team());
    let is_first = team.unit() == 0;
    let work = |thread| {
        let ctx = team.context(("thread", thread))?;
        if thread == 1 {
            pause(if is_first { 2000 } else { 0 });
            return ctx.barrier();
        }
        let read = table.read(&ctx, |all| {
            pause(if is_first { 0 } else { 3000 });
            all.get(if is_first { 100 } else { 0 })
        });
        fails(
            read,
            if is_first {
                ErrorKind::OutOfBounds
            } else {
                ErrorKind::PeerFailed
            },
            &["100"],
        );
        ctx.barrier()
    };
    on_threads(2, work).map(drop)
}

pub fn calls_inside_a_failed_phase_end(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let (mut words, flag) = (
        Array::<u32>::new(team, "words", 4)?,
        Shared::<u32>::new(team, "flag")?,
    );
    for call in 0..5 {
        // The failed unit never uses these IDs, so they are given in a team of their own.
        let team = ctx.split(0, 0)?;
        let outcome = words.share(ctx, |all| match call {
            _ if is_last(ctx) => Err(Error::other("no input")),
            0 => Array::<u8>::new(&team, "inner", 1).map(drop),
            1 => on_threads(2, |t| team.context(t)?.barrier()).map(drop),
            2 => team.spawn(|team| team.context("inner")?.barrier()).wait(),
            3 => all.wait_until(0, |word| word == 1).map(drop),
            _ => flag.wait_until(|word| word == 1).map(drop),
        });
        fails(
            outcome,
            if is_last(ctx) {
                ErrorKind::Other
            } else {
                ErrorKind::PeerFailed
            },
            &["no input"],
        );
    }
    Ok(())
}

/// The last unit's query ends before it reads the table, or in the middle.
pub fn fail_a_query(ctx: &Context, table: &mut Array<usize>, way: usize) -> Result<()> {
    let is_bad = is_last(ctx);
    let strike = || {
        if is_bad {
            std::panic::resume_unwind(Box::new("bad query"))
        } else {
            false
        }
    };
    let query = |ctx: &Context| {
        // From a context's third call on, its steps travel in another way.
        (0..way / 4 * 3).try_for_each(|_| ctx.barrier())?;
        match way % 4 {
            0 if is_bad => return Err(Error::other("bad query")),
            1 if is_bad => return Ok(()),
            2 => drop(strike()),
            _ => (),
        }
        table.read(ctx, |_| dash::find_if(ctx, &*table, |_| strike()).map(drop))
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| ctx.team().with_context("query", query)));
    assert!(is_bad || matches!(outcome, Ok(Err(_))));
    let before = table.read(ctx, |all| all.get(0))?;
    table.local_mut().iter_mut().for_each(|x| *x += 1);
    table
        .share(ctx, |all| all.get(0))
        .map(|after| assert_eq!(after, before + 1))
}

fn a_failed_query_leaves_the_table_whole(ctx: &Context) -> Result<()> {
    without_leaks(ctx, || {
        let mut table = table(ctx, 100)?;
        // A context that is dropped without a word takes a second to be given up, so that comes
        // once.
        [0, 2, 3, 4, 5, 6, 7]
            .into_iter()
            .try_for_each(|way| fail_a_query(ctx, &mut table, way))
    })
}

fn a_thread_of_the_last_unit_may_still_write(lane: &Lane) {
    lane.program("work::threads::isolation::wait_for_a_sibling")
        .ranks(3)
        .run()
        .assert_success();
}

/// Unit 2 is slow, and then unit 0's own thread is.
fn wait_for_a_sibling() -> Result<()> {
    dash::run(|ctx| {
        let flag = Shared::<u32>::new(ctx.team(), "flag")?;
        let raise_late = |word| {
            pause(700);
            flag.store(word)
        };
        match ctx.team().unit() {
            0 => flag.wait_until(|word| word == 1).and_then(|_| {
                std::thread::scope(|scope| {
                    scope.spawn(|| raise_late(2));
                    flag.wait_until(|word| word == 2).map(drop)
                })
            }),
            1 => Ok(()),
            _ => raise_late(1),
        }
    })
}
