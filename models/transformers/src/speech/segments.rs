//! Cutting a window's tokens into segments, as Python's sequential algorithm does.

use crate::architectures::whisper::STRIDE;

/// A segment's tokens, and its frames within the window.
pub(super) struct Span<'a> {
    pub(super) ids: &'a [u32],
    pub(super) start: usize,
    pub(super) end: usize,
}

pub(super) struct Split<'a> {
    pub(super) spans: Vec<Span<'a>>,
    /// The frames that are done with. A segment that the window's end has cut is left for the next window.
    pub(super) frames: usize,
}

/// Splits the `ids` of a window of so many `frames`. They have times if there is a `first_time`.
pub(super) fn split(ids: &[u32], first_time: Option<u32>, frames: usize) -> Split<'_> {
    let frame_of = |id: &u32| Some(id.checked_sub(first_time?)? as usize * STRIDE);
    let is_time = |id: &u32| frame_of(id).is_some();
    let mut pieces: Vec<_> = ids.chunk_by(|a, b| !(is_time(a) && is_time(b))).collect();
    if pieces.len() < 2 {
        let end = ids.iter().rev().find_map(frame_of).filter(|&end| end > 0).unwrap_or(frames / STRIDE * STRIDE);
        return Split { spans: vec![Span { ids, start: 0, end }], frames };
    }
    let is_finished = matches!(ids, [.., before, last] if !is_time(before) && is_time(last));
    if !is_finished {
        pieces.pop();
    }
    let frame_at = |id: Option<&u32>| id.and_then(frame_of).unwrap_or(0);
    let spans: Vec<_> =
        pieces.into_iter().map(|ids| Span { ids, start: frame_at(ids.first()), end: frame_at(ids.last()) }).collect();
    let done = spans.last().map(|span| span.end).filter(|&end| !is_finished && end > 0);
    Split { spans, frames: done.unwrap_or(frames) }
}
