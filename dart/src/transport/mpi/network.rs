//! The gate to MPI: one lock, the thread level's rules, and a close that happens once.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;

use super::comm::Comm;
use super::endpoint::Endpoint;
use super::faults::Faults;
use super::library;
use super::team_comms::TeamComms;
use super::window::MpiWindow;
use crate::base::counters::Counters;
use crate::base::error::{Result, error};
use crate::base::notice::notice;
use crate::memory::placer::Region;
use crate::memory::span::Span;
use crate::sync::Relaxed;
use crate::sync::clock::Clock;
use crate::transport::{Event, Pack};

pub(crate) struct Network {
    /// `None` once closed.
    endpoint: Mutex<Option<Endpoint>>,
    /// `None` once closed. It has its own lock, as the endpoint must go on while a thread blocks here.
    team_comms: Mutex<Option<TeamComms>>,
    /// The only thread that may call MPI, at the single-thread level.
    home: Option<ThreadId>,
    /// False if all units share a node and no death can be reported: MPI is then left alone.
    pub in_use: bool,
    has_window: bool,
    busy: AtomicBool,
    attach_failed: AtomicBool,
}

/// Whether the job goes on when a rank dies.
pub(crate) fn survives_failures() -> bool {
    Faults::find().is_some()
}

impl Network {
    pub fn new(
        comm: Comm,
        block_bytes: usize,
        window: Option<MpiWindow>,
        home: Option<ThreadId>,
        has_far: bool,
    ) -> Self {
        Network {
            has_window: window.is_some(),
            team_comms: Mutex::new(Some(TeamComms::new(&comm))),
            endpoint: Mutex::new(Some(Endpoint::new(comm, block_bytes, window))),
            home,
            in_use: has_far || survives_failures(),
            busy: false.into(),
            attach_failed: false.into(),
        }
    }

    fn may_call_mpi(&self) -> bool {
        self.home
            .is_none_or(|home| home == std::thread::current().id())
    }

    fn with<R: Default>(&self, work: impl FnOnce(&mut Endpoint) -> R) -> R {
        self.endpoint
            .lock()
            .as_mut()
            .map_or_else(R::default, |endpoint| {
                let outcome = work(endpoint);
                self.busy.store(endpoint.is_busy(), Relaxed);
                outcome
            })
    }

    pub fn send(&self, to: usize, parts: &[&[u8]]) {
        self.with(|endpoint| endpoint.send(to, parts, self.may_call_mpi()));
    }

    /// Returns false, having done nothing, if no buffer is free. `pack` runs without the lock.
    pub fn send_packed(&self, to: usize, len: usize, pack: Pack<'_>) -> bool {
        let reserved = self
            .may_call_mpi()
            .then(|| self.with(|endpoint| endpoint.reserve(to, len)));
        let Some(mut buffer) = reserved.flatten() else {
            return false;
        };
        pack(&mut buffer[..len]);
        self.with(|endpoint| endpoint.send_reserved(to, buffer, len));
        true
    }

    /// # Safety
    /// As for [`Transport::start_receive`](crate::transport::Transport::start_receive).
    pub unsafe fn start_receive(&self, from: usize, room: Span, id: u64) -> Option<u32> {
        // Without a service thread, nobody might take in the message of a cancelled receive. On
        // one node nobody polls MPI, though a part that cannot be mapped counts as far.
        if self.home.is_some() || !self.in_use {
            return None;
        }
        // SAFETY: the contract is this function's own.
        self.with(|endpoint| unsafe { endpoint.start_receive(from, room, id) })
    }

    /// # Safety
    /// As for [`Transport::start_send`](crate::transport::Transport::start_send).
    pub unsafe fn start_send(&self, to: usize, tag: u32, bytes: Option<Span>, id: u64) -> bool {
        // SAFETY: the contract is this function's own.
        self.may_call_mpi()
            && self.with(|endpoint| unsafe { endpoint.start_send(to, tag, bytes, id) })
    }

    pub fn recall(&self, id: u64) -> bool {
        let mut endpoint = self.endpoint.lock();
        endpoint.as_mut().is_none_or(|endpoint| endpoint.recall(id))
    }

    pub fn has_room(&self, to: usize) -> bool {
        self.endpoint
            .lock()
            .as_ref()
            .is_none_or(|endpoint| endpoint.has_room(to))
    }

    pub fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool {
        self.in_use && self.may_call_mpi() && self.with(|endpoint| endpoint.poll(clock, events))
    }

    pub fn is_busy(&self) -> bool {
        self.busy.load(Relaxed)
    }

    pub fn expose(&self, region: &Region) -> bool {
        let attach =
            |endpoint: &mut Endpoint| endpoint.window.as_mut().map(|window| window.attach(region));
        let outcome = (self.has_window && self.may_call_mpi())
            .then(|| self.with(attach))
            .flatten();
        if let Some(Err(error)) = &outcome
            && !self.attach_failed.swap(true, Relaxed)
        {
            notice(format_args!(
                "{error} Far reads of this array use messages; DASH_RMA=off makes all do so."
            ));
        }
        matches!(outcome, Some(Ok(())))
    }

    pub fn publish(&self) {
        if self.has_window && self.may_call_mpi() {
            self.with(|endpoint| {
                endpoint.note(endpoint.window.as_ref().map_or(Ok(()), MpiWindow::sync))
            });
        }
    }

    pub fn start_get(&self, from: usize, address: u64, len: usize, request: u64) -> bool {
        self.has_window
            && self.may_call_mpi()
            && self.with(|endpoint| endpoint.start_get(from, address, len, request))
    }

    pub fn exclusively(&self, work: &mut dyn FnMut()) {
        let _lock = self.endpoint.lock();
        work();
    }

    /// Only at the `multiple` thread level.
    pub fn with_team_comms<R>(&self, work: impl FnOnce(&mut TeamComms) -> Result<R>) -> Result<R> {
        match self.team_comms.lock().as_mut() {
            Some(comms) => work(comms),
            None => Err(error!(
                ShutDown,
                "`run` has ended, and the teams' communicators with it. Join all threads before that."
            )),
        }
    }

    pub fn add_counts(&self, counters: &mut Counters) {
        self.with(|endpoint| {
            counters.transport_buffers = endpoint.buffers_used() as u64;
            counters.attachments =
                endpoint.window.as_ref().map_or(0, MpiWindow::attachments) as u64;
        });
    }

    /// Collective. It fails if the other ranks have not joined in after `patience`. Later calls do
    /// nothing.
    pub fn close(&self, patience: Duration) -> Result<()> {
        if let Some(comms) = self.team_comms.lock().take() {
            comms.free_all();
        }
        let endpoint = self.endpoint.lock().take();
        endpoint.map_or(Ok(()), |endpoint| endpoint.close(patience))
    }

    pub fn abort(&self) -> ! {
        let lock = self.endpoint.try_lock_for(Duration::from_secs(1));
        library::abort(lock.is_some() && self.may_call_mpi(), 1)
    }
}
