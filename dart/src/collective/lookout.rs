//! Lets a search stop early, with no message of its own.
//!
//! A unit that has finished enters the reduction, and its partial results reach the units that it
//! meets there. One that stops for such a result must hand it on as its own, so that it also
//! reaches the units of its node.

use std::fmt;

use super::call::Call;
use super::workers::Workers;
use crate::collective::stream::reduction::partial_results;
use crate::collective::stream::state::Stream;

/// A view of what other units contribute to a coming [`Call::reduce`].
pub struct Lookout<'a> {
    stream: &'a Stream,
    seq: u64,
    signature: u64,
}

impl Workers<'_> {
    /// As [`run`](Self::run), with a lookout for the context's next collective. That is the
    /// reduction of `call` over `N` numbers. Local.
    ///
    /// ```
    /// dart::run_in_process(1, |ctx| {
    ///     let (workers, call) = (dart::internal::Workers::of(ctx, 0), dart::Call::new("search", &[]));
    ///     assert_eq!(
    ///         workers.run_with_lookout::<1, _>(&call, |lookout| lookout.find_below(7)),
    ///         None
    ///     );
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    ///
    /// The lookout reads memory that the peers rewrite once this unit has gone on to later
    /// collectives. So it cannot leave the closure:
    ///
    /// ```compile_fail
    /// dart::run_in_process(1, |ctx| {
    ///     let (workers, call) = (dart::internal::Workers::of(ctx, 0), dart::Call::new("search", &[]));
    ///     assert_eq!(workers.run_with_lookout::<1, _>(&call, |lookout| lookout).find_below(7), None);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    ///
    /// Nor can the context enter it:
    ///
    /// ```compile_fail,E0277
    /// dart::run_in_process(1, |ctx| {
    ///     let (workers, call) = (dart::internal::Workers::of(ctx, 0), dart::Call::new("search", &[]));
    ///     workers.run_with_lookout::<1, _>(&call, |_| ctx.barrier())
    /// })
    /// .unwrap();
    /// ```
    #[inline]
    pub fn run_with_lookout<const N: usize, R: Send>(
        &self,
        call: &Call<'_>,
        work: impl FnOnce(&Lookout<'_>) -> R + Send,
    ) -> R {
        const { assert!(N > 0, "the first number is the one that is looked at") };
        let stream = &*self.ctx.stream;
        let signature = call.with_type::<[usize; N]>().signature(self.ctx);
        let lookout = Lookout {
            stream,
            seq: stream.next_header(),
            signature: stream.sign_next_header(signature),
        };
        // `run` refuses collectives on this thread, and no other can have the context while it is
        // borrowed here.
        self.run(|| work(&lookout))
    }
}

impl Lookout<'_> {
    /// The first number of some partial result that has arrived, if that is below `limit`. Local;
    /// any thread.
    pub fn find_below(&self, limit: usize) -> Option<usize> {
        if self.stream.team.size() == 1 {
            return None;
        }
        let mut found = None;
        let mut is_enough = |signature, payload: &[u8]| {
            if signature == self.signature {
                let results = partial_results(self.stream.team.members(), payload);
                let firsts = results.filter_map(|result| result.first_chunk().copied());
                let least = firsts.map(usize::from_ne_bytes).min();
                found = least.filter(|&least| least < limit);
            }
            found.is_some()
        };
        self.stream.peek_at_steps(self.seq, &mut is_enough);
        found
    }
}

impl fmt::Debug for Lookout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookout")
            .field("context", &self.stream.key.id)
            .finish()
    }
}
