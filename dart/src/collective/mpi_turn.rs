//! One team at a time may use MPI's own collectives in a process.
//!
//! Threads that make communicators at once deadlock real MPIs, and a mutex does not help: two
//! processes would give theirs to different teams. So a team takes the turns of all its processes,
//! or of none.
//!
//! 1. Its units agree on a ticket. So all have arrived before any holds a turn.
//! 2. Each takes its process's turn if that is free and no lower ticket waits there.
//! 3. They tell each other whether they have it. Unless all do, they give it back and try again.
//!
//! No unit waits for a turn while it holds one, so there is no cycle. Nobody takes a turn that the
//! job's lowest ticket waits for, so that one soon gets them all. A new ticket is higher than all
//! that its processes have seen, so none waits for ever.

use std::collections::BTreeSet;
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;

use super::call::Call;
use crate::base::error::{Result, error};
use crate::collective::stream::context::Context;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// Its place in the queue, and then two numbers that make it unique: a token and its job's ID.
type Ticket = [u64; 3];

/// For the whole process, in which several `run_on`s may be at work.
static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    last_place: 0,
    tickets: BTreeSet::new(),
    holder: None,
});

struct Queue {
    last_place: u64,
    tickets: BTreeSet<Ticket>,
    holder: Option<ThreadId>,
}

/// Dropping it leaves the queue, and gives the turn back.
pub(super) struct MpiTurn {
    ticket: Ticket,
    is_held: bool,
}

impl MpiTurn {
    /// Collective. An error in `valid` becomes that of all units.
    pub fn take(ctx: &Context, call: &Call<'_>, valid: Result<()>) -> Result<Self> {
        let engine = ctx.team().engine();
        let place = valid.and_then(|()| next_place());
        let proposal = place.map(|place| [place, engine.fresh_token(), engine.site().job_id]);
        let mut turn = MpiTurn::join_queue(call.reduce(ctx, proposal, Ticket::max)?);

        let start = engine.clock().now();
        let mut pause = FIRST_PAUSE;
        loop {
            // These rounds look like progress, so no other watch would notice a turn that never ends.
            let attempt = match engine.site().settings.timeout {
                Some(timeout) if engine.clock().now() - start > timeout => Err(error!(
                    Timeout,
                    "another thread has stayed in `with_communicator` for all of DASH_TIMEOUT \
                     ({timeout:?}). It must not wait there for a thread that calls it too."
                )),
                _ => Ok(u8::from(turn.try_to_hold())),
            };
            if call.reduce(ctx, attempt, u8::min)? == 1 {
                return Ok(turn);
            }
            turn.give_back();
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn join_queue(ticket: Ticket) -> Self {
        let mut queue = QUEUE.lock();
        queue.last_place = queue.last_place.max(ticket[0]);
        queue.tickets.insert(ticket);
        MpiTurn {
            ticket,
            is_held: false,
        }
    }

    fn try_to_hold(&mut self) -> bool {
        let mut queue = QUEUE.lock();
        if queue.holder.is_none() && queue.tickets.first() == Some(&self.ticket) {
            queue.holder = Some(std::thread::current().id());
            self.is_held = true;
        }
        self.is_held
    }

    fn give_back(&mut self) {
        if std::mem::take(&mut self.is_held) {
            QUEUE.lock().holder = None;
        }
    }
}

impl Drop for MpiTurn {
    fn drop(&mut self) {
        self.give_back();
        QUEUE.lock().tickets.remove(&self.ticket);
    }
}

fn next_place() -> Result<u64> {
    let queue = QUEUE.lock();
    if queue.holder == Some(std::thread::current().id()) {
        return Err(error!(
            InvalidArgument,
            "`with_communicator` was called inside another, whose end it would wait for. Call them \
             one after the other."
        ));
    }
    Ok(queue.last_place + 1)
}
