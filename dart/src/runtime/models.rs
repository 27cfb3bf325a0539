//! Loom models of whole units, on the in-process transport. Each unit is on its own node and has no service thread.

use loom::thread::{Builder, JoinHandle};

use super::life::leave;
use crate::engine::wait::Origin;
use crate::sync::model;
use crate::{ErrorKind, Segment, Simulation, Team};

fn two_units() -> [Team; 2] {
    let plan = Simulation::new(2).nodes(2);
    let world = plan.world().unwrap();
    [0, 1].map(|unit| Team::world(world.engine(unit)))
}

/// Loom's default stack is too small for a protocol's futures.
fn spawn<R: Send + 'static>(team: &Team, work: impl FnOnce(Team) -> R + Send + 'static) -> JoinHandle<R> {
    let team = team.clone();
    Builder::new().stack_size(1 << 16).spawn(move || work(team)).unwrap()
}

fn end_run(team: &Team, failure: Option<&str>) -> Option<String> {
    let cause = failure.map(|text| team.engine().own_failure(text.to_owned().into()));
    leave(team, Origin::here("leave"), false, cause, None).map(|cause| cause.to_string())
}

#[test]
fn loom_threads_allocate_in_opposite_orders() {
    model(1, || {
        let [first, second] = two_units();
        // Unit 0 allocates "a" then "b". Unit 1 starts "b" first, on another thread than "a".
        let allocate = |team: &Team, id, len| Segment::<u8>::new(team, id, Ok(len + team.unit()), &[]).unwrap();
        let in_turn = spawn(&first, move |team| [allocate(&team, "a", 10), allocate(&team, "b", 20)]);
        let b = spawn(&second, move |team| allocate(&team, "b", 20));
        let a = spawn(&second, move |team| allocate(&team, "a", 10));
        let (here, there) = (in_turn.join().unwrap(), [a.join().unwrap(), b.join().unwrap()]);
        assert_ne!(here[0].fingerprint(), here[1].fingerprint());
        for ((here, there), len) in here.iter().zip(&there).zip([10, 20]) {
            assert_eq!(here.fingerprint(), there.fingerprint());
            assert_eq!(
                [here.len_of(0), here.len_of(1), there.len_of(0), there.len_of(1)],
                [len, len + 1, len, len + 1]
            );
        }
    });
}

#[test]
fn loom_a_failure_wakes_every_waiter() {
    model(2, || {
        let [first, second] = two_units();
        let waiters = ["x", "y"].map(|id| spawn(&first, move |team| team.context(id).unwrap().barrier().unwrap_err()));
        let failing = spawn(&second, |team| team.engine().break_down(&crate::Error::other("boom")));
        for waiter in waiters {
            let error = waiter.join().unwrap();
            assert_eq!((error.kind(), error.unit()), (ErrorKind::PeerFailed, Some(1)));
            assert!(error.to_string().contains("boom"));
        }
        failing.join().unwrap();
    });
}

#[test]
fn loom_shutdown_races_a_failure_and_a_call_in_flight() {
    model(1, || {
        let [first, second] = two_units();
        let straggler = spawn(&first, |team| team.context("late").and_then(|ctx| ctx.barrier()).unwrap_err().kind());
        let leaving = spawn(&first, |team| end_run(&team, None));
        let failing = spawn(&second, |team| end_run(&team, Some("boom")));
        assert!(matches!(straggler.join().unwrap(), ErrorKind::ShutDown | ErrorKind::PeerFailed));
        assert_eq!(
            [leaving.join().unwrap(), failing.join().unwrap()],
            [Some("boom".to_owned()), Some("boom".to_owned())]
        );
    });
}
