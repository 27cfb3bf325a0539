//! Jobs that look stuck for longer than a deadlock takes to be found, and then go on.
#![allow(unsafe_code)]

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};
use std::thread::Thread;
use std::time::{Duration, Instant};

use dash::{Array, Context, Result, Shared};
use dash_system_tests::{Lane, Running, Signal};

use super::{job, run};
use crate::engine::failures::announce_start;
use crate::harness::Case;
use crate::support::argument;

pub const CASES: &[Case] = &[
    job!(a_slow_unit_is_spared, on = [InProcess, OneHost, TwoHosts]),
    program!(be_slow),
    job!(
        a_main_thread_is_not_taken_for_a_test_harness,
        on = [InProcess]
    ),
    program!(feed_a_simulation_late),
    job!(a_suspended_rank_is_spared),
    job!(a_rank_in_a_debugger_is_spared, on = [OneHost]),
    program!(work_until_disturbed),
    job!(a_slow_link_is_spared, on = [TwoHosts]),
    program!(fetch_over_a_slow_link),
];

/// A deadlock is found in under 3 s.
const LONG: Duration = Duration::from_secs(5);

const SCENARIOS: [fn(&Context) -> Result<()>; 12] = [
    |ctx| hold_up_a_barrier(ctx, compute),
    |ctx| hold_up_a_barrier(ctx, || std::thread::sleep(LONG)),
    |ctx| hold_up_a_barrier(ctx, wait_with_a_timeout),
    |ctx| hold_up_a_barrier(ctx, read_a_pipe),
    |ctx| hold_up_a_barrier(ctx, sleep_in_rayon),
    |ctx| hold_up_a_barrier(ctx, sleep_in_tokio),
    |ctx| hold_up_a_barrier(ctx, pass_a_baton_down_short_lived_threads),
    |ctx| hold_up_a_barrier(ctx, wait_for_a_signal),
    sleep_in_an_asynchronous_reduction,
    sleep_in_a_mailbox_handler,
    idle_in_a_service,
    write_a_word_late,
];

fn a_slow_unit_is_spared(lane: &Lane) {
    let start = |index| job(lane, "engine::deadlocks::spared::be_slow", index).spawn();
    for job in (0..SCENARIOS.len()).map(start).collect::<Vec<_>>() {
        job.finish().assert_success();
    }
}

fn be_slow() -> Result<()> {
    run(SCENARIOS[argument(0)])
}

fn hold_up_a_barrier(ctx: &Context, delay: fn()) -> Result<()> {
    if ctx.team().unit() == 1 {
        delay();
    }
    ctx.barrier()
}

fn compute() {
    let start = Instant::now();
    while start.elapsed() < LONG {
        std::thread::yield_now();
    }
}

fn wait_with_a_timeout() {
    let (_sender, receiver) = mpsc::channel::<()>();
    receiver.recv_timeout(LONG).expect_err("nothing is sent");
}

fn read_a_pipe() {
    let mut child = Command::new("sleep")
        .arg(LONG.as_secs().to_string())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_to_end(&mut Vec::new())
        .unwrap();
    child.wait().unwrap();
}

fn sleep_in_rayon() {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    pool.install(|| std::thread::sleep(LONG));
}

fn sleep_in_tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()
        .unwrap();
    runtime
        .block_on(runtime.spawn(async { tokio::time::sleep(LONG).await }))
        .unwrap();
}

/// The thread at work is never the same twice.
fn pass_a_baton_down_short_lived_threads() {
    fn pass(until: Instant, done: mpsc::Sender<()>) {
        if Instant::now() < until {
            std::thread::sleep(Duration::from_millis(1));
            std::thread::spawn(move || pass(until, done));
        } else {
            done.send(()).unwrap();
        }
    }
    let (done, receiver) = mpsc::channel();
    pass(Instant::now() + LONG, done);
    receiver.recv().unwrap();
}

fn wait_for_a_signal() {
    static WAITER: OnceLock<Thread> = OnceLock::new();
    static HAS_COME: AtomicBool = AtomicBool::new(false);
    extern "C" fn wake(_signal: i32) {
        HAS_COME.store(true, SeqCst);
        WAITER.get().into_iter().for_each(Thread::unpark);
    }
    WAITER.set(std::thread::current()).unwrap();
    // SAFETY: the handler only uses atomics and a futex, and the alarm touches no memory.
    unsafe {
        libc::signal(
            libc::SIGALRM,
            wake as extern "C" fn(i32) as libc::sighandler_t,
        );
        libc::alarm(LONG.as_secs() as u32);
    }
    while !HAS_COME.load(SeqCst) {
        std::thread::park();
    }
}

/// The operation runs on the service thread, while the unit's own sleeps in an executor.
fn sleep_in_an_asynchronous_reduction(ctx: &Context) -> Result<()> {
    let is_slow = AtomicBool::new(ctx.team().unit() == 0);
    if ctx.team().unit() > 0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    let sum = ctx.all_reduce_async(1, move |a, b| {
        if is_slow.swap(false, SeqCst) {
            std::thread::sleep(LONG);
        }
        a + b
    });
    assert_eq!(crate::support::block_on(sum)?, 3);
    ctx.barrier()
}

