//! The element type of an array, in the terms of a file.

use std::any::type_name;
use std::fmt;

use super::{Dtype, Storable, StoredNumber};

/// A Rust type, and how files describe it.
///
/// Files do not see an array type such as `[f64; 3]`. They see *scalars*, here of `f64`, and one
/// more axis.
#[derive(Clone, Debug)]
pub(in crate::io) struct ElementType {
    /// Only for messages.
    pub name: &'static str,
    /// The type of one scalar, and its size.
    pub dtype: Dtype,
    pub bytes: usize,
    /// The extents of the axes that follow the array's own.
    pub axes: Vec<usize>,
    /// See [`Storable::WAS_OPAQUE`].
    pub was_opaque: bool,
}

impl ElementType {
    pub fn of<T: Storable>() -> Self {
        let described = T::describe().0;
        let (scalar, axes) = described.innermost();
        let bytes = scalar.bytes().expect("a Rust type has a size");
        Self {
            name: type_name::<T>(),
            dtype: scalar.clone(),
            bytes,
            axes,
            was_opaque: T::WAS_OPAQUE,
        }
    }

    /// The number of scalars in an element.
    pub fn width(&self) -> usize {
        self.axes.iter().product()
    }

    /// The shape that a file gives to an array of `shape`.
    pub fn shape_in_file(&self, shape: &[usize]) -> Vec<usize> {
        [shape, &self.axes].concat()
    }

    /// This type as it is read from a file of `held`. If one value of that stands for a whole Rust
    /// array, the array counts as a scalar.
    pub fn read_from(&self, held: &Dtype) -> Self {
        let mut candidate = self.clone();
        let mut found = self.clone();
        while let Some(len) = candidate.axes.pop() {
            candidate.dtype = Dtype::Array(candidate.dtype.into(), len);
            candidate.bytes *= len;
            if stands_for(held, &candidate.dtype) {
                found = candidate.clone();
            }
        }
        found
    }
}

fn stands_for(held: &Dtype, array: &Dtype) -> bool {
    let (scalar, axes) = array.innermost();
    match *held {
        Dtype::Opaque(bytes) => array.bytes() == Some(bytes),
        Dtype::Text(len) => *scalar == StoredNumber::U8.into() && axes == [len],
        Dtype::Array(..) => held.innermost().1 == axes,
        Dtype::Number { number, .. } => number.as_pair().as_ref() == Some(array),
        _ => false,
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
