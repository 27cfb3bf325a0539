//! The text of a panic, for telling other units.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Once;

thread_local! {
    static LATEST: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Chains a hook that notes each panic's text: a `Drop` that runs while unwinding has no other way
/// to see it.
pub(crate) fn start_recording() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            remember(info.payload());
            previous(info);
        }));
    });
}

pub(crate) fn text(payload: &(dyn Any + Send)) -> String {
    let text = payload
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("a panic without a message").to_owned()
}

pub(crate) fn remember(payload: &(dyn Any + Send)) {
    let _ = LATEST.try_with(|latest| latest.replace(Some(text(payload))));
}

/// The text of the panic that this thread is unwinding from.
pub(crate) fn current() -> String {
    LATEST
        .try_with(|latest| latest.borrow().clone())
        .ok()
        .flatten()
        .unwrap_or_else(|| "a panic".to_owned())
}
