//! The rectangles of a result that tasks compute. Each thread starts on a stretch of the tasks.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) enum Cuts {
    /// Tasks go through one share of the rows after another: through its blocks `down`, for each of those `across`.
    Grid { shares: usize, down: usize, across: usize },
    /// A task for each panel, but a panel is cut in two where that gives each share equally many tiles.
    Even { shares: usize },
}

impl Cuts {
    pub(super) const WHOLE: Self = Self::new(1, 1);

    pub(super) const fn new(down: usize, across: usize) -> Self {
        Self::Grid { shares: 1, down, across }
    }

    /// The number of tasks, for a result of so many `panels`.
    #[inline]
    pub(super) fn count(self, panels: usize) -> usize {
        match self {
            Self::Grid { shares, down, across } => shares * down * across,
            Self::Even { shares } => shares * (panels.div_ceil(shares) + 1),
        }
    }

    /// Which of the result's `strips` and `panels` a task computes. It may have no strips.
    pub(super) fn task(self, index: usize, [strips, panels]: [usize; 2]) -> [Range<usize>; 2] {
        match self {
            Self::Grid { shares, down, across } => {
                let block = index / (down * across) * down + index % down;
                [part(block, shares * down, strips), part(index / down % across, across, panels)]
            }
            Self::Even { shares } => {
                let per_share = self.count(panels) / shares;
                let tiles = part(index / per_share, shares, strips * panels);
                let panel = tiles.start / strips + index % per_share;
                let strip = |tile: usize| tile.saturating_sub(panel * strips).min(strips);
                [strip(tiles.start)..strip(tiles.end), panel..panel + 1]
            }
        }
    }
}

/// The `nth` of so many nearly equal `parts` of `0..len`.
fn part(nth: usize, parts: usize, len: usize) -> Range<usize> {
    (len * nth).div_ceil(parts)..(len * (nth + 1)).div_ceil(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tasks' writes are sound only if this holds.
    #[test]
    fn each_tile_belongs_to_one_task() {
        for [strips, panels, shares] in (0..9 * 12 * 7).map(|nth| [nth % 9 + 1, nth / 9 % 12 + 1, nth / 108 + 1]) {
            for cuts in [Cuts::Even { shares }, Cuts::Grid { shares, down: 2, across: panels.div_ceil(3) }] {
                let mut owners = vec![0; strips * panels];
                for [down, across] in (0..cuts.count(panels)).map(|index| cuts.task(index, [strips, panels])) {
                    down.for_each(|strip| across.clone().for_each(|panel| owners[panel * strips + strip] += 1));
                }
                assert!(owners.iter().all(|&count| count == 1), "{strips} by {panels} in {shares}");
            }
        }
    }
}
