//! How a launch's threads are arranged.

/// The threads of most blocks.
pub(crate) const BLOCK: usize = 256;
const WARP: usize = 32;

/// The blocks of a launch, and the threads of each. A grid without blocks launches nothing.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub(super) blocks: [usize; 3],
    pub(super) threads: [usize; 3],
    pub(super) shared_bytes: usize,
}

impl Grid {
    /// A grid with these sizes along x, y and z. CUDA allows 65,535 blocks along y and z.
    pub fn new(blocks: [usize; 3], threads: [usize; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// The grid for a kernel that loops with `FOR_EACH(i, count)`.
    pub fn for_each(count: usize) -> Self {
        Self::new([count.div_ceil(BLOCK).min(1 << 22), 1, 1], [count.min(BLOCK).next_multiple_of(WARP), 1, 1])
    }

    /// The grid for reducing each of `width` columns. A block has at most `side_by_side` of them along x, and at most
    /// `lanes` threads for each along y. Both are rounded up to a power of two.
    pub fn columns(width: usize, side_by_side: usize, lanes: usize) -> Self {
        let across = width.min(side_by_side).min(BLOCK).next_power_of_two();
        Self::new([width.div_ceil(across), 1, 1], [across, lanes.min(BLOCK / across).next_power_of_two(), 1])
    }

    /// The same with `count` blocks along y.
    #[must_use]
    pub fn repeated(mut self, count: usize) -> Self {
        self.blocks[1] = count;
        self
    }

    /// The same with dynamic shared memory.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// Gives each row of a matrix a team of threads that holds it in registers, so that it is read only once.
/// See `team_row`, `FOR_HELD` and `team_reduce` in `sinew.cuh`.
#[derive(Clone, Copy, Debug)]
pub struct Teams {
    held: usize,
    size: usize,
    per_block: usize,
    blocks: usize,
}

impl Teams {
    /// Teams for `rows` rows, or `None` if `width` is above 8,192.
    pub fn new(rows: usize, width: usize) -> Option<Self> {
        let held = [(4, WARP), (16, BLOCK), (32, BLOCK)].into_iter().find(|(held, size)| width <= held * size)?.0;
        Some(Self::holding(held, rows, width))
    }

    /// Teams for rows of any width, which they go through with `FOR_SHARE` instead of holding them.
    pub fn looping(rows: usize, width: usize) -> Self {
        Self::holding(4, rows, width.min(4 * BLOCK))
    }

    fn holding(held: usize, rows: usize, width: usize) -> Self {
        let size = width.div_ceil(held).next_power_of_two();
        // Shuffles need whole warps.
        let per_block = (BLOCK / size).min(rows.next_power_of_two()).max(WARP / size);
        Self { held, size, per_block, blocks: rows.div_ceil(per_block) }
    }

    /// The same with at most `blocks` blocks, for a kernel whose teams loop over the rows.
    #[must_use]
    pub fn at_most(self, blocks: usize) -> Self {
        Self { blocks: self.blocks.min(blocks), ..self }
    }

    /// How many elements each thread holds: the kernel's `HELD`.
    pub fn held(self) -> usize {
        self.held
    }

    /// How many teams the grid has.
    pub fn count(self) -> usize {
        self.blocks * self.per_block
    }

    /// The grid. A block has at most 256 threads.
    pub fn grid(self) -> Grid {
        Grid::new([self.blocks, 1, 1], [self.size, self.per_block, 1])
    }
}
