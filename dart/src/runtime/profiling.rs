//! Collecting the profile, once all units have left `run`.
//!
//! No collective can be used by then, and one made earlier would change how a unit's leaving
//! affects the others' calls. So the first live unit, the *collector*, asks the others in turn,
//! which also keeps only one timeline in its memory:
//!
//! ```text
//! collector  -- empty -->  <-- empty --  -- its clock -->  <-- report --  -- empty -->  unit
//! ```
//!
//! The first two messages only wake the unit, so that the third arrives promptly and gives an
//! accurate clock offset. The last lets the unit stop polling.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Write};
use std::time::Duration;

use crate::base::id::DataKey;
use crate::base::notice::notice;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::profile::report::Report;
use crate::profile::table::ProfileTable;
use crate::profile::{Profile, timeline};
use crate::transport::wire::codec::{WireField, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// No stream or team has this token.
const KEY: DataKey = DataKey {
    token: 2,
    seq: 1,
    tag: 0,
};
/// Bounds each wait in a job that survives deaths, where units may disagree on who has died. The
/// wait to be asked gets `PATIENCE_A_UNIT` more for each unit that the collector asks first.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_A_UNIT: Duration = Duration::from_secs(2);

pub(super) struct Collection<'a> {
    pub world: &'a Team,
    pub profile: &'a Profile,
    pub origin: Origin,
}

impl Collection<'_> {
    pub fn run(&self) {
        let me = self.world.unit();
        match (0..me).find(|&unit| !self.world.engine().has_died(unit)) {
            Some(collector) => _ = self.answer(collector),
            None => self.collect(),
        }
    }

    fn answer(&self, collector: usize) -> Option<Packet> {
        self.receive_within(
            collector,
            PATIENCE + PATIENCE_A_UNIT * self.world.unit() as u32,
            Reliance::Queue,
        )?;
        self.send(collector, &[]);
        let shift =
            decode::<u64>(&self.receive(collector)?).ok()? as i64 - self.profile.now() as i64;
        self.send(
            collector,
            &self.profile.report(self.world.unit(), shift).encoded(),
        );
        self.receive(collector)
    }

    fn ask(&self, unit: usize) -> Option<Report> {
        self.send(unit, &[]);
        self.receive(unit)?;
        self.send(unit, &self.profile.now().encoded());
        let report = self.receive(unit)?;
        self.send(unit, &[]);
        decode(&report).ok()
    }

    fn collect(&self) {
        let me = self.world.unit();
        let path = self.world.engine().site().settings.timeline();
        let append = |file: Option<io::Result<File>>, bytes: &[u8]| {
            file.map(|file| file.and_then(|mut it| it.write_all(bytes).map(|()| it)))
        };
        let mut table = ProfileTable::default();
        let mut left_out = 0;
        let mut file = append(path.map(File::create), timeline::HEAD.as_bytes());
        for unit in me..self.world.size() {
            let Some(report) = (if unit == me {
                Some(self.profile.report(me, 0))
            } else {
                self.ask(unit)
            }) else {
                notice(format_args!(
                    "the profile leaves out unit {unit}, which has died or does not answer."
                ));
                continue;
            };
            table.add(unit, &report);
            (file, left_out) = (
                append(file, &report.timeline),
                left_out + report.events_left_out,
            );
        }
        notice(table);
        match path.zip(append(file, timeline::TAIL.as_bytes())) {
            Some((path, Err(cause))) => notice(format_args!(
                "cannot write the timeline {path:?} of DASH_PROFILE: {cause}."
            )),
            Some((path, _)) if left_out > 0 => notice(format_args!(
                "the timeline {path:?} has each unit's first {} calls, and leaves out {left_out}. \
                 Profile a shorter run.",
                timeline::MOST_EVENTS
            )),
            _ => {}
        }
    }

    fn send(&self, to: usize, bytes: &[u8]) {
        self.world.engine().send(
            to,
            &Message::Data {
                key_hash: KEY.token,
                key: KEY,
            },
            &[bytes],
        );
    }

    fn receive(&self, from: usize) -> Option<Packet> {
        self.receive_within(from, PATIENCE, Reliance::Nobody)
    }

    /// `None` if the unit has died, or may have and `patience` is over.
    fn receive_within(
        &self,
        from: usize,
        patience: Duration,
        reliance: Reliance,
    ) -> Option<Packet> {
        let engine = self.world.engine();
        let wait = Wait::outside(self.world.members(), None, self.origin, reliance);
        let (mut watch, start) = (
            Watch::new(engine, wait, WakeKey::token(KEY.token, KEY.seq), None),
            engine.clock().now(),
        );
        let take = || {
            let is_late =
                engine.site().survives_failures && engine.clock().now() - start > patience;
            let packet = engine.take_data(KEY, Some(from));
            (packet.is_some() || is_late || self.world.engine().has_died(from))
                .then_some(Ok(packet))
        };
        engine
            .block_on(poll_fn(|cx| {
                watch.poll(cx.waker(), take, |_| WaitStatus::Unsure)
            }))
            .ok()
            .flatten()
    }
}
