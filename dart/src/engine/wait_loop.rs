//! How a thread blocks: it drives the engine and polls, and in the end leaves its waker and sleeps.
//!
//! While it has a core to itself, it spins for a long time, as MPI does, because waking costs
//! microseconds. On a shared core it yields at every turn and soon sleeps. But a yield to a thread
//! that never waits gives away a whole time slice, whereas a thread that is woken runs at once. So
//! after such a yield it sleeps instead, for a while.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::Engine;
use super::watchdog::TICK;
use crate::base::wait::note_wait;
use crate::engine::waiting::crew::CrewMember;
use crate::engine::waiting::parker::Parker;
use crate::profile::Profile;
use crate::sync::clock::Moment;
use crate::sys::census::Presence;
use crate::sys::cores;

/// How long a thread polls in vain before it sleeps: on a core of its own, and on a shared one.
const SPIN_ALONE: Duration = Duration::from_millis(50);
const SPIN_SHARED: Duration = Duration::from_micros(500);
/// A thread with a core of its own reads the clock once in `TURNS_PER_READING` polls. It yields
/// every `YIELD_EVERY`, to find out whether the core is still its own.
const TURNS_PER_READING: u32 = 16;
const YIELD_EVERY: Duration = Duration::from_micros(25);
/// A yield that was quicker has not given the core to another thread.
const SWITCH: Duration = Duration::from_micros(3);
/// A yield that took longer has lost a time slice.
const SLICE: Duration = Duration::from_micros(700);
/// How often a thread then sleeps in place of yielding. Most such neighbours soon finish, so this
/// starts low, and grows each time that the thread tries again and loses another slice.
const FEWEST_SLEEPS: u32 = 16;
const MOST_SLEEPS: u32 = 4096;
const SLEEPS_GROWTH: u32 = 16;
/// A neighbour that has taken no slice for so long has gone.
const NEIGHBOUR_GONE: Duration = Duration::from_secs(2);
/// How long it spins before each sleep. Where the network may bring the answer, the sleep is a nap
/// that nothing ends early, so it first spins for as long as the shortest really takes.
const SPIN_BESIDE_BUSY: Duration = Duration::from_micros(3);
const SPIN_BEFORE_NAP: Duration = Duration::from_micros(70);
/// The network wakes nobody, so this is the longest that a sleeper can be late for it.
const LONGEST_NAP: Duration = Duration::from_millis(2);
const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// Bounds a parked thread's sleep, as the thread that polls for it may be held up in the program's
/// own code.
const LONGEST_PARK: Duration = Duration::from_secs(1);
/// How long `linger` polls for unfinished sends before it leaves them to the service thread.
const LINGER: Duration = Duration::from_micros(500);

thread_local! {
    /// One bit for each of the last 16 yields, set if that yield let another thread run.
    static SWITCHES: Cell<u16> = const { Cell::new(0) };
    /// Likewise, set if that yield lost a time slice.
    static LOSSES: Cell<u16> = const { Cell::new(0) };
    /// The sleeps that are left until this thread tries yielding again.
    static SLEEPS_LEFT: Cell<u32> = const { Cell::new(0) };
    /// How many there were at first, and when they began.
    static SLEEPS: Cell<Option<(u32, Moment)>> = const { Cell::new(None) };
    /// This thread has joined the `Crew` of waiting threads, so any further wait on it is nested in
    /// that one.
    static IS_MEMBER: Cell<bool> = const { Cell::new(false) };
}

/// It takes two recent switches, as a single one may have been to the service thread or the kernel.
#[inline]
fn shares_core() -> bool {
    SWITCHES.get().count_ones() >= 2
}

/// Whether yielding would probably cost a time slice.
#[inline]
fn has_busy_neighbour() -> bool {
    SLEEPS_LEFT.get() > 0
}

