//! Telling a whole team of a failure, at O(log P) messages a unit however many units fail.
//!
//! In a large team the news floods as a *rumour*, and each unit passes on only the first of each
//! topic. A rumour can overtake its origin's own messages, so it ends waits only after a while.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use super::Engine;
use crate::base::error::Result;
use crate::base::flood::{is_flooded, listeners};
use crate::base::unit_list::UnitList;
use crate::engine::failure::state::Poison;
use crate::transport::wire::codec::{WireField, damaged, decode};
use crate::transport::wire::message::{Message, Rumour};

/// A topic that is forgotten too soon merely goes round once more.
const MOST_TOPICS: usize = 1024;

pub(crate) fn topic_of(subject: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(subject)
}

/// The topics that this unit has passed on, the newest first.
#[derive(Default)]
pub(super) struct Topics(parking_lot::Mutex<VecDeque<u64>>);

impl Topics {
    /// Returns whether it is new.
    fn add(&self, topic: u64) -> bool {
        let mut topics = self.0.lock();
        let is_new = !topics.contains(&topic);
        if is_new {
            topics.truncate(MOST_TOPICS - 1);
            topics.push_front(topic);
        }
        is_new
    }
}

impl Engine {
    /// Sees to it that the other units of `audience` hear `news`, or other news of the same `topic`.
    pub fn announce(&self, audience: &UnitList, topic: u64, news: &Message) {
        let me = self.site.me;
        if !is_flooded(audience.len()) {
            for unit in audience.iter().filter(|&unit| unit != me) {
                self.send(unit, news, &[]);
            }
        } else if self.topics.add(topic) {
            let rumour = Rumour {
                origin: me,
                topic,
                audience: audience.clone(),
            };
            self.pass_on(rumour, &news.encoded());
        }
    }

    fn pass_on(&self, rumour: Rumour, news: &[u8]) {
        let audience = rumour.audience.clone();
        let Some(place) = audience.place_of(self.site.me) else {
            return;
        };
        let message = Message::Rumour { rumour };
        for listener in listeners(place, audience.len()) {
            self.send(audience.get(listener), &message, &[news]);
        }
    }

    pub(super) fn hear_rumour(&self, rumour: Rumour, body: &[u8]) -> Result<()> {
        if !self.topics.add(rumour.topic) {
            return Ok(());
        }
        let origin = rumour.origin;
        self.pass_on(rumour, body);
        let news: Message = decode(body)?;
        news.cause()
            .inspect(|cause| self.failures.known().hear_of(cause));
        let now = self.clock.now();
        match news {
            Message::Left { cause: Some(cause) } => {
                self.report(|known| known.suspect(origin, cause, now))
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
            Message::Desertion {
                failure_scope,
                cause,
            } => {
                self.report(|known| known.desertion(origin, failure_scope, cause, Some(now)));
            }
            Message::Alarm { agreement, cause } => self.hear_alarm(origin, agreement, cause),
            _ => return Err(damaged()),
        }
        Ok(())
    }

    /// This unit has left a failure scope that failed, so news of that is no longer wanted.
    pub fn forget_desertions(&self, failure_scope: u64) {
        self.failures
            .report(|known| known.forget_desertions(failure_scope));
    }
}
