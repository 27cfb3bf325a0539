//! What the crates above keep for as long as a job runs, such as a claim on a directory.

use std::any::Any;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

/// At most one value of each type.
#[derive(Default)]
pub(crate) struct UnitState(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl UnitState {
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values
            .iter()
            .find_map(|value| value.clone().downcast().ok())
            .unwrap_or_else(|| {
                let value = Arc::new(T::default());
                values.push(value.clone());
                value
            })
    }

    pub fn clear(&self) {
        let values = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        drop(values);
    }
}

pub(crate) fn new_job_id() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
