//! The element types that files can hold.

use std::num::Wrapping;

use dash_algorithms::Element;
use half::f16;
use num_complex::Complex;

use super::{Bool, Dtype, Field, StoredNumber};

/// An element type that files can describe, so that NumPy, h5py and a later run know what they
/// read.
///
/// | Type | In a file |
/// |---|---|
/// | an integer, a float, [`f16`](struct@f16), [`Bool`], a [`Complex`] float | that number |
/// | a struct whose fields [`record!`](crate::record) has named | a record |
/// | `[T; K]` | `T`, with a last axis of extent `K` |
/// | `Wrapping<T>` | `T` |
/// | `i128`, `u128` | a record of the 64-bit halves `low` and `high` |
/// | a [`Complex`] integer | a record of `r` and `i` |
///
/// Use it as the bound of a generic function that reads or writes. Only `record!` implements it for
/// further types.
///
/// ```
/// use dash::io::{Npy, Storable};
///
/// fn stored_shape<T: Storable>(ctx: &dash::Context, file: &Npy) -> dash::Result<Vec<usize>> {
///     file.write(ctx, &dash::Array::<T>::new(ctx.team(), "a", 8)?)?;
///     Ok(file.info(ctx)?.shape().to_vec())
/// }
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("a.npy");
/// dash::run_in_process(2, |ctx| {
///     assert_eq!(stored_shape::<[f64; 3]>(ctx, &Npy::new(&path))?, [8, 3]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
///
/// A struct whose fields have no names could be restored as any other of its size, so it does not
/// compile:
///
/// ```compile_fail,E0277
/// # use dash::bytemuck::{Pod, Zeroable};
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// # #[bytemuck(crate = "dash::bytemuck")]
/// #[repr(C)]
/// struct Marker { x: f64, id: u64 }
///
/// fn snapshot(markers: &dash::Array<Marker>) -> dash::io::Snapshot<'_> {
///     dash::io::Snapshot::new().array("markers", markers)
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "files cannot describe `{Self}`",
    note = "for a struct, name its fields: `dash::record!(Particle {{ position, mass }});`",
    note = "in a generic function, add the bound `dash::io::Storable`"
)]
pub trait Storable: Element {
    /// Releases before 0.2 wrote it as opaque bytes, though it is described as a plain number.
    #[doc(hidden)]
    const WAS_OPAQUE: bool = false;

    /// Local.
    #[doc(hidden)]
    fn describe() -> Description;
}

/// What [`Storable`] tells.
#[derive(Debug)]
pub struct Description(pub(in crate::io) Dtype);

impl<T: Storable, const N: usize> Storable for [T; N] {
    fn describe() -> Description {
        Description(Dtype::Array(T::describe().0.into(), N))
    }
}

impl<T: Storable> Storable for Wrapping<T> {
    const WAS_OPAQUE: bool = true;

    fn describe() -> Description {
        T::describe()
    }
}

macro_rules! storable {
    ($($type:ty => $dtype:expr,)*) => {$(
        impl Storable for $type {
            fn describe() -> Description {
                Description($dtype.into())
            }
        }
    )*};
}

const _: () = assert!(size_of::<usize>() == 8, "files store `usize` as 64 bits");

storable! {
    Bool => StoredNumber::Bool,
    i8 => StoredNumber::I8,
    i16 => StoredNumber::I16,
    i32 => StoredNumber::I32,
    i64 => StoredNumber::I64,
    isize => StoredNumber::I64,
    i128 => halves(StoredNumber::I64),
    u8 => StoredNumber::U8,
    u16 => StoredNumber::U16,
    u32 => StoredNumber::U32,
    u64 => StoredNumber::U64,
    usize => StoredNumber::U64,
    u128 => halves(StoredNumber::U64),
    f16 => StoredNumber::F16,
    f32 => StoredNumber::F32,
    f64 => StoredNumber::F64,
    Complex<f32> => StoredNumber::C32,
    Complex<f64> => StoredNumber::C64,
    Complex<i8> => parts(StoredNumber::I8),
    Complex<i16> => parts(StoredNumber::I16),
    Complex<i32> => parts(StoredNumber::I32),
    Complex<i64> => parts(StoredNumber::I64),
}

fn halves(high: StoredNumber) -> Dtype {
    let low = ("low", StoredNumber::U64);
    let high = ("high", high);
    if cfg!(target_endian = "little") {
        pair(low, high)
    } else {
        pair(high, low)
    }
}

fn parts(number: StoredNumber) -> Dtype {
    pair(("r", number), ("i", number))
}

/// A record of two numbers of one size.
fn pair(first: (&str, StoredNumber), second: (&str, StoredNumber)) -> Dtype {
    let field = |(name, number): (&str, StoredNumber), offset| Field {
        name: name.into(),
        offset,
        dtype: number.into(),
    };
    let bytes = first.1.bytes();
    Dtype::Record {
        bytes: 2 * bytes,
        fields: vec![field(first, 0), field(second, bytes)],
    }
}
