//! `par_map` and `par_for_each`.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dash::{Array, Context, Error, ErrorKind, Result, Shared, Team, par_for_each, par_map};
use dash_system_tests::Lane;

use super::{is_last, search, table, without_leaks};
use crate::harness::Case;
use crate::support::{fails, fails_everywhere, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(
        containers_are_the_same_items_whatever_they_hold,
        units = [2]
    ),
    case!(
        a_thousand_queries_are_right,
        units = [1, 3],
        hosts = ["1,2,1"]
    ),
    case!(items_allocate_and_nest, units = [1, 3], hosts = ["1,2,1"]),
    case!(items_pass_a_slow_one, units = [2]),
    case!(
        an_error_is_its_items_alone,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
    case!(a_panic_goes_on_in_the_caller, units = [1, 3]),
    case!(
        items_may_come_in_any_order,
        units = [1, 2, 3],
        hosts = ["1,2,1"]
    ),
    case!(lists_must_hold_the_same_items, units = [2, 3]),
    job!(items_need_no_threads),
    program!(map_on_one_thread),
];

fn a_thousand_queries_are_right(ctx: &Context) -> Result<()> {
    let table = table(ctx, 900)?;
    for workers in [[1, 1], [4, 4], [1, 9]] {
        ctx.set_workers(workers[ctx.team().unit() % 2]);
        let hits = par_map(ctx, 0..1000, |ctx, query| search(ctx, &table, query))?;
        assert!(
            hits.into_iter()
                .map(Result::unwrap)
                .eq((0..1000).map(|query| (query < 900).then_some(query)))
        );
    }
    assert!(par_map(ctx, 0..0, |ctx, _| ctx.barrier())?.is_empty());
    Ok(())
}

/// All items give the same IDs, and the arrays outlive them.
pub fn items_allocate_and_nest(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    ctx.set_workers(1 + me % 3);
    let arrays = par_map(ctx, 1..4, |ctx, len| {
        let mut array = Array::<usize>::new(ctx.team(), "scratch", len)?;
        ctx.set_workers(1 + (me + len) % 2);
        let count = |ctx: &Context, n| ctx.team().context("inner")?.all_reduce(n, |a, b| a + b);
        let counts: Result<usize> = par_map(ctx, 1..=len, count)?.into_iter().sum();
        dash::fill(ctx, &mut array, counts?)?;
        Result::Ok(array)
    })?;
    for (array, len) in arrays.into_iter().zip(1..) {
        assert_eq!(array?.to_vec(ctx)?, vec![units * len * (len + 1) / 2; len]);
    }
    Ok(())
}

fn items_pass_a_slow_one(ctx: &Context) -> Result<()> {
    let done = AtomicUsize::new(0);
    ctx.set_workers(2);
    par_for_each(ctx, 0..100, |ctx, item| {
        (0..5000)
            .take_while(|_| item == 0 && done.load(SeqCst) < 31)
            .for_each(|_| pause(2));
        assert!(
            item > 0 || done.load(SeqCst) == 31,
            "{done:?} items have passed the first"
        );
        done.fetch_add(1, SeqCst);
        ctx.barrier()
    })
}

const CAUSE: &str = "the item is bad";
type Step = fn(&Context, &Array<usize>) -> Result<()>;

/// Each of these is what the other units do in an item in which the last unit fails at once.
pub const LEFT_ALONE: [Step; 8] = [
    |_, _| Ok(()),
    |ctx, table| search(ctx, table, 5).map(drop),
    |ctx, table| table.read(ctx, |all| all.get(0)).map(drop),
    |ctx, _| Array::<u8>::new(ctx.team(), "scratch", 100).map(drop),
    |ctx, _| ctx.team().context("inner")?.barrier(),
    |ctx, _| allocate_on_a_thread(ctx.team()),
    |ctx, _| par_for_each(ctx, 0..2, |ctx, _| ctx.barrier()),
    |ctx, _| {
        ctx.barrier()
            .or_else(|_| ctx.barrier_async().wait())
            .or(Ok(()))
    },
];

fn allocate_on_a_thread(team: &Team) -> Result<()> {
    on_threads(1, |_| Shared::<u8>::new(team, "flag").map(drop)).map(drop)
}

/// Items 1, 3, 5 and so on fail, in the ways that `left_alone` lists.
pub fn fail_every_other_item(
    ctx: &Context,
    table: &Array<usize>,
    left_alone: &[usize],
) -> Result<()> {
    let results = par_map(ctx, 0..2 * left_alone.len() + 1, |ctx, item| {
        match item % 2 {
            0 => Ok(table.read(ctx, |all| all.get(item))? / 3),
            _ if is_last(ctx) => Err(Error::other(CAUSE)),
            _ => LEFT_ALONE[left_alone[item / 2]](ctx, table).map(|()| 0),
        }
    })?;
    for (item, result) in results.into_iter().enumerate() {
        match item % 2 {
            0 => assert_eq!(result?, item),
            _ => drop(fails(
                result,
                if is_last(ctx) {
                    ErrorKind::Other
                } else {
                    ErrorKind::PeerFailed
                },
                &[CAUSE],
            )),
        }
    }
    Ok(())
}

fn an_error_is_its_items_alone(ctx: &Context) -> Result<()> {
    without_leaks(ctx, || {
        let mut table = table(ctx, 100)?;
        for workers in [[1, 1], [3, 1], [1, 2]] {
            ctx.set_workers(workers[usize::from(is_last(ctx))]);
            fail_every_other_item(ctx, &table, &Vec::from_iter(0..LEFT_ALONE.len()))?;
        }
        ctx.set_workers(1);
        let results = par_map(ctx, 0..4, |ctx, item| match item {
            // One unit makes a call too many.
            0 if is_last(ctx) => ctx.barrier(),
            // This ends the context, on which the next item must yet run.
            2 => {
                let is_bad = is_last(ctx);
                let search = || {
                    dash::find_if(
                        ctx,
                        &table,
                        |_| if is_bad { panic!("{CAUSE}") } else { false },
                    )
                };
                drop(catch_unwind(AssertUnwindSafe(search)));
                Ok(())
            }
            0 => Ok(()),
            _ => ctx.barrier(),
        })?;
        let kinds = Vec::from_iter(
            results
                .iter()
                .map(|result| result.as_ref().err().map(Error::kind)),
        );
        assert!(
            matches!(
                kinds[..],
                [
                    Some(ErrorKind::Mismatch),
                    None,
                    Some(ErrorKind::PeerFailed),
                    None
                ]
            ),
            "{results:?}"
        );
        let first = par_for_each(ctx, 0..9, |_, item| {
            if item < 4 {
                Ok(())
            } else {
                Err(Error::other(item))
            }
        });
        assert_eq!(first.unwrap_err().to_string(), "4");
        table.share(ctx, |all| all.fetch_add(0, 1)).map(drop)
    })
}

fn a_panic_goes_on_in_the_caller(ctx: &Context) -> Result<()> {
    let table = table(ctx, 100)?;
    ctx.set_workers(1);
    let item = |ctx: &Context, item| {
        let is_bad = item == 2 && ctx.team().unit() == 0;
        dash::find_if(
            ctx,
            &table,
            |_| if is_bad { panic!("{CAUSE}") } else { true },
        )
    };
    match catch_unwind(AssertUnwindSafe(|| par_map(ctx, 0..5, item))) {
        Err(_) => assert_eq!(ctx.team().unit(), 0),
        Ok(results) => {
            let mut results = results?;
            results
                .drain(2..)
                .for_each(|result| drop(fails(result, ErrorKind::PeerFailed, &[CAUSE, "unit 0"])));
            assert!(ctx.team().unit() > 0 && results.iter().all(Result::is_ok));
        }
    }
    ctx.barrier()
}

fn items_may_come_in_any_order(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let table = table(ctx, 90)?;
    ctx.set_workers(1 + me % 3);

    // Each unit's set has an order of its own.
    let queries: HashSet<usize> = (0..100).collect();
    let hits = par_map(ctx, &queries, |ctx, &query| search(ctx, &table, query))?;
    for (&query, hit) in queries.iter().zip(hits) {
        assert_eq!(hit?, (query < 90).then_some(query));
    }

    let mut limits = [
        (0.5, "a"),
        (f64::NAN, "b"),
        (7.0, "c"),
        (0.5, "a"),
        (100.0, "a"),
        (7.0, "b"),
    ];
    fastrand::Rng::with_seed(me as u64).shuffle(&mut limits);
    let counts = par_map(ctx, limits, |ctx, (limit, _)| {
        dash::count_if(ctx, &table, |&x| (x as f64) < limit)
    })?;
    for ((limit, _), count) in limits.into_iter().zip(counts) {
        assert_eq!(
            count?,
            (0..90).filter(|&i| f64::from(3 * i) < limit).count()
        );
    }

    let mut arrays = [
        Array::<usize>::new(ctx.team(), "short", 3)?,
        Array::new(ctx.team(), "long", 50)?,
    ];
    arrays.rotate_left(me % 2);
    par_for_each(ctx, &mut arrays, |ctx, array| {
        dash::generate(ctx, array, |i| i)
    })?;
    for array in &arrays {
        assert!(array.local_indices().eq(array.local().iter().copied()));
    }
    Ok(())
}

fn lists_must_hold_the_same_items(ctx: &Context) -> Result<()> {
    let outcome = par_for_each(ctx, 0..1010 + ctx.team().unit(), |_, _| unreachable!());
    let says = ["par_for_each", "number of items", "1010", "1011", file!()];
    fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &says)?;

    let has = format!("unit {} has", ctx.team().size() - 1);
    for (of_last, surplus) in [
        (["x", "y", "q"], "q"),
        (["y", "x", "y"], "y"),
        (["xx", "", "y"], ""),
    ] {
        let items = if is_last(ctx) {
            of_last
        } else {
            ["x", "x", "y"]
        };
        let outcome = par_for_each(ctx, items, |_, _| unreachable!());
        let says = [
            "par_for_each",
            "different items",
            &format!("{has} \"{surplus}"),
        ];
        fails_everywhere(ctx, outcome, ErrorKind::Mismatch, &says)?;
    }
    Ok(())
}

