//! Settings reach the runtime, and each path and thread level gives the same results.

use dash::{Array, Builder, Context, Distribution, ErrorKind, Result, ThreadLevel};
use dash_system_tests::{Lane, launcher_rank};

use crate::harness::Case;
use crate::support::{fails, on_threads};

pub const CASES: &[Case] = &[
    case!(
        gets_use_rma_where_it_works,
        units = [3],
        env = [("DASH_RMA", "on")],
        on = [TwoHosts],
        when = has_windows
    ),
    case!(
        gets_use_messages,
        units = [3],
        env = [("DASH_RMA", "off")],
        on = [TwoHosts]
    ),
    case!(
        gets_use_messages,
        units = [3],
        env = [("DASH_RMA", "off"), ("DASH_SHARED_MEMORY", "off")],
        on = [InProcess, OneHost]
    ),
    case!(
        serialized_level,
        units = [3],
        env = [("DASH_THREAD_LEVEL", "serialized")],
        on = [OneHost, TwoHosts]
    ),
    case!(
        single_level,
        units = [3],
        env = [("DASH_THREAD_LEVEL", "single")],
        on = [OneHost, TwoHosts]
    ),
    job!(variables_are_read, on = [Alone]),
    job!(the_service_thread_may_have_a_core, on = [TwoHosts]),
    program!(keep_a_core_for_service),
    job!(units_agree_on_the_block_size, on = [TwoHosts]),
    job!(one_bad_value_stops_every_unit, on = [OneHost]),
    job!(
        rma_that_cannot_be_had_is_an_error,
        on = [TwoHosts],
        when = is_open_mpi
    ),
    job!(a_tight_binding_is_said_once, on = [OneHost]),
    program!(print_settings),
    program!(differ_in_block_size),
    program!(one_unit_wants_no_threads),
];

/// Open MPI 4 cannot make a window across hosts.
pub fn has_windows(lane: &Lane) -> bool {
    lane.mpi()
        .is_some_and(|mpi| !mpi.is_open_mpi() || mpi.survives_failures())
}

/// Reads, writes and counts across all units.
pub fn exercise(ctx: &Context, id: usize) -> Result<()> {
    const LEN: usize = 300_000;
    let mut a =
        Array::<usize>::with_distribution(ctx.team(), id, LEN, Distribution::BlockCyclic(40_000))?;
    dash::generate(ctx, &mut a, |i| i + id)?;
    assert!(
        a.read(ctx, |h| h.get_range(..))?
            .into_iter()
            .eq(id..LEN + id)
    );
    a.share(ctx, |h| {
        (0..50).try_for_each(|i| h.fetch_add(i * 6000, 1).map(drop))
    })?;
    assert_eq!(
        dash::sum(ctx, &a)?,
        LEN * (LEN - 1) / 2 + LEN * id + 50 * ctx.team().size()
    );
    Ok(())
}

fn exercise_on_threads(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    on_threads(4, |t| exercise(&team.context(t)?, t)).map(drop)
}

fn gets_use_rma_where_it_works(ctx: &Context) -> Result<()> {
    exercise_on_threads(ctx)?;
    let counters = ctx.team().counters();
    assert!(
        counters.rma_gets > 0 && (1..=32).contains(&counters.attachments),
        "{counters:?}"
    );
    Ok(())
}

fn gets_use_messages(ctx: &Context) -> Result<()> {
    exercise_on_threads(ctx)?;
    let counters = ctx.team().counters();
    assert!(
        counters.rma_gets == 0 && counters.far_requests > 0,
        "{counters:?}"
    );
    Ok(())
}

fn serialized_level(ctx: &Context) -> Result<()> {
    assert!(dash::is_threaded());
    assert_eq!(ctx.team().info().thread_level, ThreadLevel::Serialized);
    exercise_on_threads(ctx)
}

