//! The HDF5 attributes of files, groups and datasets.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use dart::{Arg, Error, ErrorKind, Result};
use hdf5::plist::CharEncoding;
use hdf5::types::{TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{H5Type, Location};

use super::datatype::{self, PlainType};
use crate::io::agree;
use crate::io::failure::bad_format;
use crate::io::info::ArrayInfo;
use crate::io::types::{Bool, Conversion, Dtype, ElementType, NumberValue, Storable, StoredNumber};

/// An attribute must fit the 64 KiB of a record in its object's header, with its name and type.
const MAX_BYTES: usize = 60_000;
const MAX_NAME_BYTES: usize = 1000;
/// What a variable-length string takes in that record: only a reference, as its text lies in the
/// file's global heap.
const STRING_BYTES: usize = 16;

/// The value of an attribute. It is made `From` a number, a `bool`, a string or a
/// [`record!`](crate::record), or from an array, slice or `Vec` of numbers, strings or records.
/// Files keep its type.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Attribute {
    info: ArrayInfo,
    contents: AttributeContents,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum AttributeContents {
    Bytes(Vec<u8>),
    Texts(Vec<String>),
    /// A type that cannot be copied as plain bytes, such as an HDF5 reference.
    Unreadable,
}

impl Attribute {
    /// Its shape, which has no axes for a single value, and its type. Local.
    pub fn info(&self) -> &ArrayInfo {
        &self.info
    }

    /// One number of this kind, if `value` fits it.
    pub(super) fn of_value(number: StoredNumber, value: NumberValue) -> Option<Self> {
        let mut bytes = vec![0; number.bytes()];
        number.store(value, &mut bytes)?;
        Some(Self {
            info: ArrayInfo {
                dtype: number.into(),
                shape: vec![1],
            },
            contents: AttributeContents::Bytes(bytes),
        })
    }

    /// Its numbers, which some programs write as text.
    pub(super) fn numbers(&self) -> Option<Vec<NumberValue>> {
        match (&self.contents, &self.info.dtype) {
            (AttributeContents::Bytes(bytes), Dtype::Number { number, .. }) => Some(
                bytes
                    .chunks(number.bytes())
                    .map(|bytes| number.load(bytes))
                    .collect(),
            ),
            (AttributeContents::Texts(texts), _) => texts
                .iter()
                .map(|text| {
                    text.trim()
                        .parse()
                        .ok()
                        .map(|real| NumberValue::Float(real, 0.0))
                })
                .collect(),
            _ => None,
        }
    }

    fn of_elements<T: Storable>(mut shape: Vec<usize>, elements: &[T]) -> Self {
        let described = T::describe().0;
        let (dtype, extents) = described.innermost();
        shape.extend(extents);
        Self {
            info: ArrayInfo {
                dtype: dtype.clone(),
                shape,
            },
            contents: AttributeContents::Bytes(bytemuck::cast_slice(elements).into()),
        }
    }

    fn of_texts(shape: Vec<usize>, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let info = ArrayInfo {
            dtype: Dtype::Foreign("string".into(), Some(STRING_BYTES)),
            shape,
        };
        Self {
            info,
            contents: AttributeContents::Texts(texts.into_iter().map(Into::into).collect()),
        }
    }

    fn read(attribute: &hdf5::Attribute) -> hdf5::Result<Self> {
        let stored = attribute.dtype()?;
        let shape = if attribute.space()?.is_null() {
            vec![0]
        } else {
            attribute.get_shape()?
        };
        let (dtype, plain) = datatype::describe(&stored)?;
        let bytes = plain
            .map(|plain| plain.read_attribute(attribute))
            .transpose()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let texts: Vec<String> = match (datatype::as_string(&stored), bytes) {
            (Some(_), _) if shape.contains(&0) => Vec::new(),
            (Some((TypeDescriptor::VarLenAscii, _)), _) => attribute
                .read_raw::<VarLenAscii>()?
                .iter()
                .map(|it| text(it.as_bytes()))
                .collect(),
            (Some((TypeDescriptor::VarLenUnicode, _)), _) => attribute
                .read_raw::<VarLenUnicode>()?
                .iter()
                .map(|it| text(it.as_bytes()))
                .collect(),
            (Some((_, is_blank_padded)), Some(bytes)) => {
                let unpadded = |padded: &[u8]| match is_blank_padded {
                    true => text(padded.trim_ascii_end()),
                    false => text(padded.split(|&byte| byte == 0).next().unwrap_or(padded)),
                };
                bytes.chunks(stored.size().max(1)).map(unpadded).collect()
            }
            (_, bytes) => {
                let contents =
                    bytes.map_or(AttributeContents::Unreadable, AttributeContents::Bytes);
                return Ok(Self {
                    info: ArrayInfo { dtype, shape },
                    contents,
                });
            }
        };
        Ok(Self::of_texts(shape, texts))
    }

    fn write(&self, object: &Location, name: &str) -> hdf5::Result<()> {
        let builder = object.new_attr_builder().char_encoding(CharEncoding::Utf8);
        match &self.contents {
            AttributeContents::Bytes(bytes) => {
                let plain = PlainType::of(&self.info.dtype)?;
                plain.write_attribute(
                    &builder
                        .empty_as(plain.datatype())
                        .shape(&self.info.shape)
                        .create(name)?,
                    bytes,
                )
            }
            AttributeContents::Texts(texts) => {
                let texts = texts
                    .iter()
                    .map(|text| text.parse())
                    .collect::<std::result::Result<Vec<VarLenUnicode>, _>>();
                let new = builder
                    .empty_as(VarLenUnicode::type_descriptor())
                    .shape(&self.info.shape)
                    .create(name)?;
                new.write_raw(&texts.map_err(|cause| cause.to_string())?[..])
            }
            AttributeContents::Unreadable => Err("it has no value".into()),
        }
    }
}

impl<T: Storable> From<T> for Attribute {
    fn from(value: T) -> Self {
        Self::of_elements(Vec::new(), &[value])
    }
}

impl<T: Storable> From<Vec<T>> for Attribute {
    fn from(values: Vec<T>) -> Self {
        Self::of_elements(vec![values.len()], &values)
    }
}

impl<T: Storable> From<&[T]> for Attribute {
    fn from(values: &[T]) -> Self {
        Self::of_elements(vec![values.len()], values)
    }
}

impl From<bool> for Attribute {
    fn from(value: bool) -> Self {
        Bool::from(value).into()
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Attribute {
            fn from(text: $text) -> Self {
                Self::of_texts(Vec::new(), [text])
            }
        }

        impl From<Vec<$text>> for Attribute {
            fn from(texts: Vec<$text>) -> Self {
                Self::of_texts(vec![texts.len()], texts)
            }
        }

        impl<const N: usize> From<[$text; N]> for Attribute {
            fn from(texts: [$text; N]) -> Self {
                Self::of_texts(vec![N], texts)
            }
        }
    )*};
}
from_text!(&str, String);

