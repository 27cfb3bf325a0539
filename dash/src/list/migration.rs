//! How the elements of a list travel.
//!
//! Particles go to the same few units step after step. So a unit sends those *partners* their
//! elements straight away, even none, and the scan that commits the list tells whether any unit has
//! elements left. Only then do the units find out who sends to whom.

use std::collections::BTreeMap;

use dart::internal::PostExt;
use dart::{Call, Context, Result};
use dash_algorithms::Element;
use dash_algorithms::internal::Stretches;

/// A migration sends a part to a known partner without notice, unless it is longer than this.
const UNANNOUNCED_BYTES: usize = 256 << 10;
/// If any unit has more partners, all are forgotten. Each costs a message in every migration.
const MOST_PARTNERS: usize = 64;

/// The elements that have come, each part with its sender.
type Arrived<T> = Vec<(usize, Vec<T>)>;

pub(super) struct Migration<'a, T> {
    pub ctx: &'a Context,
    pub call: Call<'a>,
    /// Whether this unit can do its part. The scan tells all, before any unit changes its list.
    pub valid: Result<()>,
    /// How many elements stay on this unit.
    pub staying: usize,
    /// Those that have yet to leave, by their receivers.
    pub parts: BTreeMap<usize, &'a [T]>,
    pub arrived: Arrived<T>,
}

impl<T: Element> Migration<'_, T> {
    /// Returns the parts for this unit in the order of their senders, and the list's new layout.
    /// Collective.
    pub fn run(mut self, partners: &mut Option<Vec<usize>>) -> Result<(Arrived<T>, Stretches)> {
        if self.valid.is_err() {
            self.parts.clear();
        }

        let mut layout = None;
        if let Some(partners) = partners {
            self.trade_with(partners)?;
            let (scanned, most_left) = self.scan(self.parts.len())?;
            layout = (most_left == 0).then_some(scanned);
        }
        let layout = match layout {
            Some(layout) => layout,
            None => self.send_the_rest(partners)?,
        };
        self.arrived.sort_by_key(|(unit, _)| *unit);
        Ok((self.arrived, layout))
    }

    fn trade_with(&mut self, partners: &[usize]) -> Result<()> {
        let mut sends = Vec::new();
        for &unit in partners {
            let is_short = |part: &&[T]| size_of_val(*part) <= UNANNOUNCED_BYTES;
            let leaves_now = self.parts.get(&unit).is_some_and(is_short);
            let part = leaves_now.then(|| self.parts.remove(&unit)).flatten();
            sends.push((unit, part.unwrap_or_default()));
        }
        let posted = self.call.post(self.ctx, &sends)?;
        for &unit in partners {
            self.arrived.push((unit, posted.receive(unit)?));
        }
        Ok(())
    }

    fn send_the_rest(&mut self, partners: &mut Option<Vec<usize>>) -> Result<Stretches> {
        let parts = Vec::from_iter(std::mem::take(&mut self.parts));
        self.arrived.extend(self.ctx.all_to_all_sparse(&parts)?);
        // The earlier partners are among the senders.
        let mut traded = Vec::from_iter(parts.iter().map(|(unit, _)| *unit));
        traded.extend(self.arrived.iter().map(|(unit, _)| *unit));
        traded.sort_unstable();
        traded.dedup();
        let (layout, most_partners) = self.scan(traded.len())?;
        *partners = (most_partners <= MOST_PARTNERS).then_some(traded);
        Ok(layout)
    }

    fn scan(&self, rider: usize) -> Result<(Stretches, usize)> {
        let come: usize = self.arrived.iter().map(|(_, part)| part.len()).sum();
        let len = self.valid.clone().map(|()| self.staying + come);
        Stretches::scan(self.ctx, &self.call, len, rider)
    }
}
