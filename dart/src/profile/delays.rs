//! Finding the unit that the others waited for.
//!
//! A unit often waits for one that is itself only waiting: for its node's leader, say, or for the
//! neighbour of a slow unit. So a unit's *delay* is the longest that any other waited for it, less
//! all its own waiting for others. That leaves nothing for a unit that passes a delay on, and all
//! of it for the one that caused it. Each unit works out its own, from what its waiters tell it.

use std::collections::BTreeMap;

use super::report::SiteName;
use crate::transport::wire::codec::record;

/// How long one unit has waited for another at one call site.
#[derive(Clone)]
pub(crate) struct SiteWait {
    pub(super) site: SiteName,
    pub(super) nanos: u64,
}
record!(SiteWait { site, nanos });

/// One unit's, at each call site, and under `None` over the whole run.
#[derive(Default)]
pub(crate) struct Delays(BTreeMap<Option<SiteName>, Balance>);

#[derive(Default)]
struct Balance {
    longest_awaited: u64,
    waited: u64,
}

impl Delays {
    /// Notes this unit's waits for one other.
    pub fn add_own(&mut self, waits: &[SiteWait]) {
        self.add(waits, |balance, nanos| balance.waited += nanos);
    }

    /// Notes one other unit's waits for this one.
    pub fn add_waiter(&mut self, waits: &[SiteWait]) {
        self.add(waits, |balance, nanos| {
            balance.longest_awaited = balance.longest_awaited.max(nanos)
        });
    }

    fn add(&mut self, waits: &[SiteWait], change: fn(&mut Balance, u64)) {
        for wait in waits {
            change(
                self.0.entry(Some(wait.site.clone())).or_default(),
                wait.nanos,
            );
        }
        change(
            self.0.entry(None).or_default(),
            waits.iter().map(|wait| wait.nanos).sum(),
        );
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Option<&SiteName>, u64)> {
        self.0.iter().map(|(site, balance)| {
            (
                site.as_ref(),
                balance.longest_awaited.saturating_sub(balance.waited),
            )
        })
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn a_unit_that_passes_a_delay_on_has_none() {
    let site = SiteName {
        op: "barrier".into(),
        at: "here".into(),
    };
    let mut units: [Delays; 4] = Default::default();
    // Unit 3 is slow. Unit 2 waits for it, and so keeps units 0 and 1 waiting a little longer still.
    for (waiter, unit, nanos) in [(2, 3, 100), (0, 2, 102), (1, 0, 104), (3, 2, 1)] {
        let waits = [SiteWait {
            site: site.clone(),
            nanos,
        }];
        units[waiter].add_own(&waits);
        units[unit].add_waiter(&waits);
    }
    assert_eq!(
        units.map(|unit| unit.iter().next().unwrap().1),
        [2, 0, 2, 99]
    );
}
