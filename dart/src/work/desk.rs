//! This unit's own questions to a service, from the asking to the answer.

use std::collections::VecDeque;
use std::future::poll_fn;

use foldhash::HashMap;

use super::relay::{Note, Relay};
use crate::base::error::{Error, ErrorExt, Result, error};
use crate::base::wait::{Origin, Reliance, Wait};
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::sync::Mutex;

/// The most questions, and bytes of them, that a unit may have sent and unanswered. Later ones wait
/// in the backlog.
const MOST_OUT: usize = 64;
const MOST_BYTES: usize = 1 << 20;

pub(super) struct Desk<A> {
    pub relay: Relay,
    state: Mutex<DeskState<A>>,
}

struct DeskState<A> {
    backlog: VecDeque<(u64, Vec<u8>)>,
    /// The length of each question that has been sent and not answered.
    out: HashMap<u64, usize>,
    bytes_out: usize,
    answers: HashMap<u64, Result<A>>,
    /// Once set, new questions fail with this error.
    refusal: Option<Error>,
    goodbye: Goodbye,
}

enum Goodbye {
    NotYet,
    /// To be sent once the backlog is empty, with the clients' failure if any.
    Due(Option<Error>),
    Said,
}

impl<A> Desk<A> {
    pub fn new(relay: Relay) -> Self {
        Desk {
            relay,
            state: Mutex::new(DeskState {
                backlog: VecDeque::new(),
                out: HashMap::default(),
                bytes_out: 0,
                answers: HashMap::default(),
                refusal: None,
                goodbye: Goodbye::NotYet,
            }),
        }
    }

    fn wait(&self, origin: Origin) -> Wait<'_> {
        // Every question gets an answer from the workers, which watch for failures.
        Wait::outside(
            self.relay.team.members(),
            Some(&self.relay.name),
            origin,
            Reliance::Nobody,
        )
    }

    /// Returns the question's number.
    pub fn ask(&self, origin: Origin, question: &[u8]) -> Result<u64> {
        let engine = self.relay.team.engine();
        let place = |error: Error| error.at(self.wait(origin));
        engine
            .step(origin, Some(&self.relay.name.id))
            .map_err(place)?;
        if question.len() > MOST_BYTES {
            return Err(place(error!(
                InvalidArgument,
                "the question has {} bytes, and the limit is {MOST_BYTES}. Put the data in an \
                 array, and ask with its place.",
                question.len()
            )));
        }
        let (number, mut state) = (engine.fresh_token(), self.state.lock());
        state.refusal.clone().map_or(Ok(()), Err).map_err(place)?;
        state.backlog.push_back((number, question.to_vec()));
        self.send_backlog(&mut state);
        Ok(number)
    }

    pub async fn answer(&self, origin: Origin, number: u64) -> Result<A> {
        let mut watch = Watch::new(
            self.relay.team.engine(),
            self.wait(origin),
            WakeKey::answer(number),
            None,
        );
        poll_fn(|cx| {
            watch.poll(
                cx.waker(),
                || self.state.lock().answers.remove(&number),
                |_| WaitStatus::Clear,
            )
        })
        .await
    }

    fn send_backlog(&self, state: &mut DeskState<A>) {
        while state.out.len() < MOST_OUT
            && state.bytes_out < MOST_BYTES
            && let Some((number, question)) = state.backlog.pop_front()
        {
            state.out.insert(number, question.len());
            state.bytes_out += question.len();
            self.relay.send(0, &Note::Question { number }, &question);
        }
        if let Goodbye::Due(cause) = &mut state.goodbye
            && state.backlog.is_empty()
        {
            self.relay.send(
                0,
                &Note::Goodbye {
                    cause: cause.take(),
                },
                &[],
            );
            state.goodbye = Goodbye::Said;
        }
    }

    /// Keeps the answer if the question is this unit's.
    pub fn deliver(&self, number: u64, answer: Result<A>) {
        let mut state = self.state.lock();
        let Some(bytes) = state.out.remove(&number) else {
            return;
        };
        state.bytes_out -= bytes;
        state.answers.insert(number, answer);
        self.send_backlog(&mut state);
        drop(state);
        let engine = self.relay.team.engine();
        engine.wake(WakeKey::answer(number));
        engine.progress();
    }

    /// This unit's clients have ended; with a `cause`, they have failed. What they have asked is
    /// still answered.
    pub fn say_goodbye(&self, cause: Option<Error>) {
        let mut state = self.state.lock();
        let stopped = || {
            error!(
                Cancelled,
                "the service has stopped. Ask before the closure of `serve` returns."
            )
        };
        state.refusal.get_or_insert_with(stopped);
        if matches!(state.goodbye, Goodbye::NotYet) {
            state.goodbye = Goodbye::Due(cause);
            self.send_backlog(&mut state);
        }
    }

    /// Fails the questions that have not been sent, and all later ones. With `is_lost`, those that
    /// have been sent too.
    pub fn close(&self, error: &Error, is_lost: bool) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        state.refusal.get_or_insert_with(|| error.clone());
        state.answers.extend(
            state
                .backlog
                .drain(..)
                .map(|(number, _)| (number, Err(error.clone()))),
        );
        state.answers.extend(
            state
                .out
                .extract_if(|_, _| is_lost)
                .map(|(number, _)| (number, Err(error.clone()))),
        );
        self.send_backlog(state);
        drop(guard);
        self.relay.team.engine().wake_all();
    }
}
