//! Records laid end to end. Where their sizes differ, each starts with its own, at seven bits a
//! byte.

const MORE: u8 = 0x80;

/// The most bytes that [`encode_len`] writes for a message.
pub(super) const LEN_BYTES: usize = 3;
pub(super) const LONGEST_MESSAGE: usize = 1 << 20;

/// Starts a record of `len` bytes.
#[inline(always)]
pub fn encode_len(mut len: usize, mut write: impl FnMut(u8)) {
    while len >= usize::from(MORE) {
        write(len as u8 | MORE);
        len >>= 7;
    }
    write(len as u8);
}

/// Takes the first record from `batch`. `size` is that of every record, if they have one.
#[inline(always)]
pub fn take<'a>(batch: &mut &'a [u8], size: Option<usize>) -> Option<&'a [u8]> {
    let len = match size {
        Some(size) => size,
        None => {
            let digits = batch.split_off(..=batch.iter().position(|&digit| digit < MORE)?)?;
            digits
                .iter()
                .rfold(0, |len, &digit| len << 7 | usize::from(digit & !MORE))
        }
    };
    batch.split_off(..len)
}

/// All records of `batch`, as for [`take`].
#[inline(always)]
pub fn split(mut batch: &[u8], size: Option<usize>) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || take(&mut batch, size))
}
