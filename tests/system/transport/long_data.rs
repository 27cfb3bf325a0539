//! Long data between nodes, which MPI moves from and to the program's own memory.

use std::time::Duration;

use dash::{Array, Context, Error, Result, Simulation};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::pause;

// MPI is shown only so many regions in a process's life. Settings of their own keep the cases that
// need some from sharing a process with others.
pub const CASES: &[Case] = &[
    case!(
        long_data_takes_few_messages,
        units = [2],
        env = [("DASH_BLOCK_BYTES", "262144")],
        on = [InProcessNodes, TwoHosts]
    ),
    case!(
        long_parts_arrive_on_any_placement,
        units = [3],
        hosts = ["1,1,1", "2,2"]
    ),
    case!(
        many_slices_of_one_array_stay_few_regions,
        units = [2],
        env = [("DASH_BLOCK_BYTES", "131072")],
        on = [TwoHosts]
    ),
    case!(
        a_failed_transfer_leaves_its_memory_alone,
        units = [2],
        env = [("DASH_BLOCK_BYTES", "262144")],
        on = [InProcessNodes, TwoHosts],
        scheduled = []
    ),
    job!(no_schedule_of_a_failed_transfer_hangs, on = [InProcess]),
];

/// In words: just enough to go in one message of its own.
const LONG: usize = 33_000;

fn words(seed: usize, len: usize) -> Vec<usize> {
    (seed << 32..).take(len).collect()
}

/// Blocks would take 17 messages or more.
fn long_data_takes_few_messages(ctx: &Context) -> Result<()> {
    const LEN: usize = 1 << 19;
    let me = ctx.team().unit();
    let mut array = Array::<usize>::new(ctx.team(), "a", 2 * LEN)?;
    array.local_mut().copy_from_slice(&words(me, LEN));
    let mut room = vec![0; 2 * LEN];
    let before = ctx.team().counters().far_messages;

    ctx.all_gather_into(array.local(), &mut room)?;
    assert!(room == [words(0, LEN), words(1, LEN)].concat());
    room.fill(me);
    ctx.broadcast_slice(1, &mut room)?;
    assert!(room.iter().all(|&word| word == 1));
    let theirs = (1 - me) * LEN..(2 - me) * LEN;
    let got = array.read(ctx, |array| array.get_range(theirs))?;
    assert!(got == words(1 - me, LEN));

    let messages = ctx.team().counters().far_messages - before;
    assert!(messages < 17, "{messages} messages");
    Ok(())
}

fn long_parts_arrive_on_any_placement(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let units = ctx.team().size();
    let part = |from: usize, to: usize| {
        words(from * units + to, [LONG + to, 5, 2 * LONG][(from + to) % 3])
    };
    let parts = Vec::from_iter((0..units).map(|to| part(me, to)));
    let arrived = ctx.all_to_all_varying(&parts)?;
    assert!(
        arrived
            .into_iter()
            .eq((0..units).map(|from| part(from, me)))
    );
    let gathered = ctx.all_gather_varying(&parts[0])?;
    assert!(
        gathered
            .into_iter()
            .eq((0..units).map(|from| part(from, 0)))
    );
    let mut spread = part(me, units - me);
    spread.resize(LONG, 0);
    ctx.broadcast_slice(0, &mut spread)?;
    assert_eq!(spread[0], units << 32);
    Ok(())
}

/// Unit 1 runs out of regions first, so it also refuses what unit 0 is ready for.
fn many_slices_of_one_array_stay_few_regions(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let mut large = vec![0; LONG + 400];
    let mut regions = Vec::new();
    for round in 0..400 {
        let start = if me == 1 || round >= 100 { round } else { 0 };
        let slice = &mut large[start..][..LONG];
        slice.fill(2 * round + me);
        ctx.broadcast_slice(round % 2, slice)?;
        assert!(slice.iter().all(|&word| word == 2 * round + round % 2));
        regions.push(ctx.team().counters().transport_buffers);
    }
    assert!(
        regions[199] > regions[0] + 16,
        "no slice went to MPI: {regions:?}"
    );
    assert!(
        regions[399] == regions[199] && regions[399] <= 14 + 64,
        "{regions:?}"
    );
    Ok(())
}

/// The operation of an asynchronous call runs on the service thread, and panics there a little later
/// in each round. That fails the context before, during and after a transfer. If MPI touched the
/// room once the call has returned, it would not keep what it is then filled with.
fn a_failed_transfer_leaves_its_memory_alone(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit() as u64;
    let sent = vec![[me; 512]; 1 << 12];
    let mut room = sent.clone();
    for round in 0..16 {
        let doomed = ctx.team().context(("doomed", round))?;
        doomed.barrier()?;
        let quits = me == round % 2;
        let pending = doomed.all_reduce_async(0u8, move |a, _| {
            if quits {
                std::thread::sleep(Duration::from_micros(20_000 + 20 * round * round));
                std::panic::resume_unwind(Box::new("planted"));
            }
            a
        });
        std::thread::sleep(Duration::from_millis(20));
        let outcome = doomed.all_to_all_into(&sent, &mut room);
        assert!(outcome.is_err() || [room[0][0], room[(1 << 12) - 1][511]] == [0, 1]);
        room.fill([77; 512]);
        // On a busy machine the operation may not have run yet, and a barrier would overtake it.
        assert!(pending.wait().is_err() || !quits);
        assert!(doomed.barrier().is_err());
        ctx.barrier()?;
        assert!(room.iter().all(|words| *words == [77; 512]));
    }
    ctx.all_to_all_into(&sent, &mut room)?;
    assert_eq!([room[0][0], room[(1 << 12) - 1][511]], [0, 1]);
    Ok(())
}

/// A unit that dies at any step leaves the others in any state of their transfers.
fn no_schedule_of_a_failed_transfer_hangs(_: &Lane) {
    for seed in 0..120 {
        let job = Simulation::new(3).nodes(3).deterministic(seed);
        let outcome = job.deaths(1).run(|ctx| {
            let sent = vec![ctx.team().unit() as u64; 3 * LONG];
            let mut room = vec![9; 3 * LONG];
            for _ in 0..2 {
                let outcome = ctx.all_to_all_into(&sent, &mut room);
                assert!(outcome.is_err() || [room[0], room[LONG], room[3 * LONG - 1]] == [0, 1, 2]);
                room.fill(9);
                if outcome.is_err() {
                    pause(500);
                    assert!(room.iter().all(|&word| word == 9), "seed {seed}");
                    return Err(Error::other("ended"));
                }
            }
            Ok(())
        });
        assert!(
            outcome
                .err()
                .is_none_or(|error| !error.to_string().contains("deadlock")),
            "seed {seed}"
        );
    }
}
