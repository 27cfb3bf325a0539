//! Finding out that nobody is left who could write a word.

use std::time::Duration;

use crate::base::id::DataKey;
use crate::engine::Engine;
use crate::machine::{census, pool};
use crate::sync::clock::Moment;
use crate::wire::message::Message;

/// A unit that is still at work is asked again after so long.
const PAUSE: Duration = Duration::from_millis(100);

/// Asks the other units, one at a time, whether they have gone. A unit that has gone does not come back.
pub(super) struct Writers<'a> {
    engine: &'a Engine,
    /// The world units that may still write. The last is the one being asked.
    units: Vec<usize>,
    /// A unit that waits at the exit of this phase has gone too. It is 0 for memory that needs no phase.
    phase: u64,
    /// Where the answers arrive.
    key: DataKey,
    is_asking: bool,
    next_look: Moment,
}

impl<'a> Writers<'a> {
    /// How long a wait lasts before it starts to ask.
    pub const FROM: Duration = PAUSE;

    pub fn new(engine: &'a Engine, units: impl Iterator<Item = usize>, phase: u64) -> Self {
        let key = DataKey { token: engine.fresh_token(), seq: 0, tag: 0 };
        engine.parcels.lock().open(key);
        let units = units.filter(|&unit| unit != engine.site.me).collect();
        Writers { engine, units, phase, key, is_asking: false, next_look: engine.clock.now() }
    }

    /// Never waits. It stays `false` while the program has other threads, as any of them may yet write.
    pub fn are_gone(&mut self) -> bool {
        let (engine, now) = (self.engine, self.engine.clock.now());
        let answer = engine.parcels.lock().open(self.key).pop_front();
        if let Some((_, has_gone)) = answer {
            self.is_asking = false;
            if has_gone[..] == [1] {
                self.units.pop();
                self.next_look = now;
            }
        }
        if self.is_asking || now < self.next_look {
            return false;
        }
        self.next_look = now + PAUSE;
        let Some(&unit) = self.units.last() else {
            return !engine.has_tasks() && !pool::in_algorithm() && !census::has_unknown_threads();
        };
        engine.outbox.send(unit, &Message::RollCall { key: self.key, enclosure: self.phase }, &[]);
        self.is_asking = true;
        false
    }
}

impl Drop for Writers<'_> {
    fn drop(&mut self) {
        self.engine.parcels.lock().close(self.key);
    }
}
