//! Making fastboxes, handing them to their readers, and freeing them.

use crate::engine::Engine;
use crate::transport::fastbox::{FastboxReader, FastboxWriter};
use crate::transport::wire::message::Message;

/// What all the fastboxes of a unit may take. Beyond it, posts go as messages.
const BUDGET_BYTES: usize = 8 << 20;

/// The fastboxes in this unit's memory.
#[derive(Default)]
pub(in crate::engine) struct OwnFastboxes {
    bytes: usize,
    /// Those whose streams have ended here, but perhaps not at their readers.
    retired: Vec<FastboxWriter>,
}

impl Engine {
    /// Makes a fastbox of `bytes` for a stream's posts to the near world unit `to`, and announces
    /// it there. `None` if there is no room.
    #[cold]
    pub fn open_fastbox(
        &self,
        to: usize,
        key_hash: u64,
        token: u64,
        bytes: usize,
    ) -> Option<FastboxWriter> {
        let mut own = self.fastboxes.lock();
        if own.bytes + bytes > BUDGET_BYTES {
            return None;
        }
        let writer = FastboxWriter::new(&self.heap, bytes)?;
        own.bytes += bytes;
        drop(own);
        let announcement = Message::Fastbox {
            key_hash,
            token,
            offset: writer.offset(),
            bytes,
        };
        self.send(to, &announcement, &[]);
        Some(writer)
    }

    /// Takes over the fastboxes of a stream that has ended, and frees all that their readers have
    /// closed.
    pub fn retire_fastboxes(&self, writers: impl IntoIterator<Item = FastboxWriter>) {
        let OwnFastboxes { bytes, retired } = &mut *self.fastboxes.lock();
        retired.extend(writers);
        for writer in retired.extract_if(.., |writer| writer.is_closed()) {
            *bytes -= writer.size();
        }
    }

    /// The fastboxes that have been announced for a stream since the last call, each with its
    /// writer's world unit.
    pub fn take_fastboxes(&self, key_hash: u64, token: u64) -> Vec<(usize, FastboxReader)> {
        let mut posts = self.posts.lock();
        let post_box = posts.post_box(key_hash);
        post_box.map_or_else(Vec::new, |post_box| post_box.take_fastboxes(token))
    }

    /// A fastbox that cannot be mapped stays shut, so its writer goes on with messages.
    pub(in crate::engine) fn adopt_fastbox(
        &self,
        from: usize,
        (key_hash, token): (u64, u64),
        (offset, bytes): (u64, usize),
    ) {
        let heap = self.site.near.get(&from);
        let Some(Ok(reader)) = heap.map(|heap| FastboxReader::open(heap, offset, bytes)) else {
            return;
        };
        if let Some(post_box) = self.posts.lock().post_box(key_hash) {
            post_box.keep_fastbox(from, token, reader);
        }
        self.wakers.wake_group(key_hash);
    }
}