/// The handler runs within the wait at the phase's end, and each call is short.
fn sleep_in_a_mailbox_handler(ctx: &Context) -> Result<()> {
    const CALLS: u32 = 100;
    let me = ctx.team().unit();
    let handle = |&left: &u32, mailer: &mut dash::Mailer<'_, u32>| {
        std::thread::sleep(LONG / CALLS);
        if left > 1 {
            mailer.send(me, &(left - 1))
        } else {
            Ok(())
        }
    };
    dash::mailbox(ctx, handle, |mailer| {
        if me == 0 {
            mailer.send(1, &CALLS)
        } else {
            Ok(())
        }
    })
}

/// All workers are idle, and the one client waits for a request from outside.
fn idle_in_a_service(ctx: &Context) -> Result<()> {
    let add_up = |ctx: &Context, &value: &u32| ctx.all_reduce(value, |a, b| a + b);
    dash::serve(ctx, add_up, |service| {
        if ctx.team().unit() == 2 {
            read_a_pipe();
            assert_eq!(service.ask(&5)?, 15);
        }
        Ok(())
    })
}

/// Unit 0 has the word, and waits for it as the far unit 2 does.
fn write_a_word_late(ctx: &Context) -> Result<()> {
    let flag = Shared::<u32>::new(ctx.team(), "flag")?;
    if ctx.team().unit() == 1 {
        std::thread::sleep(LONG);
        flag.store(1)?;
    }
    flag.wait_until(|word| word == 1)?;
    ctx.barrier()
}

fn a_main_thread_is_not_taken_for_a_test_harness(lane: &Lane) {
    lane.program("engine::deadlocks::spared::feed_a_simulation_late")
        .run()
        .assert_success();
}

/// This program lies in `deps` and names its thread, as a `#[test]` does.
fn feed_a_simulation_late() -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let receiver = std::sync::Mutex::new(receiver);
    let simulate = move || {
        dash::run_in_process(1, |_| {
            receiver.lock().unwrap().recv().map_err(dash::Error::other)
        })
    };
    let simulation = std::thread::Builder::new()
        .name("simulation".into())
        .spawn(simulate)?;
    std::thread::sleep(LONG);
    sender.send(()).unwrap();
    simulation.join().unwrap().map(drop)
}

/// Starts a job that works for some seconds, and lets `hold` keep one of its ranks from running.
fn disturb(lane: &Lane, hold: impl FnOnce(&Running)) {
    let mut job = lane
        .program("engine::deadlocks::spared::work_until_disturbed")
        .ranks(3)
        .spawn();
    job.wait_for("all units have started");
    hold(&job);
    job.finish().assert_success();
}

fn a_suspended_rank_is_spared(lane: &Lane) {
    disturb(lane, |job| {
        assert!(job.signal(1, Signal::Stop));
        std::thread::sleep(LONG);
        assert!(job.signal(1, Signal::Continue));
    });
}

/// As gdb does in its non-stop mode, this stops one thread, and the service thread goes on.
fn a_rank_in_a_debugger_is_spared(lane: &Lane) {
    disturb(lane, |job| {
        let thread = job.pid_of(1).expect("the rank runs") as libc::pid_t;
        // SAFETY: these requests read and write no memory.
        let trace = |request| {
            assert_eq!(
                unsafe { libc::ptrace(request, thread, 0, 0) },
                0,
                "request {request}"
            )
        };
        trace(libc::PTRACE_SEIZE);
        trace(libc::PTRACE_INTERRUPT);
        std::thread::sleep(LONG);
        trace(libc::PTRACE_DETACH);
    });
}

/// Ends after the first barrier that has taken long.
fn work_until_disturbed() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        let mut last = Instant::now();
        while ctx.all_reduce(
            std::mem::replace(&mut last, Instant::now())
                .elapsed()
                .as_secs(),
            u64::max,
        )? < 4
        {}
        Ok(())
    })
}

fn a_slow_link_is_spared(lane: &Lane) {
    let lane = lane.isolated().expect("hosts of its own");
    lane.hosts()
        .expect("two hosts")
        .slow_links(1)
        .expect("slow links");
    lane.program("engine::deadlocks::spared::fetch_over_a_slow_link")
        .ranks(2)
        .run()
        .assert_success();
}

/// Every thread waits in DASH, while a megabit a second passes.
fn fetch_over_a_slow_link() -> Result<()> {
    dash::run(|ctx| {
        let half = LONG.as_secs() as usize * 125_000 + 100_000;
        let mut array = Array::<u8>::new(ctx.team(), "array", 2 * half)?;
        dash::fill(ctx, &mut array, 7)?;
        let start = Instant::now();
        let wanted = if ctx.team().unit() == 0 {
            half..2 * half
        } else {
            0..0
        };
        let fetched = array.read(ctx, |all| all.get_range(wanted))?;
        assert!(fetched.iter().all(|&byte| byte == 7));
        assert!(
            start.elapsed() > LONG - Duration::from_secs(1),
            "the link was too fast to prove anything"
        );
        Ok(())
    })
}
