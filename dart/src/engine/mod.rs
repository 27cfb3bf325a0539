//! A unit's engine. It wires the parts together: it takes messages from the transport, hands each
//! to the part that it is for, and wakes whoever waits for it.
//!
//! Whichever thread waits drives it, and the service thread does when none waits. No lock is held
//! while waiting.
//!
//! Its tables are private, each behind a lock of its own. The layers above reach them through the
//! methods in `verbs/`, none of which returns a guard.

pub(crate) mod binding;
mod deadlock;
mod deliver;
mod departure;
pub(crate) mod failure;
pub(crate) mod matching;
pub(crate) mod news;
pub(crate) mod owner;
pub(crate) mod pending;
mod rhythm;
mod service;
pub(crate) mod site;
pub(crate) mod verbs;
mod wait_loop;
pub(crate) mod waiting;
pub(crate) mod watch;
mod watchdog;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

pub(crate) use service::ServiceThread;
pub(crate) use wait_loop::{Manner, spins};

use crate::base::counters::{Counters, Tally};
use crate::base::error::{Result, error};
use crate::base::id::AllocId;
use crate::base::members::Members;
use crate::base::settings::ThreadLevel;
use crate::base::unit_state::UnitState;
use crate::base::wait::Origin;
use crate::engine::failure::state::Failures;
use crate::engine::matching::data::DataQueues;
use crate::engine::matching::names::Names;
use crate::engine::matching::posts::Posts;
use crate::engine::matching::requests::Requests;
use crate::transport::wire::message::Message;

use crate::engine::owner::segments::ServedSegments;
use crate::engine::owner::serve::Server;
use crate::engine::site::Site;
use crate::engine::waiting::crew::Crew;
use crate::engine::waiting::tasks::{Protocol, Tasks};
use crate::engine::waiting::wakers::Wakers;
use crate::memory::heap::Heap;
use crate::profile::{Profile, Stopwatch};
use crate::sync::clock::{Clock, SharedMoment};
use crate::sync::scheduler::{Scheduler, SchedulingPoint};
use crate::sync::{Mutex, Relaxed};
use crate::thread::pool::Pool;
use crate::transport::outbox::Outbox;
use crate::transport::{Event, Pack, Transport};

pub(crate) type Fuse = Box<dyn Fn(&Engine) + Send + Sync>;

pub(crate) struct Engine {
    // Fixed at start-up, or safe to share by themselves.
    site: Site,
    clock: Clock,
    heap: Arc<Heap>,
    pool: Pool,
    unit_state: UnitState,
    outbox: Arc<Outbox>,
    profile: Option<Box<Profile>>,
    /// Set only in a simulation.
    hooks: SimulationHooks,
    /// The only thread that may communicate, at the single-thread level.
    home: OnceLock<ThreadId>,
    next_token: AtomicU64,

    // What has arrived and waits for its call. The driver fills these, and the calls empty them.
    names: Mutex<Names>,
    data: Mutex<DataQueues>,
    posts: Mutex<Posts>,
    letters: Mutex<matching::letters::Letters>,
    requests: Mutex<Requests>,
    fastboxes: Mutex<verbs::fastboxes::OwnFastboxes>,

    segments: ServedSegments,
    failures: Failures,
    /// The units that share an edge with this one, in any team. They hear when it leaves.
    acquaintances: Mutex<BTreeSet<usize>>,
    topics: news::Topics,
    /// Taken before the failures' lock.
    agreements: Mutex<verbs::agreements::Agreements>,
    watchdog: watchdog::Watchdog,
    detector: deadlock::Detector,

    wakers: Wakers,
    tasks: Arc<Tasks>,
    crew: Crew,
    /// When a thread whose wait had just begun last went to sleep. Waiting threads count their idle
    /// time from here at the earliest, so that the one that polls the transport stays alert for the
    /// sleeper's message.
    handed_over_at: SharedMoment,
    /// Held by the one thread that is polling the transport and delivering its events.
    driver: Mutex<Driver>,
    service: service::Signals,
}

/// What a simulation adds to a unit.
#[derive(Default)]
pub(crate) struct SimulationHooks {
    /// Set in a deterministic run.
    pub scheduler: Option<Arc<dyn Scheduler>>,
    /// For simulated deaths: called as each collective begins. It may make the unit depart.
    pub fuse: Option<Fuse>,
}

