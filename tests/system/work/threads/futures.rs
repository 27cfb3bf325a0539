//! `Team::spawn`, under a plain executor and under tokio.

use std::sync::Arc;

use dash::{Context, ErrorKind, Pending, Result, Shared, Team};
use dash_system_tests::Lane;

use super::{search, table};
use crate::harness::Case;
use crate::support::{block_on, fails, pause};

pub const CASES: &[Case] = &[
    case!(any_call_can_be_awaited, units = [1, 3], hosts = ["1,2,1"]),
    case!(a_panic_is_an_error, units = [2]),
    case!(
        tokio_tasks_run_in_any_order,
        units = [3],
        hosts = ["1,2,1"],
        scheduled = []
    ),
    case!(
        tokio_tasks_ask_a_service,
        units = [3],
        hosts = ["1,2,1"],
        scheduled = []
    ),
    job!(too_many_at_once_are_refused, on = [Alone]),
    program!(spawn_past_the_limit),
    case!(
        a_temporary_context_has_one_outcome,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
];

/// Starts call number `n`, whose result is `n`.
type Calls = Arc<dyn Fn(usize) -> Pending<usize> + Send + Sync>;

fn calls(ctx: &Context) -> Result<Calls> {
    let data = Arc::new((
        table(ctx, 100)?,
        Shared::<usize>::with_value(ctx, "zero", 0)?,
    ));
    let team = ctx.team().clone();
    Ok(Arc::new(move |n| {
        let data = data.clone();
        team.spawn(move |team: &Team| match n % 4 {
            0 => team.with_context(("call", n), |ctx| {
                Ok(dash::sum(ctx, &data.0.slice(n..=n))? / 3)
            }),
            1 => team.with_context(("call", n), |ctx| {
                Ok(search(ctx, &data.0, n)?.expect("it is there"))
            }),
            2 => team.with_context(("call", n), |ctx| ctx.broadcast(0, n + team.unit())),
            _ => Ok(n + data.1.fetch_add(0)?),
        })
    }))
}

fn shuffled(ctx: &Context, count: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    fastrand::Rng::with_seed(ctx.team().unit() as u64).shuffle(&mut order);
    order
}

pub fn any_call_can_be_awaited(ctx: &Context) -> Result<()> {
    let call = calls(ctx)?;
    for (n, pending) in Vec::from_iter(shuffled(ctx, 4).into_iter().map(|n| (n, call(n)))) {
        assert_eq!(block_on(pending)?, n);
    }
    ctx.barrier()
}

fn a_panic_is_an_error(ctx: &Context) -> Result<()> {
    let work = |ctx: &Context| {
        if ctx.team().unit() == 0 {
            panic!("out of cheese")
        } else {
            ctx.barrier()
        }
    };
    let pending = ctx
        .team()
        .spawn(move |team| team.with_context("doomed", work));
    fails(pending.wait(), ErrorKind::PeerFailed, &["out of cheese"]);
    ctx.barrier()
}

fn too_many_at_once_are_refused(lane: &Lane) {
    lane.program("work::threads::futures::spawn_past_the_limit")
        .run()
        .assert_success();
}

fn spawn_past_the_limit() -> Result<()> {
    static GATE: std::sync::RwLock<()> = std::sync::RwLock::new(());
    dash::run(|ctx| {
        let (closed, spawn) = (GATE.write(), || {
            ctx.team().spawn(|_| Ok(GATE.read().is_ok()))
        });
        let waiting = Vec::from_iter((0..8192).map(|_| spawn()));
        fails(spawn().wait(), ErrorKind::Exhausted, &["8192"]);
        drop(closed);
        waiting
            .into_iter()
            .try_for_each(|pending| pending.wait().map(drop))?;
        spawn().wait().map(drop)
    })
}

/// On an executor with one thread, and on one with two.
fn under_tokio<F: Future<Output = Result<()>> + Send + 'static>(
    ctx: &Context,
    task: impl Fn(usize) -> F,
) -> Result<()> {
    use tokio::runtime::Builder;
    for runtime in [
        Builder::new_current_thread().build()?,
        Builder::new_multi_thread().worker_threads(2).build()?,
    ] {
        let tasks = Vec::from_iter(
            shuffled(ctx, 60)
                .into_iter()
                .map(|n| runtime.spawn(task(n))),
        );
        tasks
            .into_iter()
            .try_for_each(|task| runtime.block_on(task).expect("no task panics"))?;
    }
    ctx.barrier()
}

fn tokio_tasks_run_in_any_order(ctx: &Context) -> Result<()> {
    let call = calls(ctx)?;
    under_tokio(ctx, |n| {
        let call = call.clone();
        async move { call(n).await.map(|result| assert_eq!(result, n)) }
    })
}

fn tokio_tasks_ask_a_service(ctx: &Context) -> Result<()> {
    let table = table(ctx, 100)?;
    dash::serve(
        ctx,
        |ctx, &query| search(ctx, &table, query),
        |service| {
            under_tokio(ctx, |n| {
                let service = service.clone();
                async move {
                    service
                        .ask_async(&n)
                        .await
                        .map(|hit| assert_eq!(hit, Some(n)))
                }
            })
        },
    )
}

pub fn a_temporary_context_has_one_outcome(ctx: &Context) -> Result<()> {
    let (table, team) = (table(ctx, 100)?, ctx.team());
    for late in 0..team.size() {
        pause(if team.unit() == late { 20 } else { 0 });
        let dropped = dash::find_if_async(&team.context("q")?, &table, |&x| x == 30);
        fails(dropped.wait(), ErrorKind::Cancelled, &["\"q\"", "Keep it"]);
        // This temporary lives to the end of the statement.
        assert_eq!(
            dash::find_if_async(&team.context("q")?, &table, |&x| x == 30).wait()?,
            Some(10)
        );
    }
    Ok(())
}
