//! The job's memory limits, and which units share each. An allocation that exceeds one by itself is
//! refused.

use std::collections::BTreeMap;
use std::fmt;

use super::limit::{Limit, Limits};
use crate::base::bytes::Bytes;
use crate::base::error::{Result, error};

/// The memory of a node, or of a cgroup on it, and the units that share it.
#[derive(Clone)]
pub(crate) struct Budget {
    node: u32,
    pub limit: Limit,
    /// In the world team.
    pub units: Vec<usize>,
}

/// Names the units.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the units of node {}", self.node)?;
        if self.limit.cgroup == 0 {
            Ok(())
        } else {
            write!(f, " in unit {}'s cgroup", self.units[0])
        }
    }
}

/// All budgets of the job, the same on every unit.
pub(crate) struct Budgets {
    /// The smallest first.
    all: Vec<Budget>,
}

impl Budgets {
    pub fn new(nodes: &[u32], limits_of: impl Fn(usize) -> Limits) -> Self {
        let mut sharers = BTreeMap::<_, Vec<usize>>::new();
        for (unit, &node) in nodes.iter().enumerate() {
            for equal in limits_of(unit).chunk_by(|a, b| a == b) {
                sharers.entry((equal[0], node)).or_default().push(unit);
            }
        }
        Budgets {
            all: sharers
                .into_iter()
                .map(|((limit, node), units)| Budget { node, limit, units })
                .collect(),
        }
    }

    /// Nodes that have `bytes` each.
    pub fn uniform(nodes: &[u32], bytes: u64) -> Self {
        Self::new(nodes, |_| [Limit { bytes, cgroup: 0 }; 3])
    }

    /// The smallest budget's limit, in bytes.
    pub fn least(&self) -> u64 {
        self.all[0].limit.bytes
    }

    /// The budgets that `unit` counts against, the smallest first.
    pub fn of(&self, unit: usize) -> impl Iterator<Item = &Budget> {
        self.all
            .iter()
            .filter(move |budget| budget.units.contains(&unit))
    }

    /// Refuses an allocation whose parts, as (unit, bytes), exceed a budget all by themselves.
    pub fn check<I: Iterator<Item = (usize, u64)>>(&self, parts: impl Fn() -> I) -> Result<()> {
        if parts().map(|(_, bytes)| bytes).fold(0, u64::saturating_add) <= self.least() {
            return Ok(());
        }
        let parts: BTreeMap<_, _> = parts().collect();
        self.all.iter().try_for_each(|budget| {
            let total: u64 = budget.units.iter().filter_map(|unit| parts.get(unit)).sum();
            if total <= budget.limit.bytes {
                return Ok(());
            }
            Err(error!(
                OutOfMemory,
                "{budget} ask for {} together, but it has {} of memory. Ask for less, or use more \
                 nodes.",
                Bytes(total),
                Bytes(budget.limit.bytes)
            ))
        })
    }
}

#[test]
fn a_task_limit_and_the_job_limit_above_it_both_count() {
    let job = Limit {
        bytes: 250,
        cgroup: 1,
    };
    let budgets = Budgets::new(&[0, 0, 0, 1], |unit| {
        [
            Limit {
                bytes: 100,
                cgroup: 2 + unit as u64,
            },
            job,
            job,
        ]
    });
    let check = |parts: [u64; 4]| {
        budgets
            .check(|| parts.into_iter().enumerate())
            .map_err(|error| error.to_string())
    };
    assert_eq!(check([100, 100, 50, 100]), Ok(()));
    assert!(
        check([0, 101, 0, 0])
            .unwrap_err()
            .contains("node 0 in unit 1's cgroup")
    );
    assert!(
        check([100, 100, 51, 0])
            .unwrap_err()
            .contains("251 bytes together")
    );
}
