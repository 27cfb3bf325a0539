//! `Context::tagged`, for programs that keep their own pool.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dash::{Border, Context, ErrorKind, Halo, Result};

use super::{is_last, search, table};
use crate::harness::Case;
use crate::support::{fails, fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(
        every_kind_of_call_compares_tags,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
    case!(
        a_queue_gives_no_wrong_answer,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
];

fn every_kind_of_call_compares_tags(ctx: &Context) -> Result<()> {
    let mut table = table(ctx, 100)?;
    let (alike, unlike) = (
        ctx.tagged(("query", 1)),
        ctx.tagged(("query", 1 + u8::from(is_last(ctx)))),
    );
    let says = ["the tag (\"query\", 1)", "the tag (\"query\", 2)", file!()];
    let mut halo = Halo::new(ctx, &table, [1], Border::Periodic)?;
    halo.exchange(&alike, &table)?;
    assert_eq!(search(&alike, &table, 9)?, Some(9));
    fails_everywhere(ctx, unlike.barrier(), ErrorKind::Mismatch, &says)?;
    fails_everywhere(
        ctx,
        unlike.tagged(5).barrier(),
        ErrorKind::Mismatch,
        &["((\"query\", 2), 5)"],
    )?;
    fails_everywhere(ctx, dash::sum(&unlike, &table), ErrorKind::Mismatch, &says)?;
    fails_everywhere(
        ctx,
        dash::find_if_async(&unlike, &table, |_| true).wait(),
        ErrorKind::Mismatch,
        &says,
    )?;
    fails_everywhere(
        ctx,
        table.read(&unlike, |_| Ok(())),
        ErrorKind::Mismatch,
        &says,
    )?;
    fails_everywhere(
        ctx,
        dash::par_for_each(&unlike, 0..2, |_, _| Ok(())),
        ErrorKind::Mismatch,
        &says,
    )?;
    let untagged = if is_last(ctx) {
        ctx.barrier()
    } else {
        alike.barrier()
    };
    fails_everywhere(ctx, untagged, ErrorKind::Mismatch, &["no tag", says[0]])?;
    let other = ctx.team().context("halo")?;
    other.barrier()?;
    let by_unit = other.tagged(ctx.team().unit() + 700);
    fails(
        halo.exchange(&by_unit, &table).map(drop),
        ErrorKind::Mismatch,
        &[
            &format!("the tag {}", ctx.team().unit() + 700),
            "disagree on the tag",
        ],
    );
    table.share(&alike, |all| all.fetch_add(0, 1)).map(drop)
}

pub fn queue_with_tags(ctx: &Context, workers: usize, queries_each: usize) -> Result<()> {
    let (table, team, next) = (table(ctx, 1000)?, ctx.team(), AtomicUsize::new(0));
    let work = |worker| {
        let ctx = team.context(("worker", worker))?;
        (0..queries_each)
            .map(|_| next.fetch_add(1, SeqCst))
            .try_for_each(|query| {
                match search(&ctx.tagged(query), &table, query) {
                    Err(error) if error.kind() == ErrorKind::Mismatch => {
                        assert!(error.to_string().contains("the tag"))
                    }
                    hit => assert_eq!(hit?, Some(query)),
                }
                Ok(())
            })
    };
    on_threads(workers, work).map(drop)
}

fn a_queue_gives_no_wrong_answer(ctx: &Context) -> Result<()> {
    queue_with_tags(ctx, 4, 250)
}