/// How often to poll a word before driving the engine. On a shared core, spinning only delays the
/// thread we wait for.
#[inline]
pub(crate) fn spins() -> u32 {
    if cfg!(dash_loom) || shares_core() {
        4
    } else {
        64
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    /// The wait may end at any moment, so up to eight threads spin at once.
    Eager,
    /// The wait is likely to be long, as in a mutex's queue. It spins only if no other thread does.
    Patient,
    /// Nothing wakes the thread when its condition comes true, so it only takes short naps.
    Polling,
}

impl Manner {
    fn most_spinners(self) -> usize {
        if self == Manner::Patient { 1 } else { 8 }
    }
}

struct Waiter<'a> {
    engine: &'a Engine,
    manner: Manner,
    turns: u32,
    member: Option<CrewMember<'a>>,
    /// An outer wait on this thread counts as polling the transport, but cannot while this one
    /// runs. So this one must never park.
    is_nested: bool,
    parker: Option<(Arc<Parker>, Waker)>,
    /// Set when the next poll gets a real waker, after which the thread sleeps. It holds the time
    /// spent idle.
    sleeps_next: Option<Duration>,
    idle_since: Option<Moment>,
    yielded_at: Option<Moment>,
    /// When the wait last registered its waker, which shows it to the watchdog; at first, when it
    /// began.
    listed_at: Option<Moment>,
    /// Under a profile, when the wait began by its clock.
    profiled_since: Option<u64>,
    /// When the clock was first read.
    began_at: Option<Moment>,
    /// Shows a wait that has lasted to the search for deadlocks.
    presence: Option<Presence>,
    /// The last poll had a real waker, and so has looked at everything that could end the wait.
    has_looked: bool,
}

impl Waiter<'_> {
    /// Runs between two polls: drives the engine, and spins, yields or sleeps. Returns the waker
    /// for the next poll, which is the no-op one unless the wait is to register itself.
    #[inline(never)]
    fn pause(&mut self) -> &Waker {
        let engine = self.engine;
        if std::mem::take(&mut self.has_looked) {
            engine.note_fruitless_look(&mut self.presence);
        }
        let has_slept = self.sleeps_next.take().map(|idle| self.sleep(idle));
        let moved = has_slept == Some(true) || engine.progress();
        if moved {
            self.idle_since = None;
        }
        self.turns += 1;
        let is_crowded = self.manner == Manner::Patient || shares_core() && self.turns > 1;
        if !(engine.never_spins()
            || is_crowded
            || has_slept.is_some()
            || self.turns.is_multiple_of(TURNS_PER_READING))
        {
            std::hint::spin_loop();
            return Waker::noop();
        }
        let now = engine.clock.now();
        engine.tick(now);
        if self.presence.is_none()
            && now - *self.began_at.get_or_insert(now) >= TICK
            && engine.proves_deadlocks()
        {
            self.presence = Some(Presence::enter());
        }
        let idle = now - (*self.idle_since.get_or_insert(now)).max(engine.handed_over_at.get());
        let member = self.member.get_or_insert_with(|| {
            self.is_nested = !cfg!(dash_loom) && IS_MEMBER.replace(true);
            engine.crew.join()
        });
        let patience = if has_busy_neighbour() && engine.transport().has_network() {
            SPIN_BEFORE_NAP
        } else if has_busy_neighbour() {
            SPIN_BESIDE_BUSY
        } else if shares_core() {
            SPIN_SHARED
        } else {
            SPIN_ALONE
        };
        if !moved
            && (engine.never_spins()
                || idle >= patience
                || !member.spin(self.manner.most_spinners()))
        {
            SLEEPS_LEFT.set(SLEEPS_LEFT.get().saturating_sub(1));
            self.sleeps_next = Some(idle);
            return self.waker();
        }
        if !moved
            && !has_busy_neighbour()
            && (is_crowded
                || SWITCHES.get() != 0
                || now - *self.yielded_at.get_or_insert(now) >= YIELD_EVERY)
        {
            self.yielded_at = Some(now);
            engine.yield_core(now);
        }
        // Other calls' traffic may keep this thread awake for ever. The watchdog must know of its
        // wait all the same.
        if now - *self.listed_at.get_or_insert(now) >= SPIN_ALONE {
            self.listed_at = Some(now);
            return self.waker();
        }
        Waker::noop()
    }

    fn waker(&mut self) -> &Waker {
        self.has_looked = true;
        let (parker, waker) = self.parker.get_or_insert_with(|| {
            let parker = Parker::new(self.engine.outbox.transport.clone());
            (parker.clone(), parker.into())
        });
        parker.reset();
        waker
    }

    /// Parks the thread, or sleeps on the doorbell if this thread must poll the transport. Returns
    /// true, without sleeping, if a last poll found work.
    fn sleep(&mut self, idle: Duration) -> bool {
        let (Some(member), Some((parker, _)), engine) =
            (&mut self.member, &self.parker, self.engine)
        else {
            return false;
        };
        member.stop_spinning();
        if !self.is_nested && self.manner != Manner::Polling {
            // A wait that has just begun expects its message soon, so the thread that polls for it
            // must not nap.
            let is_fresh = idle < SPIN_SHARED;
            if is_fresh {
                engine.handed_over_at.set(engine.clock.now());
            }
            let rouse = || {
                if is_fresh {
                    engine.transport().doorbell().any.ring()
                }
            };
            if member.try_park(parker, LONGEST_PARK * engine.site.crowding, rouse) {
                return false;
            }
        }
        let transport = engine.transport();
        let mut moved = false;
        parker.watch_door(|| {
            moved = engine.progress_surely();
            let must_poll =
                self.manner == Manner::Polling || transport.has_network() || transport.is_busy();
            // Oversleeping adds a sixteenth to the wait at most.
            (!moved).then(|| {
                if must_poll {
                    (idle / 16).clamp(SHORTEST_NAP, LONGEST_NAP)
                } else {
                    TICK / 2 * engine.site.crowding
                }
            })
        });
        moved
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.member.is_some() && !self.is_nested {
            IS_MEMBER.set(false);
        }
        if let Some((since, profile)) = self.profiled_since.zip(self.engine.profile()) {
            profile.note_blocked(profile.now() - since);
        }
    }
}

