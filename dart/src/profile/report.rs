//! One unit's profile, put together from the logs of its threads.

use std::collections::BTreeMap;

use super::delays::SiteWait;
use super::log::Figures;
use super::{Profile, timeline};
use crate::transport::wire::codec::record;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiteName {
    pub op: String,
    /// `file:line`.
    pub at: String,
}
record!(SiteName { op, at });

#[derive(Default)]
pub(crate) struct Report {
    /// Times are in nanoseconds.
    pub(super) sites: BTreeMap<SiteName, Figures>,
    /// By the unit of the world that was waited for.
    pub waits: BTreeMap<usize, Vec<SiteWait>>,
}

/// One unit's part of the timeline.
pub(crate) struct Events {
    /// As JSON, each after a comma.
    pub text: Vec<u8>,
    /// The calls that the timeline had no room for.
    pub left_out: u64,
}
record!(Events { text, left_out });

impl Profile {
    pub fn report(&self) -> Report {
        let mut report = Report::default();
        let mut waits = BTreeMap::<(usize, SiteName), u64>::new();
        for log in self.logs.all.lock().iter() {
            for (origin, totals) in &log.lock().sites {
                let site = SiteName {
                    op: origin.op.into(),
                    at: format!("{}:{}", origin.at.file(), origin.at.line()),
                };
                for (&unit, nanos) in &totals.waited_for {
                    *waits.entry((unit, site.clone())).or_default() += nanos;
                }
                let sums = report.sites.entry(site).or_default();
                for (sum, figure) in sums.iter_mut().zip(totals.figures) {
                    *sum += figure;
                }
            }
        }
        let to_nanos = self.ticks.converter();
        for [_, _, time, waiting] in report.sites.values_mut() {
            *time = to_nanos(*time);
            // Nested waits are counted twice, so cap the waiting at the call's time.
            *waiting = (*waiting).min(*time);
        }
        for ((unit, site), nanos) in waits {
            report
                .waits
                .entry(unit)
                .or_default()
                .push(SiteWait { site, nanos });
        }
        report
    }

    /// `shift` turns this unit's times into the collector's.
    pub fn events(&self, unit: usize, shift: i64) -> Events {
        let mut text = String::new();
        let mut left_out = 0;
        let to_nanos = self.ticks.converter();
        for (thread, log) in self.logs.all.lock().iter().enumerate() {
            let log = log.lock();
            let calls: u64 = log.sites.iter().map(|(_, totals)| totals.figures[0]).sum();
            left_out += calls - log.events.len() as u64;
            timeline::add_thread(&mut text, (unit, thread), &log, &to_nanos, shift);
        }
        Events {
            text: text.into_bytes(),
            left_out,
        }
    }
}
