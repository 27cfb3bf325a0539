//! Collecting the profile, once all units have left `run`.
//!
//! No collective can be used by then, and one made earlier would change how a unit's leaving
//! affects the others' calls. So the units form a tree under the first live one, the *collector*:
//!
//! 1. Each tells the units that it has waited for, and awaits their receipts.
//! 2. Word that this is done climbs the tree, and the answer comes down. Each now knows its delays.
//! 3. The tables climb the tree, and are joined on the way.
//!
//! A timeline has something of every unit. The collector then asks each in turn, which keeps only
//! one unit's events in its memory.

use std::cell::RefCell;
use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use crate::base::id::DataKey;
use crate::base::notice::notice;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::profile::delays::Delays;
use crate::profile::report::Events;
use crate::profile::table::ProfileTable;
use crate::profile::{Profile, timeline};
use crate::transport::wire::codec::{WireField, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// No stream or team has this token.
const TREE: DataKey = DataKey {
    token: 2,
    seq: 1,
    tag: 0,
};
const WAITS: DataKey = DataKey { tag: 1, ..TREE };
const RECEIPT: DataKey = DataKey { tag: 2, ..TREE };
const TIMELINE: DataKey = DataKey { tag: 3, ..TREE };
const MOST_CHILDREN: usize = 8;
/// Bounds each wait in a job that survives deaths, where units may disagree on who has died. The
/// wait to be asked for a timeline gets `PATIENCE_A_UNIT` more for each unit that comes first.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_A_UNIT: Duration = Duration::from_secs(2);

/// Collective.
pub(super) fn collect(world: &Team, profile: &Profile, origin: Origin) {
    let engine = world.engine();
    let collection = Collection {
        world,
        profile,
        origin,
        dead: engine.dead_units(),
        delays: RefCell::default(),
    };
    let table = collection.join_tables();
    let collector = collection.unit_at(0);
    let path = engine.site().settings.timeline();
    if world.unit() != collector {
        if path.is_some() {
            collection.hand_in_events(collector);
        }
        return;
    }
    for unit in &collection.dead {
        notice(format_args!(
            "the profile leaves out unit {unit}, which has died."
        ));
    }
    if profile.is_modelled() {
        notice("this profile is a model: its times are virtual, and computing takes none.");
    }
    notice(table);
    if let Some(path) = path {
        collection.write_timeline(path);
    }
}

struct Collection<'a> {
    world: &'a Team,
    profile: &'a Profile,
    origin: Origin,
    /// In rising order. The tree leaves them out.
    dead: Vec<usize>,
    delays: RefCell<Delays>,
}

