//! Telling every unit about an error that only some have met.

use std::fmt::Debug;

use dart::internal::{CallExt, ErrorExt};
use dart::{Call, Context, Error, ErrorKind};

/// Runs `step`, a collective, on the outcome of a user's closure. A unit whose closure failed gets
/// its own error back, and the others get its text.
pub(crate) fn announce<A, B, E: From<Error> + Debug>(
    ctx: &Context,
    local: Result<A, E>,
    step: impl FnOnce(dart::Result<A>) -> dart::Result<B>,
) -> Result<B, E> {
    match local {
        Ok(value) => Ok(step(Ok(value))?),
        Err(error) => {
            // `step` can only return this error's text or a lower unit's. The caller is better
            // served by its own `E`.
            let _ = step(Err(closure_failed(ctx, &error)));
            Err(error)
        }
    }
}

/// Returns `local` if no unit's closure failed. Collective.
pub(crate) fn agree<A, E: From<Error> + Debug>(
    ctx: &Context,
    call: &Call<'_>,
    local: Result<A, E>,
) -> Result<A, E> {
    announce(ctx, local, |local| call.agree(ctx, local))
}

fn closure_failed(ctx: &Context, error: &impl Debug) -> Error {
    let id = ctx.id();
    let unit = ctx.team().unit();
    let message = format!("context {id}: the algorithm's closure failed on unit {unit}");
    Error::reporting(ErrorKind::PeerFailed, &message, error)
}
