//! Structs with named fields.

use super::{Description, Dtype, Field, Storable};

/// Names the fields of a struct, which makes it [`Storable`]: files hold it as a record that NumPy
/// and h5py can read.
///
/// Write it once, beside the struct, and list every field. Each field must be `Storable` itself.
/// One whose name starts with `_` is padding, which files do not list. A tuple struct's fields are
/// `0`, `1` and so on. Reading matches fields by name, so a file may have them in another order.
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
/// dash::record!(Particle {
///     position,
///     kind,
///     _padding
/// });
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("particles.npy");
/// dash::run_in_process(2, |ctx| {
///     let file = dash::io::Npy::new(&path);
///     file.write(
///         ctx,
///         &dash::Array::<Particle>::new(ctx.team(), "particles", 10)?,
///     )?;
///     assert_eq!(
///         file.info(ctx)?.element_type(),
///         "{ position: [f64; 3], kind: u32 }"
///     );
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
        impl $crate::io::Storable for $record {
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
    };
}

impl Description {
    /// Local.
    pub fn record<R>(fields: impl IntoIterator<Item = NamedField>) -> Self {
        let mut fields = Vec::from_iter(
            fields
                .into_iter()
                .map(|it| it.0)
                .filter(|it| !it.name.starts_with('_')),
        );
        fields.sort_by_key(|field| field.offset);
        Self(Dtype::Record {
            bytes: size_of::<R>(),
            fields,
        })
    }
}

/// One field of a record.
#[derive(Debug)]
pub struct NamedField(Field);

impl NamedField {
    /// The function only tells the field's type. Local.
    pub fn new<R, F: Storable>(name: &str, offset: usize, _: fn(R) -> F) -> Self {
        Self(Field {
            name: name.trim_start_matches("r#").to_owned(),
            offset,
            dtype: F::describe().0,
        })
    }
}
