//! `serve`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dash::{Array, Context, Error, ErrorKind, Result, serve};
use dash_system_tests::{Lane, Signal};

use super::{is_last, search, table, without_leaks};
use crate::engine::failures::{announce_start, assert_fails_soon};
use crate::engine::stalls::processor_time;
use crate::harness::Case;
use crate::support::{fails, fails_everywhere, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(
        many_ask_at_once,
        units = [1, 3, 7],
        hosts = ["1,2,1", "3,2,2:round-robin"]
    ),
    case!(slices_and_strings_travel, units = [3], hosts = ["1,2,1"]),
    case!(
        a_handlers_failure_goes_to_its_asker,
        units = [1, 3],
        hosts = ["1,2,1"]
    ),
    case!(it_stops_in_order, units = [1, 3], hosts = ["1,2,1"]),
    case!(failing_clients_stop_it, units = [3], hosts = ["1,2,1"]),
    case!(types_must_agree, units = [2]),
    job!(an_idle_service_sleeps_and_is_no_stall),
    program!(serve_idly),
    job!(a_question_to_a_stopped_rank_times_out),
    program!(ask_for_ever),
];

pub fn ask_from_threads(ctx: &Context, clients: usize, queries_each: usize) -> Result<()> {
    let (table, me) = (table(ctx, 300)?, ctx.team().unit());
    ctx.set_workers(1 + me % 3);
    serve(
        ctx,
        |ctx, &query| search(ctx, &table, query),
        |service| {
            let ask = |query: usize| {
                service
                    .ask(&query)
                    .map(|hit| assert_eq!(hit, (query < 300).then_some(query)))
            };
            on_threads(clients, |client| {
                (0..queries_each).try_for_each(|n| ask(50 * me + 7 * client + n))
            })
            .map(drop)
        },
    )
}

fn many_ask_at_once(ctx: &Context) -> Result<()> {
    without_leaks(ctx, || ask_from_threads(ctx, 3, 10))
}

fn slices_and_strings_travel(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let total =
        |ctx: &Context, values: &[u64]| ctx.all_reduce(values.iter().sum::<u64>(), |a, b| a + b);
    serve(ctx, total, |service| {
        for len in [0, 3 + me, 1 << 17] {
            assert_eq!(service.ask(&vec![2; len])?, (2 * len * units) as u64);
        }
        fails(
            service.ask(&vec![0; 1 + (1 << 17)]),
            ErrorKind::InvalidArgument,
            &["1048584", "limit is 1048576"],
        );
        Result::Ok(())
    })?;
    let echo = serve(
        ctx,
        |_, text: &str| Ok(text.to_uppercase()),
        |service| service.ask(&format!("né {me}")),
    )?;
    assert_eq!(echo, format!("NÉ {me}"));
    Ok(())
}

pub fn a_handlers_failure_goes_to_its_asker(ctx: &Context) -> Result<()> {
    let handler = |ctx: &Context, &question: &u32| match question {
        1 if is_last(ctx) => Err(Error::other("bad question")),
        // No message, as this happens in thousands of schedules.
        2 if is_last(ctx) => std::panic::resume_unwind(Box::new("worse question")),
        _ => Ok(Array::<u8>::new(ctx.team(), "scratch", 10)?.len()),
    };
    serve(ctx, handler, |service| {
        let [bad, worse, good] = [1, 2, 3].map(|question| service.ask_async(&question));
        assert!(bad.wait().unwrap_err().to_string().contains("bad question"));
        fails(worse.wait(), ErrorKind::PeerFailed, &["worse question"]);
        good.wait().map(|len| assert_eq!(len, 10))
    })
}

/// Each unit asks more than may be out at a time, and does not wait.
fn it_stops_in_order(ctx: &Context) -> Result<()> {
    let handled = AtomicUsize::new(0);
    let count = |ctx: &Context, _: &()| ctx.barrier().map(|()| handled.fetch_add(1, SeqCst));
    let (service, last) = serve(ctx, count, |service| {
        (0..99).for_each(|_| drop(service.ask_async(&())));
        Result::Ok((service.clone(), service.ask_async(&())))
    })?;
    assert_eq!(handled.into_inner(), 100 * ctx.team().size());
    last.wait()?;
    fails(service.ask(&()), ErrorKind::Cancelled, &["has stopped"]);
    ctx.barrier()
}

/// One unit would ask for ever, and one waits for the failed unit.
pub fn failing_clients_stop_it(ctx: &Context) -> Result<()> {
    let outcome = serve(
        ctx,
        |ctx, _: &u8| ctx.barrier(),
        |service| match ctx.team().unit() {
            0 => std::iter::repeat_with(|| service.ask(&0).inspect(|()| pause(1))).collect(),
            1 => service.ask(&0).and(Err(Error::other("no more input"))),
            _ => Array::<u8>::new(ctx.team(), "never", 1).map(drop),
        },
    );
    fails(
        outcome,
        if ctx.team().unit() == 1 {
            ErrorKind::Other
        } else {
            ErrorKind::PeerFailed
        },
        &["no more input"],
    );
    ctx.barrier()
}

fn types_must_agree(ctx: &Context) -> Result<()> {
    let outcome = match is_last(ctx) {
        true => serve(ctx, |_, _: &u32| Ok(()), |_| Ok(())),
        false => serve(ctx, |_, _: &f32| Ok(()), |_| Ok(())),
    };
    fails_everywhere(
        ctx,
        outcome,
        ErrorKind::Mismatch,
        &["type of the questions", "u32", "f32"],
    )
}

fn an_idle_service_sleeps_and_is_no_stall(lane: &Lane) {
    let job = lane.program("work::threads::services::serve_idly").ranks(3);
    let outcome = job
        .env("DASH_STALL_REPORT", "2500ms")
        .env("DASH_TIMEOUT", "3s")
        .run();
    assert!(
        !outcome.assert_success().stderr.contains("has waited"),
        "{outcome}"
    );
}

fn serve_idly() -> Result<()> {
    dash::run(|ctx| {
        ctx.set_workers(4);
        let before = processor_time()?;
        serve(
            ctx,
            |ctx, _: &u8| ctx.barrier(),
            |service| {
                pause(if ctx.team().unit() == 1 { 4500 } else { 0 });
                service.ask(&0)
            },
        )?;
        let burnt = processor_time()? - before;
        assert!(
            burnt < Duration::from_millis(700),
            "4.5 idle seconds took {burnt:?} of processor time"
        );
        Ok(())
    })
}

/// Unit 0 orders the questions, so with it stopped no handler runs, and only the asker waits.
fn a_question_to_a_stopped_rank_times_out(lane: &Lane) {
    let job = lane
        .program("work::threads::services::ask_for_ever")
        .ranks(2);
    let mut job = job
        .env("DASH_TIMEOUT", "2s")
        .env("DASH_GRACE", "500ms")
        .spawn();
    job.wait_for("all units have started");
    assert!(job.signal(0, Signal::Stop));
    assert_fails_soon(job)
        .assert_stderr("DASH_TIMEOUT")
        .assert_stderr("in ask on")
        .assert_stderr("cut off): unit 0");
}

fn ask_for_ever() -> Result<()> {
    dash::run(|ctx| {
        serve(
            ctx,
            |_, _: &u8| Ok(()),
            |service| {
                announce_start(ctx)?;
                std::iter::repeat_with(|| service.ask(&0).inspect(|()| pause(300))).collect()
            },
        )
    })
}
