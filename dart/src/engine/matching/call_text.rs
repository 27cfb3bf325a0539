//! A call in words, as a mismatch shows it.

use crate::base::id::AllocId;
use crate::transport::wire::codec::record;

#[derive(Clone)]
pub(crate) struct ArgText {
    pub name: String,
    pub hash: u64,
    pub value: String,
}
record!(ArgText { name, hash, value });

#[derive(Clone, Default)]
pub(crate) struct CallText {
    pub op: String,
    /// The program's line.
    pub at: String,
    pub args: Vec<ArgText>,
    pub work_tag: Option<AllocId>,
}
record!(CallText {
    op,
    at,
    args,
    work_tag
});
