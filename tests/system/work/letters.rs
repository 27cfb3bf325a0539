//! `send` and `receive`.

use std::sync::atomic::{AtomicUsize, Ordering};

use dash::{Context, ErrorKind, Result};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(every_length_arrives_in_order, units = [1, 3]),
    case!(any_thread_may_send_and_receive, units = [3]),
    case!(a_subteam_has_its_own_numbers_and_names, units = [4]),
    case!(a_wrong_type_or_length_loses_nothing, units = [2]),
    case!(refused_letters_keep_their_order, units = [2]),
    case!(a_failed_item_leaves_no_letters, units = [3]),
    case!(
        a_second_attempt_starts_afresh,
        units = [4],
        on = [InProcess, InProcessNodes]
    ),
    case!(the_window_does_not_depend_on_earlier_sends, units = [2]),
    case!(
        a_sender_far_ahead_is_held_back,
        units = [2],
        scheduled = [InProcess, InProcessNodes]
    ),
    job!(
        a_send_that_is_never_received_fails_the_job,
        on = [OneHost, TwoHosts]
    ),
    program!(send_and_leave),
];

fn letter(from: usize, len: usize) -> Vec<u32> {
    (0..len).map(|i| (7 * i + from) as u32).collect()
}

/// Each unit sends to the next before it receives, which would deadlock under `MPI_Send`.
pub fn pass_round(ctx: &Context, id: usize, lens: &[usize]) -> Result<()> {
    let team = ctx.team();
    let next = (team.unit() + 1) % team.size();
    let before = (team.unit() + team.size() - 1) % team.size();
    let id = ("ring", id);
    for &len in lens {
        let values = letter(team.unit(), len);
        let expected = letter(before, len);
        let early = team.receive_async::<u32>(before, id);
        team.send(next, id, &values)?;
        let sending = team.send_async(next, id, &values[..len / 2]);
        team.send(next, id, &values)?;

        assert!(early.wait()? == expected);
        assert!(team.receive::<u32>(before, id)? == expected[..len / 2]);
        let mut buffer = vec![0; len];
        team.receive_into(before, id, &mut buffer)?;
        assert!(buffer == expected);
        sending.wait()?;
    }
    Ok(())
}

fn every_length_arrives_in_order(ctx: &Context) -> Result<()> {
    pass_round(ctx, 0, &[0, 1, 300, 20_000, 700_000])?;
    // A receive that already waits takes long data straight into its buffer.
    let team = ctx.team();
    let last = team.size() - 1;
    if team.unit() == 0 {
        pause(20);
        team.send(last, "long", &letter(0, 1 << 20))?;
    }
    if team.unit() == last {
        assert!(team.receive::<u32>(0, "long")? == letter(0, 1 << 20));
    }
    Ok(())
}

pub fn from_threads(ctx: &Context, threads: usize, lens: &[usize]) -> Result<()> {
    let team = ctx.team();
    on_threads(threads, |thread| {
        team.with_context(("worker", thread), |ctx| pass_round(ctx, thread, lens))
    })?;

    // Threads that share one ID get each letter once.
    let total = AtomicUsize::new(0);
    on_threads(threads, |thread| {
        team.send(0, "shared", &[thread + 1])?;
        for unit in (0..team.size()).filter(|_| team.unit() == 0) {
            total.fetch_add(team.receive::<usize>(unit, "shared")?[0], Ordering::Relaxed);
        }
        Ok(())
    })?;
    if team.unit() == 0 {
        assert_eq!(
            total.into_inner(),
            team.size() * threads * (threads + 1) / 2
        );
    }
    Ok(())
}

fn any_thread_may_send_and_receive(ctx: &Context) -> Result<()> {
    from_threads(ctx, 4, &[5, 1, 100_000, 60])
}

fn a_subteam_has_its_own_numbers_and_names(ctx: &Context) -> Result<()> {
    let unit = ctx.team().unit();
    let pair = ctx.split(unit % 2, 0)?;
    let partner = (unit + 2) % 4;
    ctx.team().send(partner, "same", &[10 + unit])?;
    pair.send(1 - pair.unit(), "same", &[unit])?;
    assert_eq!(pair.receive::<usize>(1 - pair.unit(), "same")?, [partner]);
    assert_eq!(
        ctx.team().receive::<usize>(partner, "same")?,
        [10 + partner]
    );
    fails(
        pair.send(2, "same", &[unit]),
        ErrorKind::OutOfBounds,
        &["\"same\"", "unit 2"],
    );
    Ok(())
}

