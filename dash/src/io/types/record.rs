//! Structs with named fields.
//!
//! Reads and writes accept any element type, so no trait bound can give them a struct's fields. Instead `record!`
//! registers the fields in a table that the linker builds, where they are looked up by `TypeId`.

use std::any::TypeId;

use bytemuck::Pod;

use super::{Dtype, Field};

/// Names the fields of a struct, so that files store it as a record that NumPy and h5py can read.
///
/// Write it once, beside the struct, and list every field. A field is a number, a [`Bool`](crate::Bool), another such
/// struct, or an array of these. One whose name starts with `_` is padding, which files do not list.
/// Reading matches fields by name, so a file may have them in another order.
///
/// ```
/// use dash::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "dash::bytemuck")]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     kind: u32,
///     _padding: u32,
/// }
/// dash::record!(Particle { position, kind, _padding });
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("particles.npy");
/// dash::run_in_process(2, |ctx| {
///     let file = dash::io::Npy::new(&path);
///     file.write(ctx, &dash::Array::<Particle>::new(ctx.team(), "particles", 10)?)?;
///     assert_eq!(file.info(ctx)?.element_type(), "{ position: [f64; 3], kind: u32 }");
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
///
/// A field that is left out does not compile:
///
/// ```compile_fail
/// # use dash::bytemuck::{Pod, Zeroable};
/// # #[derive(Clone, Copy, Pod, Zeroable)]
/// # #[bytemuck(crate = "dash::bytemuck")]
/// # #[repr(C)]
/// struct Pair { a: u32, b: u32 }
/// dash::record!(Pair { a });
/// ```
#[macro_export]
macro_rules! record {
    ($record:ty { $($field:tt),+ $(,)? }) => {
        impl $crate::io::hidden::Typed for $record {
            fn describe() -> $crate::io::hidden::Description {
                let _lists_every_field = |it: Self| Self { $($field: it.$field),+ };
                $crate::io::hidden::Description::record::<Self>([$(
                    $crate::io::hidden::NamedField::new(
                        ::core::stringify!($field),
                        ::core::mem::offset_of!(Self, $field),
                        |it: Self| it.$field,
                    )
                ),+])
            }
        }
        $crate::io::hidden::submit!($crate::io::hidden::Registration::of::<$record>());
    };
}

/// A type that files can describe to NumPy and h5py.
#[diagnostic::on_unimplemented(
    message = "files have no name for `{Self}`",
    note = "use a number, a `dash::Bool`, a struct whose fields `dash::record!` has named, or an array of these"
)]
pub trait Typed: Pod {
    /// Local.
    fn describe() -> Description;
}

impl<T: Typed, const N: usize> Typed for [T; N] {
    fn describe() -> Description {
        Description(Dtype::Array(T::describe().0.into(), N))
    }
}

/// What [`Typed`] tells.
#[derive(Debug)]
pub struct Description(pub(in crate::io) Dtype);

impl Description {
    /// Local.
    pub fn record<R>(fields: impl IntoIterator<Item = NamedField>) -> Self {
        let mut fields = Vec::from_iter(fields.into_iter().map(|it| it.0).filter(|it| !it.name.starts_with('_')));
        fields.sort_by_key(|field| field.offset);
        Self(Dtype::Record { bytes: size_of::<R>(), fields })
    }
}

/// One field of a record.
#[derive(Debug)]
pub struct NamedField(Field);

impl NamedField {
    /// The function only tells the field's type. Local.
    pub fn new<R, F: Typed>(name: &str, offset: usize, _: fn(R) -> F) -> Self {
        Self(Field { name: name.trim_start_matches("r#").to_owned(), offset, dtype: F::describe().0 })
    }
}

/// An entry in the table of records.
#[derive(Debug)]
pub struct Registration(fn() -> TypeId, fn() -> Description);

impl Registration {
    /// Local.
    pub const fn of<R: Typed>() -> Self {
        Self(TypeId::of::<R>, R::describe)
    }
}

inventory::collect!(Registration);

pub(super) fn registered(id: TypeId) -> Option<Dtype> {
    inventory::iter::<Registration>().find(|entry| entry.0() == id).map(|entry| entry.1().0)
}
