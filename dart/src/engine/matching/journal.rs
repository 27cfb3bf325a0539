//! A context's running digest, and the calls behind it.
//!
//! A call that needs nothing from other units, or hears only from some, is not compared at once.
//! It joins the context's open *stretch*, whose digest goes into the signature of the next message.
//! A header exchange compares the digests of all units, and so closes the stretch.
//!
//! Only the context's owner writes. The engine reads, to answer a unit that has found a mismatch.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;

use super::call_text::CallText;
use super::history::History;
use crate::sync::{Mutex, Relaxed};

/// A program whose arguments keep changing would otherwise collect texts without end.
const MOST_TEXTS: usize = 1024;

#[derive(Default)]
pub(crate) struct Stretch {
    pub history: History,
    /// The numbers of its exchanges among neighbours.
    exchanges: Range<u64>,
}

/// A call as it was recorded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Recorded {
    position: usize,
    signature: u64,
    /// Of the stretch up to and including the call.
    pub digest: u64,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// That of the open stretch. It spares a header exchange the lock if no call came before.
    digest: AtomicU64,
    pages: Mutex<JournalPages>,
}

#[derive(Default)]
struct JournalPages {
    open: Stretch,
    /// The latest that a header exchange has closed. A neighbour may still be in it.
    closed: Option<Arc<Stretch>>,
    /// The latest that a mismatch has cut short. The other side may yet ask for it.
    broken: Stretch,
    /// By signature and by the address of the line. A loop thus formats each call only once.
    texts: HashMap<(u64, usize), Arc<CallText>>,
}

impl Journal {
    /// 0 if the open stretch has no call.
    #[inline]
    pub fn digest(&self) -> u64 {
        self.digest.load(Relaxed)
    }

    /// Adds a call. `exchange` is its number, if it is an exchange among neighbours.
    #[inline]
    pub fn record(
        &self,
        signature: u64,
        at: &'static Location<'static>,
        exchange: Option<u64>,
        describe: &dyn Fn() -> CallText,
    ) -> Recorded {
        let key = (signature, std::ptr::from_ref(at).addr());
        let mut pages = self.pages.lock();
        let text = match pages.texts.get(&key) {
            Some(text) => text.clone(),
            None => {
                // The program's own `Display` may run, so the lock is let go.
                drop(pages);
                let text = Arc::new(describe());
                pages = self.pages.lock();
                if pages.texts.len() == MOST_TEXTS {
                    pages.texts.clear();
                }
                pages.texts.insert(key, text.clone());
                text
            }
        };
        let Stretch { history, exchanges } = &mut pages.open;
        let position = history.len();
        history.push(signature, text);
        if let Some(seq) = exchange {
            if exchanges.is_empty() {
                exchanges.start = seq;
            }
            exchanges.end = seq + 1;
        }
        let digest = history.digest();
        self.digest.store(digest, Relaxed);
        Recorded {
            position,
            signature,
            digest,
        }
    }

    /// Ends the open stretch for a header exchange, and returns it unless it has no call.
    #[inline]
    pub fn close_stretch(&self) -> Option<Arc<Stretch>> {
        if self.digest() == 0 {
            return None;
        }
        self.digest.store(0, Relaxed);
        let mut pages = self.pages.lock();
        let JournalPages { open, closed, .. } = &mut *pages;
        match closed.as_mut().and_then(Arc::get_mut) {
            // Nobody else needs the one before, so its buffers serve the next.
            Some(earlier) => {
                std::mem::swap(open, earlier);
                open.history.clear();
                open.exchanges = 0..0;
            }
            None => *closed = Some(Arc::new(std::mem::take(open))),
        }
        closed.clone()
    }

    /// Starts afresh once a mismatch has been reported, so that it is not reported again.
    #[cold]
    pub fn break_stretch(&self) {
        self.digest.store(0, Relaxed);
        let mut pages = self.pages.lock();
        pages.broken = std::mem::take(&mut pages.open);
    }

    /// Strikes out the failed exchange `seq`, whose arguments may be why it failed.
    #[cold]
    pub fn void(&self, seq: u64, call: Recorded) {
        let open = &mut self.pages.lock().open;
        if open.exchanges.contains(&seq) {
            open.history.void(call.position, call.signature);
            self.digest.store(open.history.digest(), Relaxed);
        }
    }

    /// The number of calls in the open stretch.
    pub fn len(&self) -> usize {
        self.pages.lock().open.history.len()
    }

    pub fn open_history(&self) -> History {
        if self.digest() == 0 {
            return History::default();
        }
        self.pages.lock().open.history.clone()
    }

    /// The stretch that holds the exchange among neighbours `seq`, if it is still known.
    #[cold]
    pub fn history_around(&self, seq: u64) -> Option<History> {
        let pages = self.pages.lock();
        let stretches = [
            Some(&pages.open),
            pages.closed.as_deref(),
            Some(&pages.broken),
        ];
        let mut stretches = stretches.into_iter().flatten();
        let stretch = stretches.find(|stretch| stretch.exchanges.contains(&seq))?;
        Some(stretch.history.clone())
    }
}
