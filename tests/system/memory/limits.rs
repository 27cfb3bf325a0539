//! The memory of nodes and cgroups, the limits of `ulimit`, and what MPI's window is shown.

use dash::{Array, Context, ErrorKind, Result, SharedArray};
use dash_system_tests::{Job, Lane, Outcome, Scratch};

use crate::harness::Case;
use crate::memory::heap::shared_kib;
use crate::runtime::settings::{exercise, has_windows};
use crate::runtime::start_up::{through_shell, user_namespaces};
use crate::support::{argument, fails, fails_everywhere, leave_private_memory, lower_limit};
use crate::transport::spy::Spy;

pub const CASES: &[Case] = &[
    job!(
        each_cgroup_is_judged_by_its_own_limit,
        needs = user_namespaces
    ),
    job!(
        many_arrays_are_said_and_keep_working,
        on = [OneHost],
        needs = user_namespaces
    ),
    job!(
        arrays_of_all_teams_and_units_count,
        on = [OneHost],
        needs = user_namespaces
    ),
    job!(
        a_file_size_limit_falls_back_to_messages,
        on = [OneHost],
        when = starts_with_small_files
    ),
    job!(
        a_file_past_the_limit_is_an_error,
        on = [OneHost],
        when = starts_with_small_files
    ),
    job!(
        an_address_space_limit_falls_back_to_messages,
        on = [OneHost]
    ),
    job!(memory_past_a_process_limit_is_an_error, on = [OneHost]),
    job!(
        private_memory_past_its_limit_is_an_error,
        on = [OneHost],
        when = starts_with_small_files
    ),
    job!(buffers_past_a_process_limit_are_errors, on = [OneHost]),
    job!(
        few_descriptors_fall_back_to_messages,
        on = [OneHost],
        when = |_| cfg!(feature = "mpi")
    ),
    job!(few_threads_leave_the_work_to_one, on = [Alone]),
    case!(
        dropping_commits_nothing,
        units = [2],
        env = [("DASH_HUGE_PAGES", "off")],
        on = [OneHost, TwoHosts]
    ),
    case!(
        regions_come_and_go,
        units = [2],
        env = [("DASH_RMA", "on"), ("DASH_HUGE_PAGES", "off")],
        on = [TwoHosts],
        when = has_windows
    ),
    job!(
        a_large_part_is_attached_as_it_is,
        on = [TwoHosts],
        when = has_windows
    ),
    program!(use_arrays),
    program!(fit_the_small_cgroup_then_exceed_it),
    program!(allocate_apart),
    program!(write_a_file),
    program!(be_refused),
    program!(run_out_of_buffers),
    #[cfg(feature = "mpi")]
    program!(start_with_few_descriptors),
    program!(run_out_of_threads),
];

const MIB: usize = 1 << 20;
const UNMAPPED: &str = "so it uses messages";

/// An array with `mebibytes` on each unit.
fn allocate(ctx: &Context, id: usize, mebibytes: usize) -> Result<Array<u64>> {
    Array::new(ctx.team(), id, mebibytes * MIB / 8 * ctx.team().size())
}

/// Writes to both ends of every part, by every path, and reads them back.
fn touch_ends(ctx: &Context, array: &mut Array<u64>) -> Result<()> {
    let (units, part) = (ctx.team().size(), array.local().len());
    assert_eq!((array.local()[0], array.local()[part - 1]), (0, 0));
    array.local_mut()[0] = 1 + ctx.team().unit() as u64;
    array.share(ctx, |h| {
        (1..=units).try_for_each(|unit| h.fetch_add(unit * part - 1, 1).map(drop))
    })?;
    array.read(ctx, |h| {
        for unit in 0..units {
            assert_eq!(
                (h.get(unit * part)?, h.get((unit + 1) * part - 1)?),
                (1 + unit as u64, units as u64)
            );
            // Between nodes, MPI would move so long a range from where it lies.
            let long = h.get_range(unit * part + 1..unit * part + MIB / 16)?;
            assert!(long.iter().all(|&word| word == 0));
        }
        Ok(())
    })
}

/// Takes the number of arrays, and the MiB of each on a unit.
fn use_arrays() -> Result<()> {
    dash::Builder::new()
        .huge_pages(false)
        .threads(1)
        .run(|ctx| {
            let mut arrays = (0..argument(0))
                .map(|id| allocate(ctx, id, argument(1)))
                .collect::<Result<Vec<_>>>()?;
            // A new context, an algorithm and a pointer each reach the neighbours' memory in their
            // own way.
            let ctx = &ctx.team().context("later")?;
            arrays
                .iter_mut()
                .try_for_each(|array| touch_ends(ctx, array))?;
            exercise(ctx, 99)?;
            drop(arrays);
            let own = SharedArray::<u64>::new_local(ctx.team(), argument(1) * MIB / 8)?;
            for pointer in ctx.all_gather(own.ptr(5)?)? {
                SharedArray::open(ctx.team(), pointer)?.fetch_add(0, 1)?;
            }
            ctx.barrier()?;
            assert_eq!(own.get(5)?, ctx.team().size() as u64);
            Ok(())
        })
}

