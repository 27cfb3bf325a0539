//! The order of one peer's frames. MPI matches them in order, but a short one may be complete
//! before a long one.

use crate::transport::wire::packet::Packet;

/// Ends each frame: its number, and in the lowest bit whether the message goes on.
pub(super) type Trailer = [u8; 4];

#[derive(Default)]
pub(super) struct Sequence {
    sent: u32,
    expected: u32,
    early: Vec<(u32, Packet)>,
    partial: Vec<u8>,
}

impl Sequence {
    pub fn next_trailer(&mut self, more: bool) -> Trailer {
        let mark = self.sent | u32::from(more);
        self.sent = self.sent.wrapping_add(2);
        mark.to_ne_bytes()
    }

    /// Hands `deliver` each message that this frame completes.
    pub fn arrive(&mut self, trailer: Trailer, frame: Packet, mut deliver: impl FnMut(Packet)) {
        let is_whole_and_in_turn = u32::from_ne_bytes(trailer) == self.expected;
        if is_whole_and_in_turn && self.early.is_empty() && self.partial.is_empty() {
            self.expected = self.expected.wrapping_add(2);
            return deliver(frame);
        }
        self.early.push((u32::from_ne_bytes(trailer), frame));
        // Only the newest frame can be the missing one, which saves a search while that is still on
        // its way.
        if u32::from_ne_bytes(trailer) & !1 != self.expected {
            return;
        }
        self.early
            .sort_by_key(|(mark, _)| mark.wrapping_sub(self.expected));
        let is_in_turn = |(place, (mark, _)): &(usize, &(u32, Packet))| {
            mark.wrapping_sub(self.expected) as usize / 2 == *place
        };
        let count = self.early.iter().enumerate().take_while(is_in_turn).count();
        self.expected = self.expected.wrapping_add(2 * count as u32);
        for (mark, frame) in self.early.drain(..count) {
            if mark & 1 == 0 && self.partial.is_empty() {
                deliver(frame);
                continue;
            }
            self.partial.extend_from_slice(&frame);
            if mark & 1 == 0 {
                deliver(std::mem::take(&mut self.partial).into());
            }
        }
    }
}

#[cfg(test)]
#[test]
fn frames_in_any_order_give_the_messages_in_order_across_the_wrap() {
    for seed in 0..200 {
        let start = u32::MAX - 7;
        let mut sequence = Sequence {
            sent: start,
            expected: start,
            ..Sequence::default()
        };
        let mut frames: Vec<_> = (0..9u8)
            .map(|byte| (sequence.next_trailer(byte % 3 == 0), byte))
            .collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut frames);
        let mut messages = Vec::new();
        for (trailer, byte) in frames {
            sequence.arrive(trailer, vec![byte].into(), |packet| {
                messages.push(packet.to_vec())
            });
        }
        assert_eq!(messages, [&[0, 1][..], &[2], &[3, 4], &[5], &[6, 7], &[8]]);
    }
}
