//! A unit's engine: it takes messages from the transport, keeps them until their call comes, and serves requests.
//!
//! Whichever thread waits drives it. No lock is held while waiting.

mod backoff;
pub(crate) mod mailbox;
pub(crate) mod pending;
pub(crate) mod segments;
mod serve;
mod service;
mod stalls;
mod streams;
pub(crate) mod trouble;
pub(crate) mod wait;
pub(crate) mod watch;
mod watchdog;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::thread::ThreadId;

use backoff::Backoff;
pub(crate) use backoff::spins;
use mailbox::Mailbox;
use segments::Segments;
pub(crate) use service::Service;
use streams::Item;
use trouble::Fate;

use crate::base::counters::{Counters, Tallies};
use crate::base::error::{Error, Result, error};
use crate::base::id::DataKey;
use crate::base::members::Members;
use crate::base::mishap::Mishap;
use crate::base::settings::ThreadLevel;
use crate::base::unit_state::UnitState;
use crate::machine::pool;
use crate::machine::site::Site;
use crate::memory::heap::Heap;
use crate::sync;
use crate::sync::{Bell, Mutex, Relaxed, SeqCst};
use crate::transport::{Event, Transport};
use crate::wire::codec::{Field, damaged};
use crate::wire::message::Message;
use crate::wire::packet::Packet;

/// The rest of an asynchronous call.
pub(crate) type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

type Fuse = Box<dyn Fn(&Engine) + Send + Sync>;

pub(crate) struct Engine {
    pub site: Site,
    pub heap: Arc<Heap>,
    pub transport: Box<dyn Transport>,
    pub tallies: Tallies,
    pub segments: Segments,
    pub pool: pool::Pool,
    pub unit_state: UnitState,
    /// Rings whenever the mailbox changes or a task ends.
    pub bell: Arc<Bell>,
    pub mailbox: Mutex<Mailbox>,
    /// Set once any unit has failed or this one has left, so that healthy calls need no lock to know.
    troubled: sync::AtomicBool,
    /// Held by the one thread that is polling the transport.
    driver: Mutex<Vec<Event>>,
    running_tasks: Mutex<Vec<Task>>,
    new_tasks: Mutex<Vec<Task>>,
    task_count: std::sync::atomic::AtomicUsize,
    next_token: std::sync::atomic::AtomicU64,
    /// The only thread that may communicate, at the single-thread level.
    home: Option<ThreadId>,
    clock: watchdog::Clock,
    service: service::Signals,
    /// For simulated deaths: called as each collective begins. It may make the unit depart.
    pub fuse: Option<Fuse>,
}

impl Engine {
    pub fn new(site: Site, transport: Box<dyn Transport>, bell: Arc<Bell>) -> Self {
        Engine {
            heap: site.new_heap(),
            transport,
            tallies: Tallies::default(),
            segments: Segments::new(site.me),
            pool: pool::Pool::new(site.threads),
            unit_state: UnitState::default(),
            bell,
            mailbox: Mutex::new(Mailbox::default()),
            troubled: sync::AtomicBool::new(false),
            driver: Mutex::new(Vec::new()),
            running_tasks: Mutex::new(Vec::new()),
            new_tasks: Mutex::new(Vec::new()),
            task_count: 0.into(),
            next_token: ((site.me as u64 + 1) << 40).into(),
            home: (site.thread_level == ThreadLevel::Single).then(|| std::thread::current().id()),
            clock: watchdog::Clock::new(),
            service: service::Signals::default(),
            fuse: None,
            site,
        }
    }

    /// A number that no unit of the job has used, or will.
    pub fn fresh_token(&self) -> u64 {
        self.next_token.fetch_add(1, Relaxed)
    }

    /// The cause with which this unit's own panic or error is announced.
    pub fn own_failure(&self, mishap: Mishap) -> Error {
        self.mailbox.lock().trouble.own_cause(self.site.me, mishap)
    }

