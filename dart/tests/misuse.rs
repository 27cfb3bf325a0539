//! Safe programs that use the runtime oddly must get an error, never a race or a hang.
#![cfg(not(dash_loom))]

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Wake, Waker};
use std::time::{Duration, Instant};

use dart::internal::{PostExt, SegmentExt, SharedSegment};
use dart::{Arg, Builder, Call, Error, ErrorKind, GlobalMutex, Segment, Simulation, ThreadLevel};

/// A hang becomes a `Timeout`.
fn impatient(units: usize) -> Simulation {
    Simulation::new(units).settings(Builder::new().timeout(Duration::from_secs(20)))
}

struct Unprintable;

impl fmt::Debug for Unprintable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("cannot be printed")
    }
}

impl From<Error> for Unprintable {
    fn from(_: Error) -> Self {
        Unprintable
    }
}

#[test]
fn a_call_cannot_pose_as_the_entry_of_a_phase() {
    let kinds = impatient(2).run(|ctx| {
        let mut segment = Segment::<u64>::new(ctx.team(), "words", 1)?;
        let outcome = match ctx.team().unit() {
            0 => segment.share(ctx, |all| all.put(1, 0, 7)),
            _ => Call::new("share", &[Arg::number("array", segment.fingerprint())])
                .check(ctx, Ok(())),
        };
        Ok((outcome.err().map(|error| error.kind()), segment.local()[0]))
    });
    assert_eq!(kinds.unwrap(), [(Some(ErrorKind::Mismatch), 0); 2]);
}

#[test]
fn a_collective_inside_a_reduction_is_refused() {
    for len in [1, 1 << 16] {
        let kinds = impatient(2).run(|ctx| {
            let (other, inner) = (ctx.team().context("other")?, std::cell::OnceCell::new());
            ctx.all_reduce_slice(&mut vec![1u8; len], |a, b| {
                inner.get_or_init(|| other.barrier().err().map(|error| error.kind()));
                a + b
            })?;
            Ok(inner.into_inner().flatten())
        });
        assert_eq!(kinds.unwrap(), [Some(ErrorKind::WrongThread); 2]);
    }
}

#[test]
fn a_barrier_learns_that_a_distant_neighbour_has_posted() {
    // Units 0 and 3 share no edge, so unit 3 never sees a step of the barrier.
    let kinds = impatient(4).run(|ctx| {
        let other = ctx.team().context("other")?;
        ctx.barrier()?;
        let outcome = match ctx.team().unit() {
            0 => ctx.barrier(),
            3 => Call::new("halo", &[])
                .post(ctx, &[(0, &[1u8])])
                .and_then(|posted| posted.receive::<u8>(0))
                .map(drop),
            _ => Call::new("halo", &[]).post::<u8>(ctx, &[]).map(drop),
        };
        other.barrier()?;
        Ok(outcome.err().map(|error| error.kind()))
    });
    assert_eq!(
        kinds.unwrap(),
        [
            Some(ErrorKind::Mismatch),
            None,
            None,
            Some(ErrorKind::Mismatch)
        ]
    );
}

#[test]
fn a_lone_thread_that_only_tests_learns_of_a_dropped_context() {
    let single = Simulation::new(2).settings(Builder::new().thread_level(ThreadLevel::Single));
    let kinds = single.run(|ctx| {
        let other = ctx.team().context("other")?;
        let mut kind = None;
        if ctx.team().unit() == 0 {
            let (mut pending, start) = (other.barrier_async(), Instant::now());
            while !pending.test() {
                assert!(
                    start.elapsed() < Duration::from_secs(20),
                    "the call never ends"
                );
                std::thread::sleep(Duration::from_millis(1));
            }
            kind = pending.wait().err().map(|error| error.kind());
        }
        drop(other);
        ctx.barrier().map(|()| kind)
    });
    assert_eq!(kinds.unwrap(), [Some(ErrorKind::PeerLeft), None]);
}

#[test]
fn a_waker_that_panics_harms_no_other_call() {
    struct Faulty;
    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            panic!("the executor is gone");
        }
    }
    let outcome = impatient(2).run(|ctx| {
        let other = ctx.team().context("other")?;
        if ctx.team().unit() == 1 {
            return ctx
                .barrier()
                .and_then(|()| other.barrier())
                .and_then(|()| ctx.barrier());
        }
        let (mut pending, waker) = (other.barrier_async(), Waker::from(Arc::new(Faulty)));
        assert!(
            Pin::new(&mut pending)
                .poll(&mut task::Context::from_waker(&waker))
                .is_pending()
        );
        ctx.barrier()?;
        pending.wait()?;
        ctx.barrier()
    });
    outcome.unwrap();
}

#[test]
fn an_unprintable_error_poisons_the_mutex() {
    let kinds = impatient(2).run(|ctx| {
        let mutex = GlobalMutex::new(ctx.team(), "mutex")?;
        if ctx.team().unit() == 0 {
            assert!(mutex.lock(|| Err::<(), _>(Unprintable)).is_err());
        }
        ctx.barrier()?;
        Ok(mutex.lock(|| dart::Result::Ok(())).unwrap_err().kind())
    });
    assert_eq!(kinds.unwrap(), [ErrorKind::PeerFailed; 2]);
}

#[test]
fn shared_memory_that_outlives_its_owners_run_is_left_alone() {
    let kept = impatient(2).run(|ctx| {
        let words =
            SharedSegment::<u64>::new(ctx.team(), "words", Ok(std::sync::Arc::new(|_| 1)), &[])?;
        let local = SharedSegment::<u64>::new_local(ctx.team(), 1)?;
        let opened = SharedSegment::open(ctx.team(), ctx.broadcast(1, local.ptr(0, 0)?)?)?;
        words.access().put(1, 0, 7)?;
        opened.access().put(0, 0, 8)?;
        ctx.barrier()?;
        Ok((ctx.team().unit() == 0).then_some((words, opened)))
    });
    let (words, opened) = kept.unwrap().remove(0).unwrap();
    assert_eq!(
        (
            words.access().get(1, 0).unwrap(),
            opened.access().get(0, 0).unwrap()
        ),
        (7, 8)
    );
}

/// The harness's own thread waits with a timeout, which must not count as a sign of life.
#[test]
fn a_deadlock_is_found_under_the_test_harness() {
    let outcome = impatient(2).run(|ctx| {
        ctx.team()
            .context(("mistyped", ctx.team().unit()))?
            .barrier()
    });
    let error = outcome.unwrap_err().to_string();
    assert!(
        error.contains("deadlock: every thread of the job waits"),
        "{error}"
    );
}