fn a_wrong_type_or_length_loses_nothing(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    for len in [3, 400_000] {
        if team.unit() == 0 {
            team.send(1, "values", &letter(0, len))?;
            continue;
        }
        let as_floats = team.receive::<f32>(0, "values");
        fails(
            as_floats,
            ErrorKind::Mismatch,
            &["\"values\"", "`u32`", "`f32`"],
        );
        let into_two = team.receive_into(0, "values", &mut [0u32; 2]);
        fails(into_two, ErrorKind::Mismatch, &["the buffer holds 2"]);
        assert!(team.receive::<u32>(0, "values")? == letter(0, len));
    }
    Ok(())
}

fn refused_letters_keep_their_order(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    if team.unit() == 0 {
        team.send(1, "pair", &[1u32])?;
        team.send(1, "pair", &[2u32])?;
        return ctx.barrier();
    }
    let wrong = [(); 2].map(|()| team.receive_async::<f32>(0, "pair"));
    ctx.barrier()?;
    for receive in wrong {
        fails(receive.wait(), ErrorKind::Mismatch, &["`f32`"]);
    }
    assert_eq!(team.receive::<u32>(0, "pair")?, [1]);
    assert_eq!(team.receive::<u32>(0, "pair")?, [2]);
    Ok(())
}

/// Together the letters exceed the window, and one that stayed would also fail the job.
fn a_failed_item_leaves_no_letters(ctx: &Context) -> Result<()> {
    let outcomes = dash::par_map(ctx, 0..24, |ctx, item| match ctx.team().unit() {
        0 => ctx.team().send_async(2, "lost", &vec![0u8; 1 << 20]).wait(),
        1 => ctx.team().send(2, "lost", &[item]),
        _ => Err(dash::Error::other("it gives up")),
    })?;
    assert!(outcomes.iter().all(Result::is_err));
    pass_round(ctx, 0, &[1])?;
    ctx.barrier()
}

fn a_second_attempt_starts_afresh(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let me = team.unit();
    let other_team = ctx.split(0, 0)?;
    other_team.send(3 - me, "kept", &[me])?;
    let waiting = team.receive_async::<u32>(3 - me, "never sent");
    for unit in 0..4 {
        team.send(unit, "values", &[0u32])?;
    }
    team.send(3 - me, "values", &vec![0u32; 70_000])?;

    ctx.discard_sends()?;
    fails(waiting.wait(), ErrorKind::Cancelled, &["\"never sent\""]);
    for unit in 0..4 {
        team.send(unit, "values", &[1u32])?;
    }
    for unit in 0..4 {
        assert_eq!(team.receive::<u32>(unit, "values")?, [1]);
    }
    assert_eq!(other_team.receive::<usize>(3 - me, "kept")?, [3 - me]);
    Ok(())
}

fn the_window_does_not_depend_on_earlier_sends(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let other = 1 - team.unit();
    for mebibytes in [3, 15] {
        team.send(other, "long", &vec![0u8; mebibytes << 20])?;
        team.send(other, "short", &[0u8])?;
        assert_eq!(team.receive::<u8>(other, "long")?.len(), mebibytes << 20);
        assert_eq!(team.receive::<u8>(other, "short")?.len(), 1);
    }
    Ok(())
}

fn a_sender_far_ahead_is_held_back(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mebibyte = vec![1u8; 1 << 20];
    if team.unit() == 1 {
        ctx.barrier()?;
        return (0..40).try_for_each(|_| team.receive::<u8>(0, "flood").map(drop));
    }
    let mut sends = Vec::from_iter((0..40).map(|_| team.send_async(1, "flood", &mebibyte)));
    pause(50);
    assert!(sends[8].test() && !sends[24].test());
    ctx.barrier()?;
    sends.into_iter().try_for_each(|send| send.wait())
}

fn a_send_that_is_never_received_fails_the_job(lane: &Lane) {
    lane.program("work::letters::send_and_leave")
        .ranks(2)
        .run()
        .assert_failure()
        .assert_stderr("never received")
        .assert_stderr("\"forgotten\"");
}

fn send_and_leave() -> Result<()> {
    dash::run(|ctx| match ctx.team().unit() {
        0 => ctx.team().send(1, "forgotten", &[1u8]),
        _ => Ok(()),
    })
}
