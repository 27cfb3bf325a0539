//! Running totals whose rounding error and stack use do not grow with the number of values.

/// An associative operation that updates its left operand in place. Values may be large, and an
/// unoptimised build copies them at every call and return, so they stay on the heap and only this
/// one frame takes them by value.
pub(crate) type Combine<'a, T> = &'a (dyn Fn(&mut T, &T) + Sync);

/// Combines values in order, but pairwise: like a binary counter, it keeps one partial result for
/// each power of two.
pub(crate) struct Total<T> {
    /// The partial results in order, starting with that of the earliest values.
    partials: Vec<T>,
    count: usize,
}

impl<T: Copy> Total<T> {
    pub(crate) fn new() -> Self {
        Self {
            partials: Vec::new(),
            count: 0,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, value: &T, op: Combine<'_, T>) {
        self.count += 1;
        if let Some(last) = self
            .partials
            .last_mut()
            .filter(|_| self.count.is_multiple_of(2))
        {
            op(last, value);
            (1..self.count.trailing_zeros()).for_each(|_| combine_last_two(&mut self.partials, op));
        } else {
            self.partials.extend_from_slice(std::slice::from_ref(value));
        }
    }

    /// Pushes all of `later` as one value.
    pub(crate) fn append(&mut self, mut later: Self, op: Combine<'_, T>) {
        later
            .settle(op)
            .iter()
            .for_each(|value| self.push(value, op));
    }

    /// The total of two halves.
    pub(crate) fn join(mut self, later: Self, op: Combine<'_, T>) -> Self {
        self.settle(op);
        self.append(later, op);
        self
    }

    /// The total of all values: one element, or none if there were none.
    pub(crate) fn settle(&mut self, op: Combine<'_, T>) -> &[T] {
        (1..self.partials.len()).for_each(|_| combine_last_two(&mut self.partials, op));
        self.count = self.partials.len();
        &self.partials
    }

    pub(crate) fn into_vec(mut self, op: Combine<'_, T>) -> Vec<T> {
        self.settle(op);
        self.partials
    }

    pub(crate) fn clear(&mut self) {
        self.partials.clear();
        self.count = 0;
    }
}

/// Replaces the last two values by their combination. Does nothing if there are fewer than two.
pub(crate) fn combine_last_two<T>(values: &mut Vec<T>, op: Combine<'_, T>) {
    if let [.., left, right] = &mut values[..] {
        op(left, right);
        values.truncate(values.len() - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_order() {
        let extend = |left: &mut [usize; 2], right: &[usize; 2]| {
            assert_eq!(left[1], right[0]);
            left[1] = right[1];
        };
        for len in 1..70 {
            let mut total = Total::new();
            (0..len).for_each(|n| total.push(&[n, n + 1], &extend));
            assert_eq!(total.into_vec(&extend), [[0, len]]);
        }
    }

    #[test]
    fn small_values_still_count_beside_a_large_total() {
        let (mut total, add) = (Total::new(), |a: &mut f32, b: &f32| *a += b);
        (0..1 << 20).for_each(|_| total.push(&0.1, &add));
        assert_eq!(total.settle(&add), [0.1 * (1 << 20) as f32]);
    }
}
