//! What a unit does as the owner of memory: it keeps the directory of its segments, and serves
//! requests for them.

mod access;
pub(crate) mod locks;
pub(crate) mod segments;
pub(crate) mod seqlock;
pub(crate) mod serve;