    /// The cause to announce for a failure in `team`. After a death it is that death, which the others can recover from.
    pub fn failure_in(&self, team: &Members, mishap: Mishap) -> Error {
        let death = self.admit(Some(team)).err().filter(|error| error.kind() == crate::ErrorKind::PeerDied);
        death.unwrap_or_else(|| self.own_failure(mishap))
    }

    pub fn counters(&self) -> Counters {
        let mut counters = Counters { heap_bytes: self.heap.live_bytes(), ..self.tallies.total() };
        self.transport.add_counts(&mut counters);
        counters
    }

    #[inline]
    pub fn check_thread(&self) -> Result<()> {
        if self.home.is_some_and(|home| home != std::thread::current().id()) {
            return Err(error!(
                WrongThread,
                "unit {} runs at the single-thread level, so only the thread that called `run` may communicate. \
                 Check `dash::is_threaded()`, or start with the `multiple` thread level.",
                self.site.me
            ));
        }
        Ok(())
    }

    /// Whether a new call can start. With `team`, it depends on all those units.
    #[inline]
    pub fn admit(&self, team: Option<&Members>) -> Result<()> {
        self.check_thread()?;
        if self.troubled.load(SeqCst) { self.mailbox.lock().trouble.admit(team) } else { Ok(()) }
    }

    /// Never waits. `body` follows the message.
    pub fn send(&self, to: usize, message: &Message, body: &[&[u8]]) {
        let head = message.encoded();
        let mut parts = smallvec::SmallVec::<[&[u8]; 4]>::from_slice(&[&head]);
        parts.extend_from_slice(body);
        let tally = self.tallies.shard(0);
        tally.messages.add(1);
        tally.bytes.add(parts.iter().map(|part| part.len() as u64).sum());
        self.transport.send(to, &parts);
        if self.transport.is_busy() {
            self.service.note_work();
        }
    }

    /// Delivers what has arrived and advances asynchronous calls. Returns whether this thread moved anything.
    pub fn progress(&self) -> bool {
        let before = self.bell.rings();
        let Some(mut events) = self.driver.try_lock() else { return false };
        let moved = self.transport.poll(&mut events);
        let delivered = !events.is_empty();
        for event in events.drain(..) {
            // A panic here would end the service thread, or surprise a caller that has nothing to do with it.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.deliver(event)));
            if let Err(error) = outcome.unwrap_or_else(|panic| Err(service::panicked(&*panic))) {
                self.break_down(&error);
            }
        }
        drop(events);
        // A thread that found the lock taken may have missed an arrival, and be asleep by now.
        if delivered || (self.transport.rings_bell() && self.bell.rings() != before) {
            self.bell.ring();
        }
        self.run_tasks();
        moved
    }

    fn deliver(&self, event: Event) -> Result<()> {
        match event {
            Event::Message { from, mut packet } => {
                let mut body = &packet[..];
                let message = Message::read(&mut body).ok_or_else(damaged)?;
                packet.keep_last(body.len());
                self.dispatch(from, message, packet);
            }
            Event::Fetched { from, request, packet } => self.mailbox.lock().put(DataKey::reply(request), from, packet),
            Event::Died(unit) => self.record_fate(unit, Fate::Died),
            Event::Broke(error) => return Err(error),
        }
        Ok(())
    }