impl Engine {
    /// Drives the engine until `poll` is ready. `poll` gets the no-op waker while the thread spins,
    /// and a real one before it sleeps.
    #[inline]
    pub fn wait_for<T>(&self, manner: Manner, mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
        note_wait();
        let (mut waiter, mut waker) = (None, Waker::noop());
        loop {
            if let Poll::Ready(value) = poll(waker) {
                drop(waiter);
                self.after_call();
                return value;
            }
            waker = waiter.get_or_insert_with(|| self.waiter(manner)).pause();
        }
    }

    fn waiter(&self, manner: Manner) -> Waiter<'_> {
        Waiter {
            engine: self,
            manner,
            turns: 0,
            member: None,
            is_nested: false,
            parker: None,
            sleeps_next: None,
            idle_since: None,
            yielded_at: None,
            listed_at: None,
            profiled_since: self.profile().map(Profile::now),
            began_at: None,
            presence: None,
            has_looked: false,
        }
    }

    /// Yields the core, and returns how long that took.
    fn yield_core(&self, now: Moment) -> Duration {
        std::thread::yield_now();
        let time = self.clock.now() - now;
        let has_switched =
            time > SWITCH && (time > 2 * SWITCH && shares_core() || cores::has_lost_core());
        SWITCHES.set(SWITCHES.get() << 1 | u16::from(has_switched));
        // One long yield may be the kernel's own work. A busy thread takes the core again and again.
        let losses = LOSSES.get() << 1 | u16::from(has_switched && time > SLICE);
        if losses.count_ones() >= 2 {
            let sleeps = match SLEEPS.get() {
                Some((last, since)) if now - since < NEIGHBOUR_GONE => {
                    MOST_SLEEPS.min(last * SLEEPS_GROWTH)
                }
                _ => FEWEST_SLEEPS,
            };
            SLEEPS.set(Some((sleeps, now)));
            SLEEPS_LEFT.set(sleeps);
        }
        LOSSES.set(if has_busy_neighbour() { 1 } else { losses });
        time
    }

    /// On a shared core, lets the other threads run a few times before a wait begins in earnest.
    #[inline]
    pub fn give_way_until(&self, is_done: impl Fn() -> bool) -> Duration {
        (0..4)
            .take_while(|_| shares_core() && !has_busy_neighbour() && !is_done())
            .map(|_| self.yield_core(self.clock.now()))
            .sum()
    }

    /// Runs a protocol to its end on this thread.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_for(Manner::Eager, |waker| {
            future.as_mut().poll(&mut Context::from_waker(waker))
        })
    }

    /// MPI moves a long message only while its sender polls. So a call that has sent one stays
    /// until that has gone, and hands it to the service thread if that takes long.
    pub fn linger(&self) {
        let mut since = None;
        while self.transport().is_busy() && !cfg!(dash_loom) {
            let now = self.clock.now();
            if now - *since.get_or_insert(now) > LINGER {
                return self.leave_to_service();
            }
            if !self.progress() && shares_core() && !has_busy_neighbour() {
                std::thread::yield_now();
            }
        }
    }
}
