//! A global mutex: a ticket lock in the memory of one unit, its *home*. `owner/locks.rs` has the
//! home's side.
#![allow(unsafe_code)]

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Poll;

use super::map::Piece;
use super::requests::{Asked, ask};
use super::share::ShareAccess;
use super::shared::SharedSegment;
use crate::base::error::{Error, ErrorExt, ErrorKind, Result};
use crate::base::failure::Failure;
use crate::base::id::AllocId;
use crate::base::wait::{Origin, Reliance, will_sleep};
use crate::collective::stream::header::Arg;
use crate::collective::stream::team::Team;
use crate::engine::Manner;
use crate::engine::failure::state::{WaitStatus, blame};
use crate::engine::owner::locks::{NEXT_TICKET, NOW_SERVING, POISONED, WORDS, Words};
use crate::memory::word::Op;
use crate::sync::Relaxed;
use crate::transport::wire::codec::{WireField, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::request::{LockStep, Request, Verb};

/// The index of the word that the first unit to poison the lock sets. It then writes its error in
/// the next words.
const CAUSE_CLAIMED: usize = WORDS;
const CAUSE_WORDS: usize = 128;

/// A lock that one thread of one unit holds at a time, granted in the order of asking.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let printer = dart::GlobalMutex::new(ctx.team(), "printer")?;
///     printer.lock(|| {
///         println!("unit {} has the printer", ctx.team().unit());
///         Ok(())
///     })
/// })
/// .unwrap();
/// ```
#[derive(Debug)]
pub struct GlobalMutex {
    segment: SharedSegment<u64>,
    words: ShareAccess<'static, u64>,
    home: usize,
    /// How many of this unit's threads wait for the lock, if it is far. The box keeps the type free of
    /// interior mutability, which programs can tell from outside.
    waiters: Box<AtomicUsize>,
}

impl GlobalMutex {
    /// Collective, matched by `id`; any thread. The lock lives on unit 0.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>) -> Result<Self> {
        Self::with_home(team, id, 0)
    }

    /// Collective, matched by `id`; any thread. The lock lives on unit `home`, whose node takes it
    /// without a message. Spread busy locks over the units, or put each beside what it guards.
    #[track_caller]
    pub fn with_home(team: &Team, id: impl Into<AllocId>, home: usize) -> Result<Self> {
        let len_of = move |unit| {
            if unit == home {
                CAUSE_CLAIMED + 1 + CAUSE_WORDS
            } else {
                0
            }
        };
        let args = [
            Arg::shown("kind of allocation", 0, &"a mutex"),
            Arg::number("home", home as u64),
        ];
        let segment = SharedSegment::new(
            team,
            id,
            team.check_unit("the home", home)
                .map(|()| Arc::new(len_of) as _),
            &args,
        )?;
        Ok(GlobalMutex {
            words: segment.access(),
            segment,
            home,
            waiters: Box::default(),
        })
    }

    /// One-sided; any thread. Runs `work` with the lock held. If it panics or returns an error,
    /// what the lock guards may be half changed, so all other calls of `lock` fail with its
    /// message.
    #[track_caller]
    pub fn lock<R, E: From<Error> + Debug>(
        &self,
        work: impl FnOnce() -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.acquire()?;
        self.run_held(work)
    }

    /// As [`lock`](Self::lock), but if the lock is held or asked for, it returns `None` at once.
    /// One-sided; any thread.
    #[track_caller]
    pub fn try_lock<R, E: From<Error> + Debug>(
        &self,
        work: impl FnOnce() -> std::result::Result<R, E>,
    ) -> std::result::Result<Option<R>, E> {
        let serving = self.words.load(self.home, NOW_SERVING)?;
        if serving & POISONED != 0 {
            return Err(self.cause_of_poison()?.into());
        }
        // It draws a ticket only if that one is being served.
        match self
            .words
            .compare_exchange(self.home, NEXT_TICKET, serving, serving + 1)?
        {
            Ok(_) => self.run_held(work).map(Some),
            Err(_) => Ok(None),
        }
    }

    #[track_caller]
    fn run_held<R, E: From<Error> + Debug>(
        &self,
        work: impl FnOnce() -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => {
                self.release()?;
                Ok(value)
            }
            Ok(Err(error)) => {
                self.poison(&Failure::of_error(&error).text);
                Err(error)
            }
            Err(panic) => {
                self.poison(&Failure::of_panic(&*panic).text);
                resume_unwind(panic)
            }
        }
    }

    fn near(&self) -> Option<Words<'_>> {
        // SAFETY: the segment is shared as atomic words of this width, and `self` keeps it.
        unsafe { Words::new(self.segment.segment_map.part(self.home).near?) }
    }

    fn cause(&self) -> Piece {
        Piece {
            unit: self.home,
            offset: CAUSE_CLAIMED + 1,
            len: CAUSE_WORDS,
        }
    }

    /// Returns the word `NOW_SERVING`, once it is this thread's turn or the lock is poisoned.
    #[track_caller]
    fn await_turn(&self) -> Result<u64> {
        let segment_map = &self.segment.segment_map;
        let engine = segment_map.team.engine();
        let wait = segment_map.wait(Origin::here("lock"), Reliance::Team);
        let ticket = self.near().map(|words| (words, words.draw()));
        let step = ticket.map_or(LockStep::Take, |(_, ticket)| LockStep::Await(ticket));
        // Without a service thread, a home that is computing answers no request, so a neighbour
        // must keep polling.
        let manner = if ticket.is_some() && engine.is_single_threaded() {
            Manner::Polling
        } else {
            Manner::Patient
        };
        let mut queued = None;
        let outcome = engine.wait_for(manner, |waker| {
            if manner == Manner::Polling {
                engine
                    .scheduler()
                    .iter()
                    .for_each(|scheduler| _ = scheduler.writes().watch(waker));
            }
            if let Some(serving) = ticket.and_then(|(words, ticket)| words.admits(ticket)) {
                return Poll::Ready(Ok(serving));
            }
            // A unit that maps the lock polls it directly, and queues at the home only when it is
            // about to sleep.
            if queued.is_none() && (ticket.is_none() || will_sleep(waker)) {
                let home = segment_map.part(self.home).owner;
                let asked = Asked::by_request(
                    engine,
                    home,
                    segment_map.target,
                    (8, 0),
                    Verb::Lock(step),
                    (&[], &[]),
                    None,
                );
                queued = Some((asked.watch_for_anyone(engine, wait), asked));
            }
            let Some((watch, asked)) = &mut queued else {
                return Poll::Pending;
            };
            let status = if ticket.is_some() {
                WaitStatus::Unsure
            } else {
                WaitStatus::Clear
            };
            asked
                .poll(engine, watch, waker, status)
                .map(|answer| decode(&answer?))
        });
        queued.inspect(|(_, asked)| asked.give_up(engine));
        outcome.map_err(|error| error.at(wait))
    }

    #[track_caller]
    fn release(&self) -> Result<()> {
        let _call = self.segment.segment_map.step_to_write("unlock")?;
        match self.near() {
            Some(words) if words.serve_next() => self.tell_home(LockStep::Check),
            Some(_) => Ok(()),
            None => self.tell_home(LockStep::End),
        }
    }

    #[track_caller]
    fn tell_home(&self, step: LockStep) -> Result<()> {
        let segment_map = &self.segment.segment_map;
        let engine = segment_map.team.engine();
        let home = segment_map.part(self.home).owner;
        // A far unlock is complete only with the answer. Until then a `try_lock` would find the lock
        // held, even one that a barrier has put after this call. But while another thread of this unit
        // waits for the lock, that is the right answer, and the last of them waits for all.
        let is_handed_on = step == LockStep::End && self.waiters.load(Relaxed) > 0;
        if self.near().is_none() && !is_handed_on {
            let wait = segment_map.wait(Origin::here("unlock"), Reliance::Service);
            return ask(
                engine,
                wait,
                home,
                segment_map.target,
                Verb::Lock(step),
                (None, 8),
            )
            .map(drop);
        }
        let request = Request {
            id: 0,
            target: segment_map.target,
            width: 8,
            verb: Verb::Lock(step),
            pieces: 0,
            packed: 0,
        };
        engine.tally(0).far_requests.add(is_handed_on.into());
        engine.send(home, &Message::Request { request }, &[]);
        Ok(())
    }

    #[track_caller]
    fn acquire(&self) -> Result<()> {
        let engine = self.segment.team().engine();
        let _call = self.segment.segment_map.step("lock")?;
        let _timed = self.segment.team().stopwatch("lock");
        if self.near().is_some() {
            engine.check_thread()
        } else {
            engine.admit(None)
        }?;
        let turn = if self.near().is_some() {
            self.await_turn()
        } else {
            self.waiters.fetch_add(1, Relaxed);
            let turn = self.await_turn();
            self.waiters.fetch_sub(1, Relaxed);
            turn
        };
        // A ticket that is given up would block all later ones, so a failed wait poisons the lock.
        if turn.inspect_err(|error| self.poison(error.message()))? & POISONED == 0 {
            return Ok(());
        }
        Err(self.cause_of_poison()?)
    }

    #[track_caller]
    fn cause_of_poison(&self) -> Result<Error> {
        // After a deadlock, the poison is a mere symptom.
        self.segment.team().engine().admit(None)?;
        let mut cause = [0; CAUSE_WORDS];
        self.words.get_pieces([self.cause()], &mut cause)?;
        let error = blame(
            &decode(bytemuck::cast_slice(&cause))?,
            self.segment.team().members(),
        );
        Ok(error.at(format_args!("mutex {} is poisoned", self.segment.id())))
    }

    /// Makes all waiting and later calls of `lock` fail with `text`. It does nothing after a death,
    /// and ignores its own errors: the waiters notice a dead unit or an unreachable home by
    /// themselves.
    fn poison(&self, text: &str) {
        let team = self.segment.team();
        // A breakdown ends the waiters' calls anyway. The poison would overtake its message, and hide
        // that their errors have one cause.
        if team.engine().breakdown().is_some() {
            return;
        }
        let cause = team.engine().failure_in(
            team.members(),
            text.chars().take(240).collect::<String>().into(),
        );
        if cause.kind() == ErrorKind::PeerDied {
            return;
        }
        let mut cause = cause.encoded();
        cause.resize(CAUSE_WORDS * 8, 0);
        if self
            .words
            .fetch(self.home, CAUSE_CLAIMED, Op::Replace, 1)
            .is_ok_and(|claimed| claimed == 0)
        {
            let written = self
                .words
                .put_pieces([self.cause()], &bytemuck::pod_collect_to_vec(&cause));
            let poisoned =
                written.and_then(|()| self.words.fetch(self.home, NOW_SERVING, Op::Or, POISONED));
            let _ = poisoned.and_then(|_| self.tell_home(LockStep::Check));
        }
    }
}
