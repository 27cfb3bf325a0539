//! The job's memory limits, and which units share each. An allocation that exceeds one by itself is
//! refused.

use std::collections::BTreeMap;
use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::limit::{Limit, Limits};
use crate::base::bytes::Bytes;
use crate::base::error::{Result, error};

/// The memory of a node, or of a cgroup on it, and the units that share it.
#[derive(Clone)]
pub(crate) struct Budget {
    pub sharers: Sharers,
    pub limit: Limit,
    /// In the world team, rising.
    pub units: Vec<usize>,
}

/// Names the units of a budget.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub(crate) struct Sharers {
    node: u64,
    /// One more than the first unit of the cgroup, or 0 for the whole node.
    cgroup: u64,
}

impl fmt::Display for Sharers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the units of node {}", self.node)?;
        match self.cgroup.checked_sub(1) {
            Some(unit) => write!(f, " in unit {unit}'s cgroup"),
            None => Ok(()),
        }
    }
}

/// An allocation that does not fit a budget. Of several, the least is reported.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub(crate) struct Excess {
    limit: u64,
    sharers: Sharers,
    total: u64,
}

impl Excess {
    pub const NONE: Excess = Excess {
        limit: u64::MAX,
        sharers: Sharers { node: 0, cgroup: 0 },
        total: 0,
    };

    pub fn check(self) -> Result<()> {
        if self == Excess::NONE {
            return Ok(());
        }
        Err(error!(
            OutOfMemory,
            "{} ask for {} together, but it has {} of memory. Ask for less, or use more nodes.",
            self.sharers,
            Bytes(self.total),
            Bytes(self.limit)
        ))
    }
}

/// The budgets of this unit's node.
pub(crate) struct Budgets {
    /// The smallest first.
    all: Vec<Budget>,
    /// The smallest limit on any node, in bytes.
    pub least_in_job: u64,
}

impl Budgets {
    /// `units` are those of `node`, in rising order.
    pub fn new(
        node: usize,
        units: impl Iterator<Item = (usize, Limits)>,
        least_in_job: u64,
    ) -> Self {
        let mut sharers = BTreeMap::<_, Vec<usize>>::new();
        for (unit, limits) in units {
            for equal in limits.chunk_by(|a, b| a == b) {
                sharers.entry(equal[0]).or_default().push(unit);
            }
        }
        let budget = |(limit, units): (Limit, Vec<usize>)| Budget {
            sharers: Sharers {
                node: node as u64,
                cgroup: if limit.cgroup == 0 {
                    0
                } else {
                    units[0] as u64 + 1
                },
            },
            limit,
            units,
        };
        Budgets {
            all: sharers.into_iter().map(budget).collect(),
            least_in_job,
        }
    }

    /// For a job whose nodes have `bytes` each.
    pub fn uniform(node: usize, units: &[usize], bytes: u64) -> Self {
        let limits = [Limit { bytes, cgroup: 0 }; 3];
        Self::new(node, units.iter().map(|&unit| (unit, limits)), bytes)
    }

    /// The budgets that `unit` of this node counts against, the smallest first.
    pub fn of(&self, unit: usize) -> impl Iterator<Item = &Budget> {
        self.all
            .iter()
            .filter(move |budget| budget.units.contains(&unit))
    }

    /// Whether an allocation's parts, as (unit, bytes), exceed a budget all by themselves.
    pub fn excess_of(&self, parts: impl Iterator<Item = (usize, u64)> + Clone) -> Excess {
        let excess = |budget: &Budget| {
            let counted = parts
                .clone()
                .filter(|(unit, _)| budget.units.binary_search(unit).is_ok());
            let total = counted.map(|(_, bytes)| bytes).fold(0, u64::saturating_add);
            let limit = budget.limit.bytes;
            (total > limit).then_some(Excess {
                limit,
                sharers: budget.sharers,
                total,
            })
        };
        self.all.iter().find_map(excess).unwrap_or(Excess::NONE)
    }
}

#[test]
fn a_task_limit_and_the_job_limit_above_it_both_count() {
    let job = Limit {
        bytes: 250,
        cgroup: 1,
    };
    let limits = |unit: usize| {
        [
            Limit {
                bytes: 100,
                cgroup: 2 + unit as u64,
            },
            job,
            job,
        ]
    };
    let budgets = Budgets::new(0, (0..3).map(|unit| (unit, limits(unit))), 100);
    let check = |parts: [u64; 4]| {
        let excess = budgets.excess_of(parts.into_iter().enumerate());
        excess.check().map_err(|error| error.to_string())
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
