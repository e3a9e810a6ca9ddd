//! The last step of a maxout layer, for the loops that compute one without tensors.

/// The largest of each unit's pieces. There is a run of `width` numbers for each piece, and the first is overwritten.
#[inline(always)]
pub(crate) fn keep_largest_piece(pieces: &mut [f32], width: usize) -> &[f32] {
    let (largest, others) = pieces.split_at_mut(width);
    for other in others.chunks_exact(width) {
        for (largest, &other) in largest.iter_mut().zip(other) {
            *largest = if other > *largest { other } else { *largest };
        }
    }
    largest
}
