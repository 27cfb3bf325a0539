//! A team's communicator, in the hands of a library that calls MPI: `hosts/library.c`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use dash::{Context, Error, ErrorKind, Result, Team, TeamCommunicator};
use dash_system_tests::{Lane, Scratch};

use super::hosts::{compile, mpicc};
use crate::harness::Case;
use crate::support::{fails, on_threads, pause};

pub const CASES: &[Case] = &[
    job!(threads_share_overlapping_teams),
    case!(teams_come_and_go, units = [2], on = [OneHost]),
    case!(
        a_turn_ends_with_its_work,
        units = [1, 3],
        on = [Alone, OneHost, TwoHosts]
    ),
    case!(
        threads_of_one_process_have_none,
        units = [2],
        on = [InProcess]
    ),
    case!(
        a_lower_thread_level_is_refused,
        units = [2],
        env = [("DASH_THREAD_LEVEL", "serialized")],
        on = [OneHost]
    ),
    case!(
        an_endless_turn_is_a_timeout,
        units = [2],
        env = [("DASH_TIMEOUT", "2s")],
        on = [OneHost]
    ),
    job!(
        a_fault_tolerant_job_has_none,
        when = Lane::survives_failures
    ),
    program!(use_a_library_from_threads),
    program!(ask_for_a_communicator),
];

/// Any two of the last three share a unit, and no unit is in all three. So a mutex on each would
/// deadlock.
const TEAMS: [&[usize]; 7] = [
    &[0, 1, 2, 3],
    &[3, 2, 1, 0],
    &[2, 0, 3],
    &[3, 1],
    &[0, 1],
    &[1, 2],
    &[2, 0],
];

fn handle(communicator: &TeamCommunicator) -> Result<i32> {
    Ok(communicator.handle())
}

fn threads_share_overlapping_teams(lane: &Lane) {
    let dir = Scratch::new();
    let flags = ["-shared".as_ref(), "-fPIC".as_ref()];
    let library = compile(mpicc(), "library.c", &flags, &dir);
    lane.program("runtime::communicators::use_a_library_from_threads")
        .ranks(4)
        .arg(library)
        .run()
        .assert_success();
}

type GatherNumbers = unsafe extern "C" fn(handle: i32, mine: i32, all: *mut i32);

fn use_a_library_from_threads() -> Result<()> {
    dash::run(|ctx| {
        let path = std::env::args().nth(1).expect("the library's path");
        // SAFETY: the library has no initializer.
        let library = unsafe { libloading::Library::new(path) }.expect("the library");
        // SAFETY: the function has this type.
        let gather = *unsafe { library.get(b"gather_numbers") }.expect("the function");
        let mut teams = Vec::new();
        for units in TEAMS {
            if let Some(team) = ctx.split_by_list(units)? {
                teams.push((team, units));
            }
        }
        // Two threads for each team.
        let me = ctx.team().unit();
        on_threads(2 * teams.len(), |thread| {
            let (team, units) = &teams[thread / 2];
            take_turns(team, thread % 2, units, me, gather)
        })?;
        Ok(())
    })
}

fn take_turns(
    team: &Team,
    id: usize,
    units: &[usize],
    me: usize,
    gather: GatherNumbers,
) -> Result<()> {
    static IS_IN_USE: AtomicBool = AtomicBool::new(false);
    let ctx = team.context(id)?;
    let mut random = fastrand::Rng::with_seed((100 * me + 10 * units[0] + id) as u64);
    let mut first_handle = None;
    for round in 0..3 {
        // Each unit's threads arrive in an order of their own.
        pause(random.u64(..5));
        ctx.with_communicator(|communicator| {
            assert!(!IS_IN_USE.swap(true, SeqCst), "two threads have the turn");
            let handle = communicator.handle();
            assert_eq!(*first_handle.get_or_insert(handle), handle);
            let number = |unit: usize| (100 * round + 10 * id + unit) as i32;
            let mut all = vec![-1; units.len()];
            // SAFETY: the communicator is live, and `all` has room for each of its ranks.
            unsafe { gather(handle, number(me), all.as_mut_ptr()) };
            assert_eq!(all, Vec::from_iter(units.iter().copied().map(number)));
            assert_eq!(ctx.all_gather(number(me))?, all);
            IS_IN_USE.store(false, SeqCst);
            Result::Ok(())
        })?;
    }
    Ok(())
}

/// MPI gives a freed communicator's number to the next, so few numbers mean that none piles up.
fn teams_come_and_go(ctx: &Context) -> Result<()> {
    let mut handles = std::collections::BTreeSet::new();
    for _ in 0..40 {
        let team = ctx.split(0, 0)?;
        handles.insert(team.context("borrower")?.with_communicator(handle)?);
    }
    assert!(handles.len() < 10, "{handles:?}");
    Ok(())
}

fn a_turn_ends_with_its_work(ctx: &Context) -> Result<()> {
    let first = ctx.with_communicator(handle)?;
    let failed = ctx.with_communicator(|_| Err::<(), _>(Error::other("the library has failed")));
    fails(failed, ErrorKind::Other, &["the library has failed"]);
    let nested = ctx.with_communicator(|_| ctx.with_communicator(handle));
    fails(nested, ErrorKind::InvalidArgument, &["inside another"]);
    assert_eq!(ctx.with_communicator(handle)?, first);
    Ok(())
}

fn threads_of_one_process_have_none(ctx: &Context) -> Result<()> {
    fails(
        ctx.with_communicator(handle),
        ErrorKind::InvalidArgument,
        &["`run`"],
    );
    Ok(())
}

fn a_lower_thread_level_is_refused(ctx: &Context) -> Result<()> {
    fails(
        ctx.with_communicator(handle),
        ErrorKind::Setting,
        &["DASH_THREAD_LEVEL"],
    );
    Ok(())
}

fn an_endless_turn_is_a_timeout(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let waited = ctx.with_communicator(|_| {
        std::thread::scope(|scope| {
            let second = scope.spawn(|| team.context("second")?.with_communicator(handle));
            second.join().expect("no panic")
        })
    });
    fails(
        waited,
        ErrorKind::Timeout,
        &["DASH_TIMEOUT", "must not wait"],
    );
    Ok(())
}

fn a_fault_tolerant_job_has_none(lane: &Lane) {
    lane.program("runtime::communicators::ask_for_a_communicator")
        .ranks(2)
        .fault_tolerant()
        .run()
        .assert_success();
}

fn ask_for_a_communicator() -> Result<()> {
    dash::run(|ctx| {
        fails(
            ctx.with_communicator(handle),
            ErrorKind::Setting,
            &["--with-ft"],
        );
        Ok(())
    })
}
