//! Combining the values of the units below each one.

use bytemuck::{Pod, bytes_of, cast_slice, pod_read_unaligned};

use super::call::Call;
use crate::base::error::Result;
use crate::collective::stream::context::Context;
use crate::collective::stream::ending::PanicGuard;
use crate::collective::stream::prefix::StepScan;
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::Buffer;

/// What a scan tells one unit.
#[derive(Clone, Debug)]
pub struct Scanned<T> {
    /// Of the units below this one; `None` on unit 0.
    pub below: Option<T>,
    /// Of all units.
    pub total: T,
}

/// Scans on behalf of a container or an algorithm.
pub trait ScanExt {
    /// Collective: combines the units' values in unit order, in one exchange.
    fn scan<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl Fn(T, T) -> T,
    ) -> Result<Scanned<T>>;

    /// Collective: adds up each of the counts, of which all units have equally many.
    fn scan_counts(&self, ctx: &Context, local: Result<&[usize]>) -> Result<Scanned<Vec<usize>>>;
}

impl ScanExt for Call<'_> {
    fn scan<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl Fn(T, T) -> T,
    ) -> Result<Scanned<T>> {
        let value = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        let join = |lower: &mut Buffer, upper: &[u8]| {
            let both = op(pod_read_unaligned(lower), pod_read_unaligned(upper));
            lower.copy_from_slice(bytes_of(&both));
        };
        self.with_type::<T>()
            .scan_bytes(ctx, value, &join, pod_read_unaligned)
    }

    fn scan_counts(&self, ctx: &Context, local: Result<&[usize]>) -> Result<Scanned<Vec<usize>>> {
        const WIDTH: usize = size_of::<usize>();
        let value = local.map(|counts| Buffer::from_slice(cast_slice(counts)));
        let add = |lower: &mut Buffer, upper: &[u8]| {
            for (sum, term) in lower
                .as_chunks_mut::<WIDTH>()
                .0
                .iter_mut()
                .zip(upper.as_chunks().0)
            {
                *sum = (usize::from_ne_bytes(*sum) + usize::from_ne_bytes(*term)).to_ne_bytes();
            }
        };
        self.scan_bytes(ctx, value, &add, bytemuck::pod_collect_to_vec)
    }
}

impl Call<'_> {
    /// `join` folds the value of the following units into that of the lower ones.
    fn scan_bytes<T>(
        &self,
        ctx: &Context,
        local: Result<Buffer>,
        join: &dyn Fn(&mut Buffer, &[u8]),
        read: fn(&[u8]) -> T,
    ) -> Result<Scanned<T>> {
        let valid = local.as_ref().map(drop).map_err(Clone::clone);
        let combine = |lower: &mut Buffer, upper: &[u8], _| join(lower, upper);
        let mut scan = StepScan::new(ctx.team().members(), local.unwrap_or_default(), combine);
        self.carry(ctx, valid, &mut scan)?;

        // `join` may be the program's operation.
        let guard = PanicGuard(&ctx.stream, None);
        let _inside = InAlgorithm::enter();
        let below = scan
            .below()
            .into_iter()
            .map(Buffer::from_slice)
            .reduce(|nearer, mut lower| {
                join(&mut lower, &nearer);
                lower
            });
        guard.disarm();
        Ok(Scanned {
            below: below.map(|bytes| read(&bytes)),
            total: read(scan.total.result()),
        })
    }
}
