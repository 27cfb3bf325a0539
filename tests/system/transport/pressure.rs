//! Under a flood of requests memory stays bounded, and a peer that stalls holds up nobody else.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dash::{Array, Context, Result};
use dash_system_tests::{Lane, Scratch, Signal};

use crate::engine::failures::announce_start;
use crate::harness::Case;
use crate::runtime::lanes::slow_links;
use crate::support::{on_threads, pause, peak_growth};

pub const CASES: &[Case] = &[
    job!(
        an_owner_bears_many_slow_readers,
        on = [ManyHosts],
        needs = slow_links
    ),
    program!(read_from_one_owner),
    job!(small_puts_take_little_memory, on = [TwoHosts]),
    program!(put_without_waiting),
    job!(stopped_senders_hold_up_nobody, on = [ManyHosts]),
    program!(work_beside_stopped_senders),
];

fn an_owner_bears_many_slow_readers(lane: &Lane) {
    let lane = lane.on_hosts("1,1,1,1").unwrap();
    lane.hosts().unwrap().slow_links(800).unwrap();
    lane.program("transport::pressure::read_from_one_owner")
        .env("DASH_RMA", "off")
        .run()
        .assert_success();
}

fn read_from_one_owner() -> Result<()> {
    const PIECE: usize = 1 << 20;
    const PIECES: usize = 150;
    dash::run(|ctx| {
        let mut a = Array::<u8>::from_local(
            ctx,
            "a",
            vec![7; if ctx.team().unit() == 0 { PIECE } else { 0 }],
        )?;
        let expected = vec![7; PIECE];
        let (outcome, added) = peak_growth(|| {
            a.share(ctx, |h| {
                let wanted = if ctx.team().unit() == 0 { 0 } else { PIECES };
                let gets = Vec::from_iter((0..wanted).map(|_| h.get_range_async(..)));
                gets.into_iter()
                    .try_for_each(|get| get.wait().map(|piece| assert!(piece == expected)))
            })
        });
        assert!(
            ctx.team().unit() > 0 || added <= 16 << 20,
            "the owner grew by {added} bytes"
        );
        outcome
    })
}

fn small_puts_take_little_memory(lane: &Lane) {
    lane.program("transport::pressure::put_without_waiting")
        .ranks(2)
        .env("DASH_THREAD_LEVEL", "single")
        .run()
        .assert_success();
}

fn put_without_waiting() -> Result<()> {
    // With fewer, the buffers that MPI touches once would count for much.
    const PUTS: usize = 200_000;
    dash::run(|ctx| {
        let (mut a, is_sender) = (
            Array::<usize>::new(ctx.team(), "a", 2 * PUTS)?,
            ctx.team().unit() == 0,
        );
        let (outcome, added) = peak_growth(|| {
            a.share(ctx, |h| {
                let puts = Vec::from_iter(
                    (PUTS..PUTS + usize::from(is_sender) * PUTS).map(|i| h.put_async(i, i)),
                );
                puts.into_iter().try_for_each(|put| put.wait())
            })
        });
        outcome?;
        assert!(is_sender || a.local().iter().copied().eq(PUTS..2 * PUTS));
        assert!(added <= 128 * PUTS, "{} bytes for each put", added / PUTS);
        assert!(
            ctx.team().counters().far_requests < PUTS as u64 / 100,
            "{:?}",
            ctx.team().counters()
        );
        Ok(())
    })
}

const WENT_ON: &str = "the first two units went on";

fn stopped_senders_hold_up_nobody(lane: &Lane) {
    let (lane, scratch) = (lane.on_hosts("1,1,1,1").unwrap(), Scratch::new());
    let stopped = scratch.join("stopped");
    let mut job = lane
        .program("transport::pressure::work_beside_stopped_senders")
        .arg(&stopped)
        .spawn();
    job.wait_for("all units have started");
    pause(300);
    assert!([2, 3].iter().all(|&rank| job.signal(rank, Signal::Stop)));
    std::fs::write(&stopped, "").unwrap();
    job.wait_for(WENT_ON);
    assert!(
        [2, 3]
            .iter()
            .all(|&rank| job.signal(rank, Signal::Continue))
    );
    job.finish().assert_success();
}

/// Threads swap long messages among all four units, so a stop finds some of those half sent.
fn work_beside_stopped_senders() -> Result<()> {
    let stopped = std::env::args().nth(1).expect("a path");
    dash::run(|ctx| {
        let (team, is_done) = (ctx.team(), AtomicBool::new(false));
        let pair = ctx.split_by_list(&[0, 1])?;
        announce_start(ctx)?;
        on_threads(4, |thread| match (thread, &pair) {
            (0, None) => Ok(()),
            (0, Some(pair)) => {
                while !Path::new(&stopped).exists() {
                    pause(10);
                }
                let ctx = pair.context("pair")?;
                (0..5).try_for_each(|_| swap_long_messages(&ctx))?;
                ctx.barrier()?;
                println!("{WENT_ON}");
                is_done.store(true, Relaxed);
                Ok(())
            }
            _ => {
                let ctx = team.context(thread)?;
                while ctx.all_reduce(u8::from(is_done.load(Relaxed)), u8::max)? == 0 {
                    swap_long_messages(&ctx)?;
                }
                Ok(())
            }
        })
        .map(drop)
    })
}

fn swap_long_messages(ctx: &Context) -> Result<()> {
    const LEN: usize = 4 << 20;
    let received = ctx.all_to_all(&vec![ctx.team().unit() as u8; LEN * ctx.team().size()])?;
    assert!(
        received
            .chunks(LEN)
            .enumerate()
            .all(|(unit, part)| part == vec![unit as u8; LEN])
    );
    Ok(())
}