/// What belongs to the one thread that is polling the transport.
#[derive(Default)]
struct Driver {
    events: Vec<Event>,
    server: Server,
}

impl Engine {
    pub fn new(
        site: Site,
        transport: Arc<dyn Transport>,
        clock: Clock,
        hooks: SimulationHooks,
    ) -> Self {
        let heap = site.new_heap();
        let outbox = Arc::new(Outbox::new(
            transport,
            site.me,
            &site.nodes,
            site.survives_failures,
        ));
        Engine {
            clock,
            pool: Pool::new(site.threads),
            unit_state: UnitState::default(),
            profile: site.settings.is_profiled().then(|| {
                Profile::new(site.settings.timeline().is_some(), hooks.scheduler.clone()).into()
            }),
            names: Mutex::default(),
            data: Mutex::default(),
            posts: Mutex::default(),
            requests: Mutex::default(),
            fastboxes: Mutex::default(),

            segments: ServedSegments::new(site.me, heap.clone(), outbox.clone()),
            failures: Failures::default(),
            acquaintances: Mutex::default(),
            topics: news::Topics::default(),
            letters: Mutex::default(),
            agreements: Mutex::default(),

            watchdog: watchdog::Watchdog::default(),
            detector: deadlock::Detector::new(site.me, site.nodes.unit_count()),
            wakers: Wakers::default(),
            tasks: Arc::default(),
            crew: Crew::default(),
            handed_over_at: SharedMoment::default(),
            driver: Mutex::default(),
            service: service::Signals::default(),
            next_token: ((site.me as u64 + 1) << 40).into(),
            home: OnceLock::new(),
            hooks,
            heap,
            outbox,
            site,
        }
    }

    #[inline]
    pub fn site(&self) -> &Site {
        &self.site
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    pub fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn unit_state(&self) -> &UnitState {
        &self.unit_state
    }

    #[inline]
    pub fn segments(&self) -> &ServedSegments {
        &self.segments
    }

    /// `None` unless the run is deterministic.
    #[inline(always)]
    pub fn scheduler(&self) -> Option<&Arc<dyn Scheduler>> {
        self.hooks.scheduler.as_ref()
    }

    /// Never waits. `to` is a unit of the world, and `body` follows the message.
    #[inline]
    pub fn send(&self, to: usize, message: &Message, body: &[&[u8]]) {
        self.outbox.send(to, message, body);
    }

    /// As `send`, with a body of `len` bytes that `pack` fills, if possible where it will leave
    /// from.
    pub fn send_packed(&self, to: usize, message: &Message, len: usize, pack: Pack<'_>) {
        self.outbox.send_packed(to, message, len, pack);
    }

    /// One of the unit's sets of counts. Threads that pass different keys seldom share one.
    #[inline]
    pub fn tally(&self, key: u64) -> &Tally {
        self.outbox.tallies.shard(key)
    }

    #[inline]
    pub fn transport(&self) -> &dyn Transport {
        &*self.outbox.transport
    }

    #[inline(always)]
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_deref()
    }

