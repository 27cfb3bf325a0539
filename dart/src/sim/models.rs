//! Loom models of whole units, on the in-process transport. Each unit is on its own node, and has a
//! service thread only where a model starts one.

use std::sync::Arc;

use loom::thread::{Builder, JoinHandle};

use super::world::World;
use crate::base::wait::Origin;
use crate::internal::SharedSegment;
use crate::runtime::farewell::{JobFailure, leave};
use crate::segment::owned::SegmentExt;
use crate::segment::share::{AtomicExt, ShareExt};
use crate::sync::{Plain, model};
use crate::{ErrorKind, Op, Piece, Result, Segment, Simulation, Team};

fn two_units() -> [Team; 2] {
    let plan = Simulation::new(2).nodes(2);
    let world = World::new(&plan, None).unwrap();
    [0, 1].map(|unit| Team::world(world.engine(unit)))
}

/// Loom's default stack is too small for a protocol's futures.
fn spawn<R: Send + 'static>(
    team: &Team,
    work: impl FnOnce(Team) -> R + Send + 'static,
) -> JoinHandle<R> {
    let team = team.clone();
    Builder::new()
        .stack_size(1 << 16)
        .spawn(move || work(team))
        .unwrap()
}

fn end_run(team: &Team, failure: Option<&str>) -> Option<String> {
    let cause = failure.map(|text| team.engine().own_failure(text.to_owned().into()));
    let (JobFailure::OfUnit(error) | JobFailure::Mismatch(error)) =
        leave(team, Origin::here("leave"), false, cause, None)?;
    Some(error.to_string())
}

#[test]
fn loom_threads_allocate_in_opposite_orders() {
    model(1, || {
        let [first, second] = two_units();
        // Unit 0 allocates "a" then "b". Unit 1 starts "b" first, on another thread than "a".
        let allocate =
            |team: &Team, id, len| Segment::<u8>::new(team, id, len + team.unit()).unwrap();
        let in_turn = spawn(&first, move |team| {
            [allocate(&team, "a", 10), allocate(&team, "b", 20)]
        });
        let b = spawn(&second, move |team| allocate(&team, "b", 20));
        let a = spawn(&second, move |team| allocate(&team, "a", 10));
        let here = in_turn.join().unwrap();
        let there = [a.join().unwrap(), b.join().unwrap()];
        assert_ne!(here[0].fingerprint(), here[1].fingerprint());
        for ((here, there), len) in here.iter().zip(&there).zip([10, 20]) {
            assert_eq!(here.fingerprint(), there.fingerprint());
            assert_eq!(
                [
                    here.len_of(0),
                    here.len_of(1),
                    there.len_of(0),
                    there.len_of(1)
                ],
                [len, len + 1, len, len + 1]
            );
        }
    });
}

#[test]
fn loom_a_failure_wakes_every_waiter() {
    model(2, || {
        let [first, second] = two_units();
        let waiters = ["x", "y"].map(|id| {
            spawn(&first, move |team| {
                team.context(id).unwrap().barrier().unwrap_err()
            })
        });
        let failing = spawn(&second, |team| {
            team.engine().break_down(&crate::Error::other("boom"))
        });
        for waiter in waiters {
            let error = waiter.join().unwrap();
            assert_eq!(
                (error.kind(), error.unit()),
                (ErrorKind::PeerFailed, Some(1))
            );
            assert!(error.to_string().contains("boom"));
        }
        failing.join().unwrap();
    });
}

#[test]
fn loom_shutdown_races_a_failure_and_a_call_in_flight() {
    model(1, || {
        let [first, second] = two_units();
        let straggler = spawn(&first, |team| {
            team.context("late")
                .and_then(|ctx| ctx.barrier())
                .unwrap_err()
                .kind()
        });
        let leaving = spawn(&first, |team| end_run(&team, None));
        let failing = spawn(&second, |team| end_run(&team, Some("boom")));
        assert!(matches!(
            straggler.join().unwrap(),
            ErrorKind::ShutDown | ErrorKind::PeerFailed
        ));
        assert_eq!(
            [leaving.join().unwrap(), failing.join().unwrap()],
            [Some("boom".to_owned()), Some("boom".to_owned())]
        );
    });
}

/// Runs `work` for unit 0 on one thread and for unit 1 on another.
fn on_both<R: Send + 'static>(
    teams: &[Team; 2],
    work: impl Fn(Team) -> R + Clone + Send + 'static,
) -> [R; 2] {
    teams
        .each_ref()
        .map(|team| spawn(team, work.clone()))
        .map(|thread| thread.join().unwrap())
}

