//! The head of every message. A body, where there is one, follows it.

use super::agreement::{AgreementKey, AgreementNote};
use super::codec::{choice, record};
use super::letter::Envelope;
use super::post::Post;
use super::request::Request;
use super::wave::WaveNote;
use crate::base::error::Error;
use crate::base::id::{DataKey, StreamKey};
use crate::base::unit_list::UnitList;

#[derive(Debug)]
pub(crate) enum Message {
    /// One round of a header exchange. With `last` it also ends the stream, and holds what `Close`
    /// has in `opened_in`.
    Step {
        stream: StreamKey,
        is_down: bool,
        seq: u64,
        last: Option<u64>,
    },
    /// The sender ended the stream after `calls` collectives. `begun` is the fewest collectives
    /// that any unit had begun when it ended the stream, as far as the sender knows. `opened_in` is
    /// the failure scope in which it began, or 0. The body is the stream's epilogue, or empty.
    Close {
        stream: StreamKey,
        is_down: bool,
        calls: u64,
        begun: u64,
        cause: Option<Error>,
        opened_in: u64,
    },
    /// Data outside the header exchange. `key_hash` selects the waits to wake: it is the hash of
    /// the stream's key, or `key.token` for data that belongs to no stream.
    Data {
        key_hash: u64,
        key: DataKey,
    },
    /// The sender has taken in more bytes of a long transfer. It is dropped if nobody waits, for
    /// which reason it also carries the bytes that follow a letter's envelope.
    Credit {
        key_hash: u64,
        key: DataKey,
    },
    /// Part of an exchange among neighbours.
    Post {
        post: Post,
    },
    /// The sender has made a fastbox for a stream's posts, at this place in its heap.
    Fastbox {
        key_hash: u64,
        token: u64,
        offset: u64,
        bytes: usize,
    },
    /// Asks for a stream's history: around its exchange `seq`, or else since its last header
    /// exchange. The answer is data under the token `reply`.
    Inquiry {
        key_hash: u64,
        token: u64,
        seq: Option<u64>,
        reply: u64,
    },
    /// Wakes a receiver that has stopped polling its flags or a fastbox, where the sender has now
    /// left something.
    Nudge {
        key_hash: u64,
    },
    /// The collectives of the stream with this token fail from number `from` on. `begun` is as in
    /// `Close`.
    Poison {
        token: u64,
        from: u64,
        begun: u64,
        cause: Error,
    },
    /// The sender waits in `shrink`.
    Alarm {
        agreement: AgreementKey,
        cause: Error,
    },
    /// Part of the survivors' agreement in `shrink`, among the units of `team`.
    Agreement {
        key: AgreementKey,
        team: UnitList,
        note: AgreementNote,
    },
    /// The sender has failed in a failure scope, and waits at its exit.
    Desertion {
        failure_scope: u64,
        cause: Error,
    },
    /// Another unit's news, which is the body.
    Rumour {
        rumour: Rumour,
    },
    /// Part of the search for a deadlock.
    Wave {
        note: WaveNote,
    },
    /// The sender has left `run`.
    Left {
        cause: Option<Error>,
    },
    Request {
        request: Request,
    },
    Answer {
        id: u64,
    },
    /// The sender and all units below it in the team's tree have dropped the segment.
    Released {
        team: u64,
        generation: u32,
    },
    /// All units have dropped the segment.
    Free {
        team: u64,
        generation: u32,
    },
    /// Asks what the receiver is waiting for.
    Probe {},
    ProbeAnswer {
        status: ProbeAnswer,
    },
    /// What one `send` sends. The body is its bytes, unless they follow.
    Letter {
        envelope: Envelope,
    },
    /// So many more bytes of the addressee's letters have been received.
    LetterCredit {
        bytes: u64,
    },
}

choice!(Message {
    0 => Step { stream, is_down, seq, last },
    1 => Close { stream, is_down, calls, begun, cause, opened_in },
    2 => Data { key_hash, key },
    3 => Poison { token, from, begun, cause },
    4 => Alarm { agreement, cause },
    5 => Left { cause },
    6 => Request { request },
    7 => Released { team, generation },
    8 => Free { team, generation },
    9 => Probe {},
    10 => ProbeAnswer { status },
    11 => Credit { key_hash, key },
    12 => Nudge { key_hash },
    13 => Answer { id },
    14 => Desertion { failure_scope, cause },
    15 => Wave { note },
    16 => Post { post },
    17 => Inquiry { key_hash, token, seq, reply },
    18 => Fastbox { key_hash, token, offset, bytes },
    19 => Rumour { rumour },
    20 => Agreement { key, team, note },
    21 => Letter { envelope },
    22 => LetterCredit { bytes },
});

impl Message {
    /// Whether others depend on the receiver's engine to act on it, whatever its program does.
    #[inline]
    pub fn is_urgent(&self) -> bool {
        matches!(
            self,
            Message::Request { .. }
                | Message::Rumour { .. }
                | Message::Agreement { .. }
                | Message::Letter {
                    envelope: Envelope {
                        follows: Some(_),
                        ..
                    }
                }
        )
    }