/// Directories that pose as cgroups. The kernel enforces none of them.
struct Cgroups(Scratch);

impl Cgroups {
    fn with_mebibytes(limits: &[usize]) -> Self {
        let files = Scratch::new();
        for (group, limit) in limits.iter().enumerate() {
            let root = files.join(group.to_string());
            std::fs::create_dir_all(root.join("memory")).expect("a directory");
            // The machine's kernel decides which version of cgroups is read.
            for file in ["memory.max", "memory/memory.limit_in_bytes"] {
                std::fs::write(root.join(file), format!("{}\n", limit * MIB)).expect("a file");
            }
        }
        Cgroups(files)
    }

    /// `group` is a shell expression in `RANK`.
    fn job<'a>(&self, lane: &'a Lane, group: &str, program: &str) -> Job<'a> {
        let mount = format!(
            "mount --bind {}/$(({group})) /sys/fs/cgroup",
            self.0.display()
        );
        through_shell(
            lane,
            &format!("exec unshare --mount sh -c \"{mount} && exec $0 $*\""),
            program,
        )
    }
}

/// On hosts of its own a job may mount, with or without root.
fn isolated(lane: &Lane) -> Lane {
    lane.isolated().expect("namespaces")
}

fn each_cgroup_is_judged_by_its_own_limit(lane: &Lane) {
    let (cgroups, lane) = (Cgroups::with_mebibytes(&[1024, 128]), isolated(lane));
    let outcome = cgroups
        .job(
            &lane,
            "RANK / 4",
            "memory::limits::fit_the_small_cgroup_then_exceed_it",
        )
        .ranks(5)
        .run();
    assert!(
        !outcome.assert_success().stderr.contains("have allocated"),
        "{outcome}"
    );
}

fn fit_the_small_cgroup_then_exceed_it() -> Result<()> {
    dash::run(|ctx| {
        let (info, is_small) = (ctx.team().info(), ctx.team().unit() == 4);
        assert_eq!(
            (info.memory_bytes >> 20, info.own_memory_bytes >> 20),
            (128, if is_small { 128 } else { 1024 })
        );
        touch_ends(ctx, &mut allocate(ctx, 0, 64)?)?;
        fails_everywhere(
            ctx,
            allocate(ctx, 1, 130),
            ErrorKind::OutOfMemory,
            &["unit 4", "128.0 MiB"],
        )?;
        let team = ctx.split(is_small.into(), 0)?;
        if is_small {
            Ok(())
        } else {
            touch_ends(&team.context(0)?, &mut allocate(&team.context(1)?, 2, 200)?)
        }
    })
}

fn warnings(outcome: &Outcome) -> [usize; 2] {
    ["nearly all of", "more than"].map(|text| outcome.assert_success().stderr.matches(text).count())
}

fn many_arrays_are_said_and_keep_working(lane: &Lane) {
    let (cgroups, lane) = (Cgroups::with_mebibytes(&[1024]), isolated(lane));
    let job = |args: [&str; 2]| {
        cgroups
            .job(&lane, "0", "memory::limits::use_arrays")
            .ranks(4)
            .args(args)
    };
    let outcome = job(["4", "250"]).run();
    assert_eq!(
        warnings(outcome.assert_stderr("1.0 GiB of memory")),
        [1, 1],
        "{outcome}"
    );
    assert_eq!(warnings(&job(["4", "50"]).run()), [0, 0]);
    assert!(warnings(&job(["4", "100"]).env("DASH_SHARED_MEMORY", "off").run())[1] > 0);
}

fn arrays_of_all_teams_and_units_count(lane: &Lane) {
    let (cgroups, lane) = (Cgroups::with_mebibytes(&[1024]), isolated(lane));
    let outcome = cgroups
        .job(&lane, "0", "memory::limits::allocate_apart")
        .ranks(2)
        .run();
    assert_eq!(
        warnings(outcome.assert_stderr("about 1.2 GiB")),
        [0, 1],
        "{outcome}"
    );
}

fn allocate_apart() -> Result<()> {
    dash::run(|ctx| {
        let team = ctx.split(ctx.team().unit(), 0)?;
        // What has been dropped does not count.
        drop(SharedArray::<u8>::new_local(ctx.team(), 400 * MIB)?);
        ctx.barrier()?;
        let _collective = (ctx.team().unit() == 0)
            .then(|| Array::<u8>::new(&team, "own", 600 * MIB))
            .transpose()?;
        let _local = (ctx.team().unit() == 1)
            .then(|| SharedArray::<u8>::new_local(&team, 600 * MIB))
            .transpose()?;
        ctx.barrier()
    })
}

