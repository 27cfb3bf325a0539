//! Telling every unit about an error that only some have met.

use std::fmt::Debug;

use dart::internal::ErrorExt;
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
    announce(ctx, local, |local| checked(ctx, call, local))
}

/// Returns `local` if it is `Ok` on every unit. Collective.
pub(crate) fn checked<A>(
    ctx: &Context,
    call: &Call<'_>,
    local: dart::Result<A>,
) -> dart::Result<A> {
    call.check(ctx, local.as_ref().map(drop).map_err(Error::clone))?;
    local
}

fn closure_failed(ctx: &Context, error: &dyn Debug) -> Error {
    let (id, unit) = (ctx.id(), ctx.team().unit());
    Error::quoting(
        ErrorKind::PeerFailed,
        format_args!("context {id}: the algorithm's closure failed on unit {unit}: {error:?}"),
    )
}

/// Whether an algorithm that writes must end with a second collective, to share its closure's
/// outcome.
#[derive(Clone, Copy)]
pub(crate) enum Closure {
    Infallible,
    Fallible,
}

impl Closure {
    pub(crate) fn finish<E: From<Error> + Debug>(
        self,
        ctx: &Context,
        call: &Call<'_>,
        local: Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::Infallible => local,
            Self::Fallible => agree(ctx, call, local),
        }
    }
}
