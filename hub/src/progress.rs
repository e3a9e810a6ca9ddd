//! What a progress bar needs to know.

/// How far the download of one file has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The file's path in its repository.
    pub file: &'a str,
    /// The bytes on disk, with those of earlier attempts. It falls back if the server cannot resume.
    pub received: u64,
    /// The size of the whole file, if the server has said it.
    pub total: Option<u64>,
    /// Whether this is the last report on the file, which has either arrived or failed.
    pub is_last: bool,
}
