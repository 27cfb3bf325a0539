//! A reduction whose answer is checked by [witnesses](super::witnesses).
//!
//! A unit whose work is not identified appends a *trailer* to its value: one byte, and its
//! witnesses. Each step of the exchange joins the trailers, and each unit tests the result. Where
//! all units' work is identified there is no trailer.
//!
//! Only the unit that finds a contradiction knows of it. So the byte may ask for a second exchange,
//! after which all return one error. That doubles a short call's time, so only the first calls from
//! a line ask for it, which is where a mispairing nearly always shows. A later contradiction ends
//! the context, which tells the others at their next call.

use std::panic::Location;

use super::witnesses::{Contradiction, Probe, WitnessList};
use crate::base::error::{Error, Result, error};
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Args;
use crate::collective::stream::header::Header;
use crate::collective::stream::identity::{CallSites, Trust};
use crate::collective::stream::reduction::Combine;
use crate::collective::stream::state::{Stream, Turn};
use crate::collective::stream::tag;
use crate::collective::stream::team::TeamExt;
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::Buffer;

const CURE: &str = "Earlier answers may be wrong. Threads that take their work from a queue meet \
                    with different work: use `par_map`, or name the work with `ctx.tagged(..)`, \
                    which also lets a closure differ by unit.";

impl WitnessList {
    /// Appends this unit's trailer, if it has one, to its `value` for a call from `site`.
    #[inline]
    pub(super) fn attach(
        &self,
        ctx: &Context,
        site: &'static Location<'static>,
        value: &mut Buffer,
    ) -> Result<()> {
        if !self.are_wanted {
            return Ok(());
        }
        let trust = ctx.call_sites().note_call(site);
        if trust == Trust::Lost {
            return Err(error!(
                Mismatch,
                "an earlier call at {site} met a different closure on another unit. {CURE}"
            ));
        }
        let wants_verdict = trust == Trust::New || ctx.team().is_deterministic();
        value.push(wants_verdict.into());
        value.extend_from_slice(&self.records);
        Ok(())
    }

    /// Folds another group's payload into this one's. Both start with a value of `value_bytes`,
    /// which `combine` folds.
    #[inline]
    pub(super) fn fold(
        &self,
        value_bytes: usize,
        combine: &mut (impl Combine + ?Sized),
        mine: &mut Buffer,
        theirs: &[u8],
        is_lower: bool,
    ) {
        let (their_value, their_trailer) = theirs.split_at(value_bytes);
        if mine.len() == value_bytes {
            combine(mine, their_value, is_lower);
            if !their_trailer.is_empty() {
                mine.extend_from_slice(their_trailer);
            }
            return;
        }
        let mut value = Buffer::from_slice(&mine[..value_bytes]);
        combine(&mut value, their_value, is_lower);
        mine[..value_bytes].copy_from_slice(&value);
        if let [wants_verdict, records @ ..] = their_trailer {
            mine[value_bytes] |= wants_verdict;
            mine.extend_from_slice(records);
            self.thin_out(mine, value_bytes + 1);
        }
    }

    /// Tests the `trailer` of a finished exchange. If that asks for a second exchange, it returns
    /// what this unit must bring to it. Otherwise it fails if the units' closures differ.
    pub(super) fn examine(
        &self,
        stream: &Stream,
        turn: Turn,
        trailer: &[u8],
        probe: Probe<'_>,
    ) -> Result<Option<OwnVerdict>> {
        let [wants_verdict, records @ ..] = trailer else {
            return Ok(None);
        };
        let contradiction = {
            let _inside = InAlgorithm::enter();
            self.test(records, probe, stream.engine().clock())
        };
        let error = contradiction.map(|contradiction| condemn(stream, turn, contradiction));
        if *wants_verdict != 0 {
            return Ok(Some(OwnVerdict(error)));
        }
        error.map_or(Ok(None), |error| Err(stream.abandon(turn, error)))
    }
}

/// The contradiction that this unit has found, if any.
#[must_use]
pub(super) struct OwnVerdict(Option<Error>);

impl OwnVerdict {
    /// The second exchange, which gives all units the same outcome.
    pub(super) async fn share(self, stream: &Stream, turn: Turn) -> Result<()> {
        let header = Header {
            signature: 1,
            args: Args::Borrowed(&[]),
            work_tag: None,
            tag: Some(tag::SECOND_EXCHANGE),
        };
        let own = self.0.map_or(Ok(()), Err);
        Ok(Box::pin(stream.exchange(turn, header, own, &mut ())).await?)
    }
}

/// Fails the call's line for good, and returns the error for this call.
#[cold]
fn condemn(stream: &Stream, turn: Turn, Contradiction { unit, panic }: Contradiction) -> Error {
    let site = turn.origin.at;
    stream.engine().unit_state().get::<CallSites>().fail(site);
    let finding = match panic {
        Some(text) => format!("panics ({text})"),
        None => "gives another value".to_owned(),
    };
    let me = stream.team.unit();
    error!(
        Mismatch,
        "units pass different closures at {site}: for an element of unit {unit}, that of unit \
         {me} {finding}. {CURE}"
    )
}
