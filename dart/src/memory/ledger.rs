//! What is allocated on this unit's node, against the memory there.
//!
//! Each unit posts its total in its control area, so the sum covers every team and every
//! non-collective allocation, and takes no message and no system call. An excess is no error: an
//! array uses memory only where it is touched.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::arenas::Arenas;
use super::budget::{Budget, Budgets};
use super::control::Posted;
use crate::base::bytes::Bytes;
use crate::base::notice::notice;
use crate::sync::SeqCst;

pub(crate) struct Ledger {
    own: Arc<Arenas>,
    /// One for each budget of this unit, the smallest first.
    accounts: Vec<Account>,
}

struct Account {
    budget: Budget,
    /// The heaps of its units that this one maps, its own included.
    heaps: Vec<Arc<Arenas>>,
}

impl Account {
    /// A unit whose heap is not mapped is taken to hold as much as this one.
    fn total(&self, own: u64) -> u64 {
        let posted = self
            .heaps
            .iter()
            .filter_map(|heap| Some(Posted::LiveBytes.of(heap)?.load(SeqCst)));
        posted.sum::<u64>() + own * (self.budget.units.len() - self.heaps.len()) as u64
    }
}

impl Ledger {
    pub fn new(me: usize, budgets: &Budgets, near: &BTreeMap<usize, Arc<Arenas>>) -> Self {
        let account = |budget: &Budget| Account {
            budget: budget.clone(),
            heaps: budget
                .units
                .iter()
                .filter_map(|unit| near.get(unit).cloned())
                .collect(),
        };
        Ledger {
            own: near[&me].clone(),
            accounts: budgets.of(me).map(account).collect(),
        }
    }

    /// The most that this unit could use if the others used nothing.
    pub(super) fn limit(&self) -> u64 {
        self.accounts[0].budget.limit.bytes
    }

    /// Notes that this unit's total has changed, and returns whether the change was worth posting.
    /// Totals are posted to the MiB, so that small allocations touch no shared word.
    #[inline]
    pub(super) fn post(&self, before: u64, now: u64) -> bool {
        let is_news = before >> 20 != now >> 20;
        if is_news && let Some(word) = Posted::LiveBytes.of(&self.own) {
            word.store(now, SeqCst);
        }
        is_news
    }

    /// Whether all that is allocated could be committed with a quarter of the memory to spare, even
    /// if the other units went on to allocate as much as this one, which holds `own`.
    pub(super) fn has_room(&self, own: u64) -> bool {
        self.accounts.iter().all(|account| {
            let if_all_alike = own * account.budget.units.len() as u64;
            account.total(own).max(if_all_alike) <= account.budget.limit.bytes / 4 * 3
        })
    }

    /// Warns once when the arrays come close to a limit, as the processes need memory of their own,
    /// and once more when they pass it.
    #[cold]
    pub(super) fn warn_if_short(&self, own: u64) {
        for account in &self.accounts {
            let total = account.total(own);
            let limit = account.budget.limit.bytes;
            let (level, amount) = match total {
                _ if total > limit => (2, "more than"),
                _ if total > limit / 10 * 9 => (1, "nearly all of"),
                _ => continue,
            };
            if Posted::MemoryWarning
                .of(&account.heaps[0])
                .is_some_and(|said| said.fetch_max(level, SeqCst) < level)
            {
                notice(format_args!(
                    "{} have allocated about {}, {amount} its {} of memory. If they touch all of \
                     that, the kernel may kill the job. Drop some arrays, or use more memory or \
                     more nodes.",
                    account.budget.sharers,
                    Bytes(total),
                    Bytes(limit)
                ));
            }
        }
    }
}
