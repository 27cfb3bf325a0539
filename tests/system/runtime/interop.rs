//! DASH inside a program that owns MPI.

use dash::mpi::collective::SystemOperation;
use dash::mpi::topology::{Color, SimpleCommunicator};
use dash::mpi::traits::*;
use dash::mpi::{self, Threading};
use dash::{Array, Builder, Context, Result, ThreadLevel};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::argument;

pub const CASES: &[Case] = &[job!(runs_beside_the_programs_traffic), program!(own_mpi)];

const LEVELS: [(Threading, ThreadLevel); 3] = [
    (Threading::Multiple, ThreadLevel::Multiple),
    (Threading::Serialized, ThreadLevel::Serialized),
    (Threading::Single, ThreadLevel::Single),
];

fn runs_beside_the_programs_traffic(lane: &Lane) {
    let jobs = ["0", "1", "2"].map(|level| {
        lane.program("runtime::interop::own_mpi")
            .ranks(4)
            .arg(level)
            .spawn()
    });
    for job in jobs {
        job.finish().assert_success();
    }
}

fn own_mpi() -> Result<()> {
    let (asked, level) = LEVELS[argument(0)];
    let (universe, _) = mpi::initialize_with_threading(asked).expect("the first start of MPI");
    let world = universe.world();
    // This message waits through both runs, and DASH must not take it.
    let letter = 100 + world.rank();
    mpi::request::scope(|scope| {
        let sending = world
            .process_at_rank((world.rank() + 1) % 4)
            .immediate_send(scope, &letter);
        let sending = mpi::request::WaitGuard::from(sending);
        Builder::new().run_on(&world, |ctx| {
            assert_eq!(ctx.team().info().thread_level, level);
            mix(ctx, &world)
        })?;
        let half = world
            .split_by_color(Color::with_value(world.rank() % 2))
            .expect("a colour was given");
        Builder::new().run_on(&half, |ctx| mix(ctx, &half))?;
        // Across hosts, MPICH 5.0.2 never matches so old a message to a receive from any source,
        // even in plain C.
        let sender = (world.rank() + 3) % 4;
        assert_eq!(
            world.process_at_rank(sender).receive::<i32>().0,
            100 + sender
        );
        drop(sending);
        Result::Ok(())
    })?;
    // MPICH 4 can hang in MPI_Finalize over TCP unless the ranks arrive together and idle.
    world.barrier();
    crate::support::pause(100);
    Ok(())
}

/// Alternates DASH's collectives with the program's own.
fn mix(ctx: &Context, communicator: &SimpleCommunicator) -> Result<()> {
    let team = ctx.team();
    let (rank, size) = team.exclusive_mpi(|| (communicator.rank(), communicator.size()));
    assert_eq!((team.unit(), team.size()), (rank as usize, size as usize));
    let mut a = Array::<i32>::new(team, "a", team.size())?;
    for round in 1..=5 {
        a.share(ctx, |h| h.fetch_add((team.unit() + 1) % team.size(), 1))?;
        let ours = dash::sum(ctx, &a)?;
        let mut theirs = 0;
        team.exclusive_mpi(|| {
            communicator.all_reduce_into(&a.local()[0], &mut theirs, SystemOperation::sum())
        });
        assert_eq!((ours, theirs), (round * size, round * size));
    }
    Ok(())
}