    fn dispatch(&self, from: usize, message: Message, body: Packet) {
        message.cause().inspect(|cause| self.mailbox.lock().trouble.hear_of(cause));
        match message {
            Message::Step { stream, seq, last } => {
                let end = last.then(|| Item::end(seq + 1, None));
                self.mailbox.lock().streams.arrive(stream, from, [Item::Step { seq, body }].into_iter().chain(end));
            }
            Message::Close { stream, calls, cause } => {
                self.mailbox.lock().streams.arrive(stream, from, [Item::end(calls, cause)]);
            }
            Message::Data { key } => self.mailbox.lock().put(key, from, body),
            Message::Poison { token, from, cause } => self.mailbox.lock().trouble.poison(token, from, cause),
            Message::Alarm { token, cause } => self.mailbox.lock().trouble.alarm(from, token, cause),
            Message::Left { cause } => self.record_fate(from, cause.map_or(Fate::Left, Fate::Failed)),
            Message::Request { request } => self.serve(from, request, &body),
            Message::Released { team, generation } => self.child_released(team, generation),
            Message::Free { team, generation } => self.all_released(team, generation),
            Message::Probe {} => self.answer_probe(from),
            Message::Status { status } => self.mailbox.lock().stalls.hear(from, status),
        }
    }

    fn record_fate(&self, unit: usize, fate: Fate) {
        let is_failure = !matches!(fate, Fate::Left);
        self.mailbox.lock().trouble.record(unit, fate);
        self.troubled.fetch_or(is_failure, SeqCst);
    }

    /// The runtime cannot go on: calls on this unit return `error`, and the others learn of it.
    pub fn break_down(&self, error: &Error) {
        let error = error.clone().on_unit(self.site.me);
        self.mailbox.lock().trouble.note_breakdown(&error);
        self.depart(error.clone(), Some(error));
    }

    /// From now on calls return `refusal`. Tells the units that may be waiting for this one. Only the first call counts.
    pub fn depart(&self, refusal: Error, cause: Option<Error>) {
        let mut mailbox = self.mailbox.lock();
        let is_news = cause.is_some() && mailbox.trouble.first_failure().is_none();
        if !mailbox.trouble.close(refusal) {
            return;
        }
        // Otherwise the news travels along the edges of the calls concerned, and costs O(log P) messages a unit.
        let audience: Vec<_> = match is_news || self.site.survives_failures {
            true => (0..self.site.nodes.len()).filter(|&unit| unit != self.site.me).collect(),
            false => mailbox.acquaintances.iter().copied().collect(),
        };
        audience.into_iter().for_each(|unit| self.send(unit, &Message::Left { cause: cause.clone() }, &[]));
        drop(mailbox);
        self.troubled.store(true, SeqCst);
        self.bell.ring();
    }

    /// The one wait loop.
    #[inline]
    pub fn wait_for<T>(&self, mut poll: impl FnMut() -> Poll<T>) -> T {
        let mut backoff = Backoff::default();
        loop {
            let seen = self.bell.rings();
            if let Poll::Ready(value) = poll() {
                return value;
            }
            self.idle(&mut backoff, seen);
        }
    }

    #[inline(never)]
    fn idle(&self, backoff: &mut Backoff, seen: u64) {
        self.service.note_driver();
        if self.progress() {
            backoff.note_work();
        }
        if self.bell.rings() == seen {
            backoff.pause(self, seen);
        }
    }

    /// Runs a protocol to its end on this thread. Our futures use no waker: the wait loop polls them.
    #[inline]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_for(|| future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())))
    }

    /// Starts a protocol on this thread, and leaves the rest to whoever drives the engine.
    pub fn spawn(&self, mut task: Task) {
        if task.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending() {
            self.task_count.fetch_add(1, SeqCst);
            self.new_tasks.lock().push(task);
            self.service.note_work();
        }
    }

    fn has_tasks(&self) -> bool {
        self.task_count.load(SeqCst) > 0
    }

    fn run_tasks(&self) {
        let Some(mut tasks) = self.has_tasks().then(|| self.running_tasks.try_lock()).flatten() else { return };
        tasks.append(&mut self.new_tasks.lock());
        let before = tasks.len();
        tasks.retain_mut(|task| task.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
        let finished = before - tasks.len();
        drop(tasks);
        if finished > 0 {
            self.task_count.fetch_sub(finished, SeqCst);
            self.bell.ring();
        }
    }
}
