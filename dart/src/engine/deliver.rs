//! Delivery: hands each event from the transport to the part of the engine that it is for, and
//! wakes its waiters.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Driver, Engine, service};
use crate::base::error::{Error, Result};
use crate::base::schedule::Port;
use crate::engine::failure::state::{FailureState, Fate, Poison};
use crate::engine::matching::names::{EndMarker, StepOrEnd};
use crate::engine::matching::posts::ArrivedPost;
use crate::engine::owner::serve::{Owner, Server};
use crate::engine::verbs::neighbours::Inquiry;
use crate::engine::waiting::wakers::WakeKey;
use crate::transport::Event;
use crate::transport::wire::codec::{Buffer, WireField, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::request::Verb;

impl Engine {
    /// Polls the transport once, and delivers its events. Returns whether the transport made
    /// progress.
    pub(super) fn deliver_arrivals(&self, Driver { events, server }: &mut Driver) -> bool {
        let moved = self.transport().poll(&self.clock, events);
        if !moved && events.is_empty() {
            return false;
        }
        // An uncaught panic would end the service thread, or unwind through an unrelated call that
        // drives the engine.
        let guarded = |work: &mut dyn FnMut() -> Result<()>| {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            if let Err(error) = outcome.unwrap_or_else(|panic| Err(service::panicked(&*panic))) {
                self.break_down(&error);
            }
        };
        for event in events.drain(..) {
            let mut event = Some(event);
            guarded(&mut || {
                event
                    .take()
                    .map_or(Ok(()), |event| self.deliver(event, server))
            });
        }
        if server.has_deferred() {
            guarded(&mut || {
                server.resume(self.owner());
                Ok(())
            });
        }
        self.wakers.note_room();
        true
    }

    fn owner(&self) -> Owner<'_> {
        Owner {
            segments: &self.segments,
            failures: &self.failures,
        }
    }

    fn deliver(&self, event: Event, server: &mut Server) -> Result<()> {
        match event {
            Event::Message { from, mut packet } => {
                let mut body = &packet[..];
                let message = Message::read(&mut body).ok_or_else(damaged)?;
                packet.keep_last(body.len());
                self.dispatch(from, message, packet, server)?;
            }
            Event::Fetched {
                from,
                request,
                packet,
            } => self.answered(from, request, packet),
            Event::Died(unit) => {
                self.report(|known| known.record(unit, Fate::Died, self.clock.now()));
                self.requests.lock().forget_dead(unit);
                self.review_agreements();
            }
            Event::Broke(error) => return Err(error),
        }
        Ok(())
    }

    fn dispatch(
        &self,
        from: usize,
        message: Message,
        body: Packet,
        server: &mut Server,
    ) -> Result<()> {
        if !matches!(message, Message::Wave { .. }) {
            self.outbox.ledger.note_arrival(from);
        }
        message
            .cause()
            .inspect(|cause| self.failures.known().hear_of(cause));
        let end = |calls, begun, cause: Option<Error>, opened_in, epilogue: &[u8]| {
            StepOrEnd::End(EndMarker {
                calls,
                begun,
                cause,
                opened_in,
                since: self.clock.now(),
                epilogue: Buffer::from_slice(epilogue),
            })
        };
        match message {
            Message::Step {
                stream,
                is_down,
                seq,
                last,
            } => {
                let items = [StepOrEnd::Step { seq, body }]
                    .into_iter()
                    .chain(last.map(|opened_in| end(seq + 1, seq + 1, None, opened_in, &[])));
                self.names.lock().arrive(
                    stream.clone(),
                    Port {
                        peer: from,
                        is_down,
                    },
                    items,
                );
                self.wakers.wake(|| WakeKey {
                    group: stream.key_hash(),
                    number: seq,
                });
            }
            Message::Close {
                stream,
                is_down,
                calls,
                begun,
                cause,
                opened_in,
            } => {
                let key_hash = stream.key_hash();
                self.names.lock().arrive(
                    stream,
                    Port {
                        peer: from,
                        is_down,
                    },
                    [end(calls, begun, cause, opened_in, &body)],
                );
                self.wakers.wake_group(key_hash);
            }
            Message::Letter { envelope } => self.hear_letter(from, envelope, body),
            Message::LetterCredit { bytes } => {
                self.letters.lock().credit(from, bytes);
                self.wakers.wake(|| WakeKey::LETTER_CREDIT);
            }
            Message::Nudge { key_hash } => self.wakers.wake_group(key_hash),
            Message::Data { key_hash, key } => {
                self.data.lock().put(key, from, body);
                self.wakers.wake(|| WakeKey {
                    group: key_hash,
                    number: key.seq,
                });
            }
            Message::Credit { key_hash, key } => {
                self.data.lock().put_if_open(key, from, body);
                self.wakers.wake(|| WakeKey {
                    group: key_hash,
                    number: key.seq,
                });
            }
            Message::Post { post } => {
                let key = WakeKey::call(post.key_hash, post.seq);
                let refusal = self.posts.lock().arrive(ArrivedPost { from, post, body });
                if let Some((unit, refusal)) = refusal {
                    self.outbox.send(unit, &refusal, &[]);
                }
                self.wakers.wake(|| key);
            }
            Message::Fastbox {
                key_hash,
                token,
                offset,
                bytes,
            } => {
                self.adopt_fastbox(from, (key_hash, token), (offset, bytes));
            }
            Message::Inquiry {
                key_hash,
                token,
                seq,
                reply,
            } => {
                self.answer_inquiry(
                    from,
                    Inquiry {
                        key_hash,
                        token,
                        seq,
                    },
                    reply,
                );
            }
            Message::Request { request } => {
                self.service.note_request();
                if self.scheduler().is_some() && request.verb.writes() {
                    self.note_write();
                }
                // Any other request ends in an answer, which is the asker's event.
                if matches!(request.verb, Verb::Lock(_)) {
                    self.wakers.note_event();
                }
                server.serve(self.owner(), from, request, body);
            }
            Message::Answer { id } => self.answered(from, id, body),
            Message::Released { team, generation } => {
                self.segments.child_released(team, generation);
                self.wakers.wake(|| WakeKey::RELEASE);
            }
            Message::Free { team, generation } => {
                self.segments.all_released(team, generation);
                self.wakers.wake(|| WakeKey::RELEASE);
            }
            Message::Poison {
                token,
                from,
                begun,
                cause,
            } => {
                self.report(|known| {
                    known.poison(Poison {
                        token,
                        from,
                        begun,
                        cause,
                    })
                });
            }
            Message::Alarm { agreement, cause } => self.hear_alarm(from, agreement, cause),
            Message::Agreement { key, team, note } => {
                self.hear_of_agreement(from, key, &team, note)
            }
            Message::Desertion {
                failure_scope,
                cause,
            } => self.report(|known| known.desertion(from, failure_scope, cause, None)),
            Message::Rumour { rumour } => self.hear_rumour(rumour, &body)?,
            Message::Wave { note } => self.hear_of_wave(from, note),
            Message::Left { cause } => {
                self.report(|known| {
                    known.record(
                        from,
                        cause.map_or(Fate::Left, Fate::Failed),
                        self.clock.now(),
                    )
                });
            }
            Message::Probe {} => self.outbox.send(
                from,
                &Message::ProbeAnswer {
                    status: self.status(),
                },
                &[],
            ),
            Message::ProbeAnswer { status } => self.watchdog.hear(from, status),
        }
        Ok(())
    }

    fn answered(&self, from: usize, id: u64, answer: Packet) {
        self.requests.lock().arrive(&self.outbox, from, id, answer);
        self.wakers.wake(|| WakeKey::answer(id));
    }

    pub(super) fn report(&self, change: impl FnOnce(&mut FailureState)) {
        self.failures.report(change);
        self.wakers.wake_all();
    }
}