impl Collection<'_> {
    /// The live unit at a place of the tree.
    fn unit_at(&self, place: usize) -> usize {
        self.dead
            .iter()
            .fold(place, |unit, &dead| unit + usize::from(dead <= unit))
    }

    /// Returns the table of this unit and of those below it.
    fn join_tables(&self) -> ProfileTable {
        let me = self.world.unit();
        let place = me - self.dead.partition_point(|&dead| dead < me);
        let parent = place
            .checked_sub(1)
            .map(|rest| self.unit_at(rest / MOST_CHILDREN));
        let below = (1..=MOST_CHILDREN).map(|n| self.unit_at(MOST_CHILDREN * place + n));
        let children = Vec::from_iter(below.filter(|&unit| unit < self.world.size()));

        let report = self.profile.report();
        for (&unit, waits) in &report.waits {
            self.delays.borrow_mut().add_own(waits);
            self.send(unit, WAITS, &waits.encoded());
        }
        for &unit in report.waits.keys() {
            self.receive(unit, RECEIPT);
        }

        for &child in &children {
            self.receive(child, TREE);
        }
        if let Some(parent) = parent {
            self.send(parent, TREE, &[]);
            self.receive(parent, TREE);
        }
        for &child in &children {
            self.send(child, TREE, &[]);
        }

        let mut table = ProfileTable::of_unit(me, &report, &self.delays.borrow());
        for &child in &children {
            match self
                .receive(child, TREE)
                .and_then(|packet| decode(&packet).ok())
            {
                Some(theirs) => table.add(theirs),
                None => notice(format_args!(
                    "the profile leaves out unit {child}, which has died or does not answer, and those that report to it."
                )),
            }
        }
        if let Some(parent) = parent {
            self.send(parent, TREE, &table.encoded());
        }
        table
    }

    /// The first two messages only wake the unit, so that the third arrives promptly and gives an
    /// accurate clock offset. The last lets the unit stop polling.
    fn ask_for_events(&self, unit: usize) -> Option<Events> {
        self.send(unit, TIMELINE, &[]);
        self.receive(unit, TIMELINE)?;
        self.send(unit, TIMELINE, &self.profile.now().encoded());
        let events = self.receive(unit, TIMELINE)?;
        self.send(unit, TIMELINE, &[]);
        decode(&events).ok()
    }

    fn hand_in_events(&self, collector: usize) -> Option<Packet> {
        let me = self.world.unit();
        let patience = PATIENCE + PATIENCE_A_UNIT * me as u32;
        self.receive_within(collector, TIMELINE, patience, Reliance::Queue)?;
        self.send(collector, TIMELINE, &[]);
        let collectors_time: u64 = decode(&self.receive(collector, TIMELINE)?).ok()?;
        // Virtual time is the same for all units.
        let shift = if self.profile.is_modelled() {
            0
        } else {
            collectors_time as i64 - self.profile.now() as i64
        };
        self.send(
            collector,
            TIMELINE,
            &self.profile.events(me, shift).encoded(),
        );
        self.receive(collector, TIMELINE)
    }

    fn write_timeline(&self, path: &Path) {
        let me = self.world.unit();
        let append = |file: io::Result<File>, bytes: &[u8]| {
            file.and_then(|mut file| file.write_all(bytes).map(|()| file))
        };
        let mut file = append(File::create(path), timeline::HEAD.as_bytes());
        let mut left_out = 0;
        // Every unit waits to be asked, even if the file cannot be written.
        let others = (me + 1..self.world.size()).filter_map(|unit| self.ask_for_events(unit));
        for events in std::iter::once(self.profile.events(me, 0)).chain(others) {
            file = append(file, &events.text);
            left_out += events.left_out;
        }
        match append(file, timeline::TAIL.as_bytes()) {
            Err(cause) => notice(format_args!(
                "cannot write the timeline {path:?} of DASH_PROFILE: {cause}."
            )),
            Ok(_) if left_out > 0 => notice(format_args!(
                "the timeline {path:?} has each unit's first {} calls, and leaves out {left_out}. \
                 Profile a shorter run.",
                timeline::MOST_EVENTS
            )),
            Ok(_) => (),
        }
    }

    fn send(&self, to: usize, key: DataKey, bytes: &[u8]) {
        let message = Message::Data {
            key_hash: key.token,
            key,
        };
        self.world.engine().send(to, &message, &[bytes]);
    }

    fn receive(&self, from: usize, key: DataKey) -> Option<Packet> {
        self.receive_within(from, key, PATIENCE, Reliance::Nobody)
    }

    fn take_in_waits(&self) {
        for (from, packet) in self.world.engine().drain_data(WAITS) {
            self.delays
                .borrow_mut()
                .add_waiter(&decode::<Vec<_>>(&packet).unwrap_or_default());
            self.send(from, RECEIPT, &[]);
        }
    }

    /// `None` if the unit has died, or may have and `patience` is over.
    fn receive_within(
        &self,
        from: usize,
        key: DataKey,
        patience: Duration,
        reliance: Reliance,
    ) -> Option<Packet> {
        let engine = self.world.engine();
        let wait = Wait::outside(self.world.members(), None, self.origin, reliance);
        let mut watch = Watch::new(engine, wait, WakeKey::token(key.token, key.seq), None);
        let start = engine.clock().now();
        let take = || {
            self.take_in_waits();
            let is_late =
                engine.site().survives_failures && engine.clock().now() - start > patience;
            let packet = engine.take_data(key, Some(from));
            (packet.is_some() || is_late || engine.has_died(from)).then_some(Ok(packet))
        };
        let taken = engine.block_on(poll_fn(|cx| {
            watch.poll(cx.waker(), take, |_| WaitStatus::Unsure)
        }));
        taken.ok().flatten()
    }
}
