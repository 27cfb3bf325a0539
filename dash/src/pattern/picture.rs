//! A small drawing of who owns what.

use super::map::Pattern;

const MAX_ROWS: usize = 24;
const MAX_COLUMNS: usize = 40;

impl<const N: usize> Pattern<N> {
    /// Draws the owner of each element. Local.
    ///
    /// It shows the last two axes, at index 0 of any others, and cuts off after 24 rows and 40
    /// columns.
    ///
    /// ```
    /// let picture = dash::Pattern::tiled([3, 5], [2, 2], 4)?.picture();
    /// assert_eq!(picture, "0 0 1 1 0\n0 0 1 1 0\n2 2 3 3 2\n");
    /// # dash::Result::Ok(())
    /// ```
    pub fn picture(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let row_axis = N.checked_sub(2);
        let rows = row_axis.map_or(1, |axis| self.shape()[axis]);
        let columns = self.shape()[N - 1];
        let width = (self.units() - 1).to_string().len();
        let mut picture = String::new();
        let mut index = [0; N];
        for row in 0..rows.min(MAX_ROWS) {
            if let Some(axis) = row_axis {
                index[axis] = row;
            }
            let owners = (0..columns.min(MAX_COLUMNS)).map(|column| {
                index[N - 1] = column;
                format!("{:width$}", self.piece(index, [0; N]).unit)
            });
            picture += &owners.collect::<Vec<_>>().join(" ");
            picture += if columns > MAX_COLUMNS {
                " ...\n"
            } else {
                "\n"
            };
        }
        picture + if rows > MAX_ROWS { "...\n" } else { "" }
    }
}