    /// The failure that this message announces, if any.
    pub fn cause(&self) -> Option<&Error> {
        match self {
            Message::Close { cause, .. } | Message::Left { cause } => cause.as_ref(),
            Message::Alarm { cause, .. }
            | Message::Desertion { cause, .. }
            | Message::Poison { cause, .. } => Some(cause),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Rumour {
    /// In the world team.
    pub origin: usize,
    pub topic: u64,
    pub audience: UnitList,
}
record!(Rumour {
    origin,
    topic,
    audience
});

/// A unit's answer to a probe.
#[derive(Clone, Debug)]
pub(crate) struct ProbeAnswer {
    pub waits: Vec<Waiting>,
    /// The streams on which messages have arrived that no local call has asked for.
    pub unmatched: Vec<String>,
}
record!(ProbeAnswer { waits, unmatched });

#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    /// Equal on all units that wait in the same collective.
    pub call: u64,
    pub what: String,
    pub millis: u64,
}
record!(Waiting { call, what, millis });

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::error::ErrorKind;
    use crate::base::id::Space;
    use crate::memory::table::SegmentId;
    use crate::memory::word::{Action, Class, Op};
    use crate::transport::wire::codec::WireField;
    use crate::transport::wire::post::Setback;
    use crate::transport::wire::request::{Target, Verb};
    use crate::transport::wire::wave::WaveId;

    fn samples() -> Vec<Message> {
        let stream = StreamKey {
            team: 9,
            scope: 3,
            space: Space::Context,
            id: ("né", 4).into(),
        };
        let cause = Error::with_unit(ErrorKind::PeerFailed, Some(3), "boom");
        let target = Target {
            team: Some(1),
            segment: SegmentId {
                index: 2,
                generation: 3,
            },
        };
        let verb = Verb::Fetch(Action::Update(Class::Float, Op::Max, 5));
        let setback = Setback::beyond_exchanges(cause.clone());
        let agreement = AgreementKey { team: 1, seq: 2 };
        let waits = vec![Waiting {
            call: 1,
            what: "barrier".into(),
            millis: 2,
        }];
        vec![
            Message::Letter {
                envelope: Envelope {
                    name: stream.clone(),
                    sent_in: 5,
                    type_name: "u8".into(),
                    element_size: 1,
                    bytes: 9,
                    follows: Some(4),
                },
            },
            Message::LetterCredit { bytes: 9 },
            Message::Step {
                stream: stream.clone(),
                is_down: false,
                seq: 7,
                last: Some(3),
            },
            Message::Close {
                stream,
                is_down: true,
                calls: 2,
                begun: 1,
                cause: Some(cause.clone()),
                opened_in: 3,
            },
            Message::Data {
                key_hash: 3,
                key: DataKey {
                    token: 4,
                    seq: 5,
                    tag: 6,
                },
            },
            Message::Credit {
                key_hash: 3,
                key: DataKey {
                    token: 4,
                    seq: 5,
                    tag: 6,
                },
            },
            Message::Post {
                post: Post {
                    key_hash: 3,
                    token: 4,
                    seq: 5,
                    signature: 6,
                    setback: Some(setback),
                    is_knock: true,
                },
            },
            Message::Fastbox {
                key_hash: 3,
                token: 4,
                offset: 5,
                bytes: 6,
            },
            Message::Inquiry {
                key_hash: 3,
                token: 4,
                seq: Some(5),
                reply: 6,
            },
            Message::Nudge { key_hash: 3 },
            Message::Answer { id: 4 },
            Message::Poison {
                token: 1,
                from: 2,
                begun: 3,
                cause: cause.clone(),
            },
            Message::Alarm {
                agreement,
                cause: cause.clone(),
            },
            Message::Agreement {
                key: agreement,
                team: UnitList::all(9),
                note: AgreementNote::Ask {},
            },
            Message::Rumour {
                rumour: Rumour {
                    origin: 1,
                    topic: 2,
                    audience: [3, 1, 8].into_iter().collect(),
                },
            },
            Message::Desertion {
                failure_scope: 1,
                cause: cause.clone(),
            },
            Message::Wave {
                note: WaveNote::Over {
                    wave: WaveId {
                        deaths: 1,
                        number: 2,
                    },
                    verdict: Some(cause.clone()),
                },
            },
            Message::Left { cause: Some(cause) },
            Message::Request {
                request: Request {
                    id: 1,
                    target,
                    width: 8,
                    verb,
                    pieces: 1,
                    packed: 0,
                },
            },
            Message::Released {
                team: 1,
                generation: 2,
            },
            Message::Free {
                team: 1,
                generation: 2,
            },
            Message::Probe {},
            Message::ProbeAnswer {
                status: ProbeAnswer {
                    waits,
                    unmatched: vec!["x".into()],
                },
            },
        ]
    }

    #[test]
    fn messages_round_trip_and_no_prefix_is_accepted() {
        for message in samples() {
            let bytes = message.encoded();
            assert_eq!(
                format!("{:?}", Message::read(&mut &bytes[..]).unwrap()),
                format!("{message:?}")
            );
            assert!((0..bytes.len()).all(|len| Message::read(&mut &bytes[..len]).is_none()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn damaged_input_is_refused_or_read_exactly(
            sample in 0..samples().len(),
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..5),
            tail in prop::collection::vec(any::<u8>(), 0..40),
        ) {
            let mut bytes = samples()[sample].encoded().to_vec();
            edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            bytes.extend(tail);
            let mut rest = &bytes[..];
            if let Some(message) = Message::read(&mut rest) {
                prop_assert_eq!(&message.encoded()[..], &bytes[..bytes.len() - rest.len()]);
            }
        }
    }
}
