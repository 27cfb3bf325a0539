//! The collectives that fill a buffer, until `Context` has them.

use dash::{Context, Pod, Result};

pub trait IntoBuffers {
    fn all_gather_into<T: Pod>(&self, mine: &[T], all: &mut [T]) -> Result<()>;
    fn all_to_all_into<T: Pod>(&self, send: &[T], receive: &mut [T]) -> Result<()>;
}

impl IntoBuffers for Context {
    fn all_gather_into<T: Pod>(&self, mine: &[T], all: &mut [T]) -> Result<()> {
        if let &[value] = mine {
            return self.all_gather(value).map(|values| all.copy_from_slice(&values));
        }
        let parts = self.all_gather_varying(mine)?;
        all.chunks_mut(mine.len()).zip(parts).for_each(|(place, part)| place.copy_from_slice(&part));
        Ok(())
    }

    fn all_to_all_into<T: Pod>(&self, send: &[T], receive: &mut [T]) -> Result<()> {
        self.all_to_all(send).map(|values| receive.copy_from_slice(&values))
    }
}