/// Sizes in `limit` are in KiB.
fn under<'a>(lane: &'a Lane, limit: &str, program: &str) -> Job<'a> {
    // Intel MPI's own shared memory does not fit the limits on address space.
    through_shell(lane, &format!("ulimit {limit} && exec $0 $*"), program)
        .ranks(2)
        .env("I_MPI_FABRICS", "ofi")
}

/// Under `ulimit -f`, Intel MPI dies in `MPI_Init`, with or without DASH.
fn starts_with_small_files(lane: &Lane) -> bool {
    lane.mpi().is_some_and(|mpi| !mpi.is_intel())
}

fn a_file_size_limit_falls_back_to_messages(lane: &Lane) {
    let outcome = under(lane, "-f 1048576", "memory::limits::use_arrays")
        .args(["1", "600"])
        .run();
    outcome
        .assert_success()
        .assert_stderr("`ulimit -f` (now 1.0 GiB)");
    assert_eq!(outcome.stderr.matches(UNMAPPED).count(), 1, "{outcome}");
    // Not even the control area fits.
    let outcome = under(lane, "-f 15360", "memory::limits::use_arrays")
        .args(["1", "1"])
        .env("UCX_TLS", "tcp,self")
        .run();
    outcome
        .assert_success()
        .assert_stderr("cannot share memory")
        .assert_stderr("`ulimit -f` (now 15.0 MiB)");
}

fn a_file_past_the_limit_is_an_error(lane: &Lane) {
    let files = Scratch::new();
    let outcome = under(lane, "-f 65536", "memory::limits::write_a_file")
        .env("FILE", files.join("a.npy"))
        .run();
    outcome
        .assert_success()
        .assert_stderr("cannot grow past `ulimit -f`");
}

fn write_a_file() -> Result<()> {
    dash::run(|ctx| {
        let file = dash::io::Npy::new(std::env::var("FILE").expect("a path"));
        fails_everywhere(
            ctx,
            file.write(ctx, &allocate(ctx, 0, 33)?),
            ErrorKind::Io,
            &["a.npy"],
        )
    })
}

fn an_address_space_limit_falls_back_to_messages(lane: &Lane) {
    let outcome = under(lane, "-v 2097152", "memory::limits::use_arrays")
        .ranks(8)
        .args(["1", "130"])
        .run();
    outcome
        .assert_success()
        .assert_stderr("`ulimit -v` (now 2.0 GiB)");
    assert_eq!(outcome.stderr.matches(UNMAPPED).count(), 1, "{outcome}");
}

fn memory_past_a_process_limit_is_an_error(lane: &Lane) {
    under(lane, "-v 2097152", "memory::limits::be_refused")
        .run()
        .assert_success()
        .assert_stdout("`ulimit -v`");
    let job = under(lane, "-v 2097152", "memory::limits::be_refused").env("DASH_BLOCK_BYTES", "1G");
    job.run()
        .assert_failure()
        .assert_stderr("DASH_BLOCK_BYTES")
        .assert_stderr("`ulimit -v`");
}

/// `-d` counts private memory alone, which is what lies beyond `-f`.
fn private_memory_past_its_limit_is_an_error(lane: &Lane) {
    let job = under(lane, "-d 1048576 -f 1048576", "memory::limits::be_refused");
    job.run()
        .assert_success()
        .assert_stdout("`ulimit -d` (now 1.0 GiB)");
}

fn be_refused() -> Result<()> {
    dash::run(|ctx| {
        let refused = allocate(ctx, 0, 1100).inspect_err(|error| println!("{error}"));
        fails_everywhere(ctx, refused, ErrorKind::OutOfMemory, &["ulimit"])?;
        touch_ends(ctx, &mut allocate(ctx, 0, 10)?)
    })
}

fn buffers_past_a_process_limit_are_errors(lane: &Lane) {
    lane.program("memory::limits::run_out_of_buffers")
        .ranks(2)
        .run()
        .assert_success();
}

/// The last unit is left 56 MiB of private memory, and each refused call needs 80 MiB or more.
fn run_out_of_buffers() -> Result<()> {
    dash::Builder::new().threads(1).run(|ctx| {
        let new = |id| Array::<[u64; 512]>::new(ctx.team(), id, 2 * 80 * MIB / 4096);
        let (mut a, mut b) = (new("a")?, new("b")?);
        if ctx.team().unit() == 1 {
            leave_private_memory(56 * MIB);
        }
        let refused = |outcome| {
            fails_everywhere(
                ctx,
                outcome,
                ErrorKind::OutOfMemory,
                &["unit 1", "`ulimit -d`"],
            )
        };
        refused(dash::sort(ctx, &mut a))?;
        refused(dash::collect(ctx, &a).map(drop))?;
        refused(dash::histogram(ctx, &a, 10 * MIB, |_| 0).map(drop))?;
        // This one needs only a bit for each element.
        assert_eq!(dash::copy_if(ctx, &a, &mut b, |_| true)?, a.len());
        Ok(())
    })
}

