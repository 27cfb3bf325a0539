//! What units send to each other. All units run one binary on one kind of CPU, so numbers travel in
//! native order.

pub(crate) mod agreement;
pub(crate) mod codec;
mod errors;
pub(crate) mod letter;
pub(crate) mod message;
pub(crate) mod packet;
pub(crate) mod payload;
pub(crate) mod post;
pub(crate) mod request;
pub(crate) mod wave;