fn single_level(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    assert!(!dash::is_threaded());
    exercise(ctx, 0)?;
    fails(
        on_threads(1, |_| Array::<u8>::new(team, "elsewhere", 1)),
        ErrorKind::WrongThread,
        &["thread"],
    );
    for thread in std::fs::read_dir("/proc/self/task").into_iter().flatten() {
        let name = std::fs::read_to_string(thread?.path().join("comm")).unwrap_or_default();
        assert!(
            !name.starts_with("dash") && !name.starts_with("dart"),
            "the runtime started the thread {name}"
        );
    }
    exercise(ctx, 1)
}

fn variables_are_read(lane: &Lane) {
    let job = || lane.program("runtime::settings::print_settings");
    let outcome = job()
        .env("DASH_BLOCK_BYTES", "64 KiB")
        .env("DASH_THREADS", "5")
        .env("DASH_THREDS", "2")
        .run();
    outcome
        .assert_success()
        .assert_stdout("65536 bytes, 3 threads")
        .assert_stderr("DASH_THREDS");
    job()
        .env("DASH_BLOCK_BYTES", "lots")
        .run()
        .assert_failure()
        .assert_stderr("DASH_BLOCK_BYTES")
        .assert_stderr("lots");
}

fn print_settings() -> Result<()> {
    let info = Builder::new()
        .threads(3)
        .run(|ctx| Result::Ok(ctx.team().info()))?;
    println!("{} bytes, {} threads", info.block_bytes, info.threads);
    Ok(())
}

pub fn is_open_mpi(lane: &Lane) -> bool {
    lane.mpi().is_some_and(|mpi| mpi.is_open_mpi())
}

fn rma_that_cannot_be_had_is_an_error(lane: &Lane) {
    let job = lane
        .program("runtime::settings::print_settings")
        .ranks(2)
        .env("DASH_RMA", "on");
    let job = if lane.survives_failures() {
        job.fault_tolerant()
    } else {
        job
    };
    job.run()
        .assert_failure()
        .assert_stderr("DASH_RMA is on, but");
}

/// The program asks for three threads.
fn a_tight_binding_is_said_once(lane: &Lane) {
    let jobs = [true, false].map(|is_bound| {
        lane.program("runtime::settings::print_settings")
            .ranks(2)
            .bound(is_bound)
            .spawn()
    });
    let notices = jobs.map(|job| {
        job.finish()
            .assert_success()
            .stderr
            .matches("is bound to")
            .count()
    });
    assert_eq!(notices, [1, 0]);
}

fn units_agree_on_the_block_size(lane: &Lane) {
    lane.program("runtime::settings::differ_in_block_size")
        .ranks(2)
        .run()
        .assert_success();
}

fn differ_in_block_size() -> Result<()> {
    Builder::new()
        .block_bytes(4096 << (4 * launcher_rank().expect("a launcher")))
        .run(|ctx| {
            let sizes = ctx.all_gather(ctx.team().info().block_bytes)?;
            assert_eq!(sizes[0], sizes[1]);
            exercise(ctx, 0)
        })
}

fn one_bad_value_stops_every_unit(lane: &Lane) {
    lane.program("runtime::settings::one_unit_wants_no_threads")
        .ranks(2)
        .run()
        .assert_failure()
        .assert_stderr("DASH_THREADS");
}

fn one_unit_wants_no_threads() -> Result<()> {
    Builder::new()
        .threads(1 - launcher_rank().expect("a launcher"))
        .run(|ctx| ctx.barrier())
}

fn the_service_thread_may_have_a_core(lane: &Lane) {
    let job = |is_bound| {
        lane.program("runtime::settings::keep_a_core_for_service")
            .ranks(2)
            .bound(is_bound)
            .run()
    };
    job(false)
        .assert_success()
        .assert_stdout("cores left out of local work: 1");
    job(true)
        .assert_success()
        .assert_stdout("cores left out of local work: 0")
        .assert_stderr("is ignored");
}

fn keep_a_core_for_service() -> Result<()> {
    Builder::new().service_core(true).run(|ctx| {
        let cores = std::thread::available_parallelism()?.get();
        println!(
            "cores left out of local work: {}",
            cores - ctx.team().info().threads
        );
        exercise(ctx, 0)
    })
}