/// Runs `work` on unit 0 with a word of unit 1, which has only its service thread.
fn with_far_word(work: impl FnOnce(Team, SharedSegment<u64>) + Send + 'static) {
    let teams = two_units();
    let allocate = |team: &Team| {
        SharedSegment::new(team, "word", Ok(std::sync::Arc::new(|unit| unit)), &[]).unwrap()
    };
    // One order of the allocation is enough.
    loom::stop_exploring();
    let service = spawn(&teams[1], move |team| {
        let _word = allocate(&team);
        team.engine().serve();
    });
    let asker = spawn(&teams[0], move |team| {
        let word = allocate(&team);
        loom::explore();
        work(team, word);
    });
    asker.join().unwrap();
    teams[1].engine().stop_service();
    service.join().unwrap();
}

#[test]
fn loom_a_phase_lies_between_the_owners_own_accesses() {
    model(2, || {
        // Loom cannot see the array's memory, so a cell that it can see is touched at the same
        // points.
        let witness = Arc::new(Plain::new(0));
        on_both(&two_units(), move |team| {
            let ctx = team.context("main").unwrap();
            let is_owner = team.unit() == 1;
            let mut part = Segment::<u64>::new(&team, "a", team.unit()).unwrap();
            if is_owner {
                part.local_mut()[0] = 5;
                witness.set(1);
            }
            let add = |access: crate::ShareAccess<'_, u64>| {
                if !is_owner {
                    assert_eq!(witness.get(), 1);
                    // The handle is dropped, so only the phase's exit waits for the update.
                    drop(access.update_async(Op::Add, [(1, 0, 2)]));
                }
                Result::Ok(())
            };
            part.share(&ctx, add).unwrap();
            if is_owner {
                witness.set(2);
                assert_eq!(part.local(), [7]);
            }
        });
    });
}

#[test]
fn loom_far_requests_wake_the_service_thread_and_their_askers() {
    model(2, || {
        with_far_word(|team, word| {
            let add = Arc::new(move || word.access().fetch(1, 0, Op::Add, 1).unwrap());
            let add_too = add.clone();
            let other = spawn(&team, move |_| add_too());
            assert_eq!(add() + other.join().unwrap(), 1);
        });
    });
}

/// Under loom, a unit may have only one request outstanding with each owner.
#[test]
fn loom_requests_without_credit_go_in_order_as_answers_come() {
    model(2, || {
        with_far_word(|_, word| {
            let access = word.access();
            let puts = [1, 2, 3].map(|value| {
                access.put_pieces_async(
                    [Piece {
                        unit: 1,
                        offset: 0,
                        len: 1,
                    }],
                    &[value],
                )
            });
            assert_eq!(access.load(1, 0).unwrap(), 3);
            puts.into_iter().for_each(|put| put.wait().unwrap());
        });
    });
}

/// Four blocks go each way, and under loom only two may be sent without credit.
#[test]
fn loom_a_long_transfer_waits_for_credit() {
    const BLOCK: usize = 16 << 10;
    model(1, || {
        let plan = Simulation::new(2)
            .nodes(2)
            .settings(crate::Builder::new().block_bytes(BLOCK));
        let world = World::new(&plan, None).unwrap();
        on_both(
            &[0, 1].map(|unit| Team::world(world.engine(unit))),
            |team| {
                let received = team
                    .context("main")
                    .unwrap()
                    .all_to_all(&vec![team.unit() as u8; 8 * BLOCK])
                    .unwrap();
                assert!(received == [vec![0; 4 * BLOCK], vec![1; 4 * BLOCK]].concat());
            },
        );
    });
}

#[test]
fn loom_a_call_left_to_the_sleeping_service_thread_ends() {
    model(2, || {
        let teams = two_units();
        let service = spawn(&teams[1], |team| team.engine().serve());
        let (done, is_done) = loom::sync::mpsc::channel();
        // Unit 1's program never comes back to the runtime.
        let leaving = spawn(&teams[1], |team| {
            let ctx = team.context("main").unwrap();
            let call =
                ctx.all_reduce_async(1u8, move |a, b| done.send(()).map(|()| a + b).unwrap());
            (ctx, call)
        });
        let waiting = spawn(&teams[0], |team| {
            team.context("main")
                .unwrap()
                .all_reduce(1u8, |a, b| a + b)
                .unwrap()
        });
        is_done.recv().unwrap();
        assert_eq!(waiting.join().unwrap(), 2);
        teams[1].engine().stop_service();
        service.join().unwrap();
        drop(leaving.join().unwrap());
    });
}
