//! One unit's profile, as it is sent to the collector: the unit that prints the table and writes
//! the timeline.

use std::collections::BTreeMap;

use super::{Profile, timeline};
use crate::transport::wire::codec::record;

pub(crate) struct Report {
    pub(super) sites: Vec<CallSite>,
    /// Its events as JSON, each after a comma.
    pub timeline: Vec<u8>,
    /// The calls that the timeline had no room for.
    pub events_left_out: u64,
}
record!(Report {
    sites,
    timeline,
    events_left_out
});

pub(super) struct CallSite {
    pub op: String,
    /// `file:line`.
    pub at: String,
    /// Calls, bytes, and the nanoseconds of time and of waiting.
    pub figures: Vec<u64>,
    pub waits: Vec<WaitFor>,
}
record!(CallSite {
    op,
    at,
    figures,
    waits
});

pub(super) struct WaitFor {
    pub unit: usize,
    pub nanos: u64,
}
record!(WaitFor { unit, nanos });

impl Profile {
    /// `shift` turns this unit's times into the collector's.
    pub fn report(&self, unit: usize, shift: i64) -> Report {
        let mut sites = BTreeMap::<_, ([u64; 4], BTreeMap<usize, u64>)>::new();
        let (mut timeline, mut events_left_out) = (String::new(), 0);
        let to_nanos = self.ticks.converter();
        for (thread, log) in self.logs.all.lock().iter().enumerate() {
            let log = log.lock();
            for (origin, totals) in &log.sites {
                let (figures, waits) = sites
                    .entry((origin.op, origin.at.file(), origin.at.line()))
                    .or_default();
                figures
                    .iter_mut()
                    .zip(totals.figures)
                    .for_each(|(sum, figure)| *sum += figure);
                totals
                    .waited_for
                    .iter()
                    .for_each(|(&unit, nanos)| *waits.entry(unit).or_default() += nanos);
            }
            let calls: u64 = log.sites.iter().map(|(_, totals)| totals.figures[0]).sum();
            events_left_out += calls - log.events.len() as u64;
            timeline::add_thread(&mut timeline, (unit, thread), &log, &to_nanos, shift);
        }
        let sites = sites.into_iter().map(
            |((op, file, line), ([calls, bytes, ticks, waiting], waits))| CallSite {
                op: op.into(),
                at: format!("{file}:{line}"),
                // Nested waits are counted twice, so cap the waiting at the call's time.
                figures: vec![calls, bytes, to_nanos(ticks), waiting.min(to_nanos(ticks))],
                waits: waits
                    .into_iter()
                    .map(|(unit, nanos)| WaitFor { unit, nanos })
                    .collect(),
            },
        );
        Report {
            sites: sites.collect(),
            timeline: timeline.into_bytes(),
            events_left_out,
        }
    }
}