impl Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match (&self.contents, &self.info.dtype) {
            (AttributeContents::Texts(texts), _) => {
                Vec::from_iter(texts.iter().map(|text| format!("{text:?}")))
            }
            (AttributeContents::Bytes(bytes), Dtype::Number { number, .. }) => bytes
                .chunks(number.bytes())
                .map(|bytes| number.in_words(bytes))
                .collect(),
            _ => return write!(f, "{:?} of {}", self.info.shape, self.info.dtype),
        };
        if self.info.shape.is_empty() {
            f.write_str(&words[0])
        } else {
            write!(f, "[{}]", words.join(", "))
        }
    }
}

/// The attributes of one file, group or dataset, from
/// [`Hdf5::attributes`](super::Hdf5::attributes). Its methods are local.
///
/// A missing attribute, or one that is not what is asked for, is an [`ErrorKind::Format`] error.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    /// The file, group or dataset that they belong to, as error messages name it.
    owner: String,
    values: BTreeMap<String, Attribute>,
}

impl Attributes {
    /// All of them, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.values
            .iter()
            .map(|(name, value)| (name.as_str(), value))
    }

    /// The one called `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.values.get(name)
    }

    /// A single number, [`Bool`], record or array of these, converted by the rules of
    /// [`Hdf5::converted`](super::Hdf5::converted).
    pub fn value<T: Storable>(&self, name: &str) -> Result<T> {
        self.only(name, &self.values(name)?, "values").copied()
    }

    /// As [`Self::value`], for any number of them in row-major order.
    pub fn values<T: Storable>(&self, name: &str) -> Result<Vec<T>> {
        let Attribute { info, contents } = self.find(name)?;
        let wanted = ElementType::of::<T>().read_from(&info.dtype);
        let refuse = |cure: &str| {
            self.flawed(
                name,
                format!("has type {}, not {wanted}. {cure}", info.dtype),
            )
        };
        let bytes = match contents {
            AttributeContents::Bytes(bytes) => bytes,
            AttributeContents::Texts(_) => return Err(refuse("Use `text`.")),
            AttributeContents::Unreadable => return Err(refuse("Read it with h5py.")),
        };
        let conversion =
            Conversion::new(&info.dtype, &wanted, true).map_err(|cure| refuse(&cure))?;
        if !info.shape.ends_with(&wanted.axes) {
            let flaw = format!(
                "has shape {:?}, which is not made of {wanted}. Ask for {}.",
                info.shape, info.dtype
            );
            return Err(self.flawed(name, flaw));
        }
        let misfit = |words| {
            self.flawed(
                name,
                format!("cannot be converted: {words}. Ask for {}.", info.dtype),
            )
        };
        conversion
            .apply(bytes, &mut Vec::new())
            .map(bytemuck::pod_collect_to_vec)
            .map_err(|it| misfit(it.words))
    }

    /// A single string.
    pub fn text(&self, name: &str) -> Result<&str> {
        self.only(name, self.texts(name)?, "texts")
            .map(String::as_str)
    }

    /// Any number of strings. Bytes that are not UTF-8 become `U+FFFD`.
    pub fn texts(&self, name: &str) -> Result<&[String]> {
        match self.find(name)? {
            Attribute {
                contents: AttributeContents::Texts(texts),
                ..
            } => Ok(texts),
            Attribute { info, .. } => Err(self.flawed(
                name,
                format!("has type {}, not string. Use `value`.", info.dtype),
            )),
        }
    }

    fn find(&self, name: &str) -> Result<&Attribute> {
        self.get(name).ok_or_else(|| {
            self.flawed(
                name,
                format!("does not exist. There are {:?}.", self.values.keys()),
            )
        })
    }

    fn only<'a, T>(&self, name: &str, all: &'a [T], method: &str) -> Result<&'a T> {
        let [one] = all else {
            return Err(self.flawed(name, format!("has {} elements. Use `{method}`.", all.len())));
        };
        Ok(one)
    }

    fn flawed(&self, name: &str, flaw: String) -> Error {
        bad_format(format!("attribute {name:?} of {} {flaw}", self.owner))
    }

    pub(super) fn insert(&mut self, name: impl Into<String>, value: impl Into<Attribute>) {
        self.values.insert(name.into(), value.into());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn arg(&self) -> Arg<'_> {
        agree::arg("attributes", self)
    }

    /// Whether they can be written.
    pub(super) fn check(&self) -> Result<()> {
        for (name, Attribute { info, contents }) in &self.values {
            let flaw = match contents {
                _ if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') => {
                    format!("needs a name of 1 to {MAX_NAME_BYTES} bytes, none of them zero")
                }
                _ if info.bytes().is_none_or(|bytes| bytes > MAX_BYTES as u64) => {
                    format!("has over {MAX_BYTES} bytes. Write it as a dataset")
                }
                AttributeContents::Texts(texts) if texts.iter().any(|text| text.contains('\0')) => {
                    "has a zero byte, which ends a string in HDF5. Remove it".into()
                }
                AttributeContents::Unreadable => format!(
                    "has type {}, which cannot be copied. Leave it out",
                    info.dtype
                ),
                _ => continue,
            };
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("attribute {name:?} {flaw}."),
            ));
        }
        Ok(())
    }

    pub(super) fn read(object: &Location, owner: String) -> hdf5::Result<Self> {
        let read = |name: String| Attribute::read(&object.attr(&name)?).map(|value| (name, value));
        // The bindings replace a name's bytes that are not UTF-8. Such an attribute cannot be
        // opened, so skip it.
        let opens = |name: &String| {
            !name.contains(char::REPLACEMENT_CHARACTER) || object.attr(name).is_ok()
        };
        Ok(Self {
            owner,
            values: object
                .attr_names()?
                .into_iter()
                .filter(opens)
                .map(read)
                .collect::<hdf5::Result<_>>()?,
        })
    }

    /// Those attributes of `object` that have one of these `names`.
    pub(super) fn read_named(object: &Location, names: &[&str]) -> hdf5::Result<Self> {
        let mut found = Self::default();
        for name in object
            .attr_names()?
            .into_iter()
            .filter(|name| names.contains(&name.as_str()))
        {
            let value = Attribute::read(&object.attr(&name)?)?;
            found.insert(name, value);
        }
        Ok(found)
    }

    /// Sets these attributes on `object`, replacing any of the same name.
    pub(super) fn write(&self, object: &Location) -> hdf5::Result<()> {
        let old_names = if self.is_empty() {
            Vec::new()
        } else {
            object.attr_names()?
        };
        self.values.iter().try_for_each(|(name, value)| {
            if old_names.contains(name) {
                object.delete_attr(name)?;
            }
            value.write(object, name)
        })
    }
}

impl Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values.fmt(f)
    }
}

impl Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(self, f)
    }
}