    #[inline(always)]
    pub fn stopwatch(&self, origin: Origin) -> Stopwatch<'_> {
        Stopwatch::of_call(self.profile(), origin)
    }

    /// A number that no unit of the job has used, or will.
    pub fn fresh_token(&self) -> u64 {
        self.fresh_tokens(1)
    }

    /// The first of `count` consecutive fresh tokens.
    pub fn fresh_tokens(&self, count: usize) -> u64 {
        self.next_token.fetch_add(count as u64, Relaxed)
    }

    pub fn counters(&self) -> Counters {
        Counters {
            heap_bytes: self.heap.live_bytes(),
            ..self.outbox.counters()
        }
    }

    /// Whether the unit runs at the single-thread level, where there is no service thread.
    pub fn is_single_threaded(&self) -> bool {
        self.site.thread_level == ThreadLevel::Single
    }

    /// At the single-thread level, makes the calling thread the only one that may communicate.
    pub fn settle_here(&self) {
        if self.is_single_threaded() {
            self.home.get_or_init(|| std::thread::current().id());
        }
    }

    /// Whether sleeps are a model's or a scheduler's.
    #[inline]
    fn is_scheduled(&self) -> bool {
        cfg!(dash_loom) || self.scheduler().is_some()
    }

    /// Whether spinning would only keep the other threads from running.
    #[inline]
    fn never_spins(&self) -> bool {
        self.is_scheduled() || self.site.crowding > 1
    }

    fn is_in_model(&self) -> bool {
        self.scheduler()
            .is_some_and(|scheduler| scheduler.is_model())
    }

    pub fn can_start_threads(&self) -> bool {
        !self.is_single_threaded() && !self.is_in_model()
    }

    /// A scheduling point, before each call that the program makes. In a deterministic run the
    /// scheduler may run other threads first, or refuse the call. Otherwise it does nothing.
    #[inline(always)]
    pub fn step(&self, origin: Origin, name: Option<&AllocId>) -> Result<()> {
        #[cold]
        fn step(
            scheduler: &dyn Scheduler,
            Origin { op, at }: Origin,
            name: Option<&AllocId>,
        ) -> Result<()> {
            scheduler.step(SchedulingPoint {
                op,
                name: name.cloned(),
                at,
            })
        }
        self.scheduler()
            .map_or(Ok(()), |scheduler| step(&**scheduler, origin, name))
    }

    /// A scheduling point after a call. Without it the call and the program's next lines, which may
    /// touch plain atomics, would be one step.
    #[inline(always)]
    pub fn after_call(&self) {
        if let Some(scheduler) = self.scheduler() {
            scheduler.after_call();
        }
    }

    /// Tells the scheduler, if any, of a one-sided write, so that it wakes the waits that poll a
    /// word.
    #[inline]
    pub fn note_write(&self) {
        self.scheduler()
            .iter()
            .for_each(|scheduler| scheduler.writes().note());
    }

    #[inline]
    pub fn check_thread(&self) -> Result<()> {
        if self
            .home
            .get()
            .is_some_and(|home| *home != std::thread::current().id())
        {
            return Err(error!(
                WrongThread,
                "unit {} runs at the single-thread level, so only the thread that called `run` \
                 may communicate. Check `dash::is_threaded()`, or start with the `multiple` \
                 thread level.",
                self.site.me
            ));
        }
        Ok(())
    }

    /// Fails if a new call cannot start: on the wrong thread, after this unit has left or broken
    /// down, or after a member of `team` has failed or died.
    #[inline]
    pub fn admit(&self, team: Option<&Members>) -> Result<()> {
        self.check_thread()?;
        match self.failures.any_news() {
            Some(mut known) => known.admit(team).inspect_err(|error| known.remember(error)),
            None => Ok(()),
        }
    }

    /// As `admit`, for a collective. A simulation may kill the unit here.
    #[inline]
    pub fn admit_collective(&self, team: &Members) -> Result<()> {
        if let Some(fuse) = &self.hooks.fuse {
            fuse(self);
        }
        self.admit(Some(team))
    }

    /// Delivers what has arrived, unless another thread is at it, and runs the tasks that are
    /// ready. Returns whether this thread moved anything.
    #[inline]
    pub fn progress(&self) -> bool {
        self.try_progress()
            .unwrap_or_else(|| self.tasks.run_ready())
    }

    /// Like `progress`, but returns `None` if another thread is delivering. That thread may have
    /// polled too early to see the latest arrival.
    #[inline]
    fn try_progress(&self) -> Option<bool> {
        let moved = self.deliver_arrivals(&mut *self.driver.try_lock()?);
        Some(self.tasks.run_ready() | moved)
    }

    /// Like `progress`, but waits for the driver's lock. A thread must poll for itself before it
    /// sleeps, as one that is already delivering may have missed the latest arrival.
    fn progress_surely(&self) -> bool {
        let moved = self.deliver_arrivals(&mut self.driver.lock());
        self.tasks.run_ready() | moved
    }

    /// Runs `wake` and rings the doorbell, so that some thread runs the tasks that became ready.
    /// For callers that may not drive the engine afterwards.
    pub fn wake_from_outside(&self, wake: impl FnOnce()) {
        wake();
        self.transport().doorbell().ring(true);
    }

    /// Starts a protocol on this thread, and leaves the rest to whoever drives the engine.
    pub fn spawn(&self, protocol: Protocol) {
        if self.tasks.spawn(protocol) {
            self.leave_to_service();
        }
        self.after_call();
    }
}