fn items_need_no_threads(lane: &Lane) {
    lane.program("work::threads::items::map_on_one_thread")
        .ranks(2)
        .env("DASH_THREAD_LEVEL", "single")
        .run()
        .assert_success();
}

fn map_on_one_thread() -> Result<()> {
    dash::run(|ctx| {
        items_allocate_and_nest(ctx)?;
        fails(
            ctx.team().spawn(|_| Ok(())).wait(),
            ErrorKind::WrongThread,
            &["Team::spawn", "single-thread"],
        );
        let service = dash::serve(ctx, |_, _: &u8| Ok(()), |_| Ok(()));
        fails_everywhere(
            ctx,
            service,
            ErrorKind::WrongThread,
            &["serve", "single-thread"],
        )
    })
}

fn containers_are_the_same_items_whatever_they_hold(ctx: &Context) -> Result<()> {
    let mut electrons = dash::List::<u8>::new(ctx.team(), "electrons")?;
    let mut ions = dash::List::<u8>::new(ctx.team(), "ions")?;
    electrons.local_mut().resize(3 * ctx.team().unit(), 0);
    dash::par_for_each(ctx, [&mut electrons, &mut ions], |ctx, list| {
        list.commit(ctx)
    })?;
    assert_eq!([electrons.len(), ions.len()], [3, 0]);
    Ok(())
}