fn few_descriptors_fall_back_to_messages(lane: &Lane) {
    let outcome = lane
        .program("memory::limits::start_with_few_descriptors")
        .ranks(4)
        .run();
    outcome
        .assert_success()
        .assert_stderr("cannot share memory")
        .assert_stderr("`ulimit -n`");
}

/// MPI starts first, as it needs an unknown number itself. Two are then left, and the node's heaps
/// take four.
#[cfg(feature = "mpi")]
fn start_with_few_descriptors() -> Result<()> {
    use std::os::fd::AsRawFd;
    let (universe, _) = dash::mpi::initialize_with_threading(dash::mpi::Threading::Multiple)
        .expect("the first start");
    let third_free =
        [(); 3].map(|()| std::fs::File::open("/dev/null").expect("a descriptor"))[2].as_raw_fd();
    lower_limit(libc::RLIMIT_NOFILE as _, third_free as usize);
    dash::Builder::new().run_on(&universe.world(), |ctx| {
        lower_limit(libc::RLIMIT_NOFILE as _, 1024);
        exercise(ctx, 0)
    })
}

fn few_threads_leave_the_work_to_one(lane: &Lane) {
    let outcome = lane
        .program("memory::limits::run_out_of_threads")
        .env("DASH_THREADS", "3")
        .run();
    outcome
        .assert_success()
        .assert_stderr("stays on one thread")
        .assert_stderr("`ulimit -u` (now 1)");
}

/// No thread can be started for the pool or for work items, nor for closing MPI.
fn run_out_of_threads() -> Result<()> {
    // Root is exempt from the limit, so it poses as `nobody`. For other users these calls do
    // nothing.
    // SAFETY: they take no pointers.
    let become_user = |user| _ = unsafe { libc::setresuid(user, user, 0) };
    let outcome = dash::run(|ctx| {
        become_user(65534);
        lower_limit(libc::RLIMIT_NPROC as _, 1);
        ctx.set_policy(dash::Policy::Parallel);
        ctx.set_workers(3);
        assert_eq!(
            dash::par_map(ctx, 0..5, |ctx, _| ctx.barrier())?
                .into_iter()
                .flatten()
                .count(),
            5
        );
        fails(
            ctx.team().spawn(|_| Ok(())).wait(),
            ErrorKind::Exhausted,
            &["`ulimit -u`"],
        );
        fails(
            dash::serve(ctx, |_, _: &u8| Ok(()), |_| Ok(())),
            ErrorKind::Exhausted,
            &["`ulimit -u`"],
        );
        exercise(ctx, 0)
    });
    become_user(0);
    outcome
}

/// With RMA, the first array is a region of its own, and the second lies in a slab.
fn dropping_commits_nothing(ctx: &Context) -> Result<()> {
    for mebibytes in [1000, 30, 30] {
        let before = shared_kib();
        touch_ends(ctx, &mut allocate(ctx, mebibytes, mebibytes)?)?;
        assert!(
            shared_kib() < before + (8 << 10),
            "{} KiB after {mebibytes} MiB",
            shared_kib() - before
        );
    }
    Ok(())
}

fn regions_come_and_go(ctx: &Context) -> Result<()> {
    let counters = || ctx.team().counters();
    // More than MPI allows, in turn, at addresses that overlap.
    for round in 0..70 {
        let gets = counters().rma_gets;
        touch_ends(ctx, &mut allocate(ctx, round, 33 + round % 3 * 20)?)?;
        assert!(
            counters().rma_gets > gets && counters().attachments <= 3,
            "round {round}: {:?}",
            counters()
        );
    }
    // And at once.
    let mut arrays = (100..170)
        .map(|id| allocate(ctx, id, 33))
        .collect::<Result<Vec<_>>>()?;
    arrays
        .iter_mut()
        .try_for_each(|array| touch_ends(ctx, array))?;
    assert_eq!(counters().attachments, 32);
    Ok(())
}

fn a_large_part_is_attached_as_it_is(lane: &Lane) {
    let spy = Spy::build();
    let job = spy
        .watch(lane, "memory::limits::use_arrays")
        .args(["1", "1152"])
        .env("DASH_RMA", "on");
    let outcome = job.env("SPY_REGIONS", "1").run();
    let sizes = outcome
        .assert_success()
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("attached "));
    let each = sizes
        .map(|size| size.parse::<usize>().expect("a size"))
        .sum::<usize>()
        / 2;
    assert!((1152 * MIB..=1168 * MIB).contains(&each), "{outcome}");
}
