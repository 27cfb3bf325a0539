//! Truth values as elements.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// A `bool` that can be an element, which files store as NumPy and h5py store theirs.
///
/// Rust's own `bool` cannot, since not every byte is one. Here every byte but 0 is true.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut mask = dash::Array::<dash::Bool>::new(ctx.team(), "mask", 9)?;
///     dash::generate(ctx, &mut mask, |i| (i % 3 == 0).into())?;
///     assert_eq!(dash::count_if(ctx, &mask, |it| it.get())?, 3);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// The value. Local.
    #[inline]
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl PartialEq for Bool {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Bool {}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
