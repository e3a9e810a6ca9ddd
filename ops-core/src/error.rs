//! The one error type of the library.

use std::fmt::{self, Debug, Display};
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in sinew that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. It prints as one line that names the cause; [`Error::kind`] has the facts as fields.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    /// Where it happened, innermost first.
    places: Vec<String>,
}

/// The facts of an [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument has the wrong shape, dtype or value.
    #[non_exhaustive]
    Argument {
        /// The op, layer or function that was called.
        op: String,
        /// The argument's name.
        argument: String,
        /// What it had to be.
        expected: String,
        /// What it was.
        got: String,
    },
    /// A primitive lacks a kernel or a rule that was needed.
    #[non_exhaustive]
    Unsupported {
        /// The primitive.
        op: &'static str,
        /// What it lacks, such as "jvp rule".
        missing: String,
    },
    /// A value that a transform traces was used in a way that the transform cannot follow.
    #[non_exhaustive]
    Traced {
        /// The transform, such as "jit".
        transform: &'static str,
        /// What was tried, and what to do instead.
        problem: String,
    },
    /// A device refused an allocation.
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// The size of the request.
        bytes: usize,
    },
    /// A file could not be read or written.
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// Any other bad input, such as a malformed file.
    Invalid(String),
}

impl Error {
    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, places: Vec::new() }))
    }

    /// An argument is not what `op` needs.
    ///
    /// ```
    /// # use sinew_ops_core::Error;
    /// let error = Error::argument("upsample", "x", "shape [n, c, h, w]", [3, 8, 8]);
    /// assert_eq!(error.to_string(), "upsample: argument `x`: expected shape [n, c, h, w], got [3, 8, 8]");
    /// ```
    ///
    /// `got` prints with `Debug`; pass `format_args!` for prose.
    #[cold]
    pub fn argument(op: impl Display, argument: impl Display, expected: impl Display, got: impl Debug) -> Self {
        let (op, argument, expected) = (op.to_string(), argument.to_string(), expected.to_string());
        Self::new(ErrorKind::Argument { op, argument, expected, got: format!("{got:?}") })
    }

    /// Bad input that is not one argument of one op.
    #[cold]
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid(message.to_string()))
    }

    /// Reading or writing `path` failed.
    #[cold]
    pub fn io(path: impl AsRef<Path>, source: io::Error) -> Self {
        Self::new(ErrorKind::Io { path: path.as_ref().to_owned(), source })
    }

    /// `device` refused an allocation.
    #[cold]
    pub fn out_of_memory(device: impl Display, bytes: usize) -> Self {
        Self::new(ErrorKind::OutOfMemory { device: device.to_string(), bytes })
    }

    /// Says where the error happened: a file, a line, a layer's path. The place prints before the message.
    #[cold]
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        self.0.places.push(place.to_string());
        self
    }

    /// The facts of the error.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in self.0.places.iter().rev() {
            write!(f, "{place}: ")?;
        }
        match self.kind() {
            ErrorKind::Argument { op, argument, expected, got } => {
                write!(f, "{op}: argument `{argument}`: expected {expected}, got {got}")
            }
            ErrorKind::Unsupported { op, missing } => write!(f, "{op}: this op has no {missing}"),
            ErrorKind::Traced { transform, problem } => write!(f, "{transform}: {problem}"),
            ErrorKind::OutOfMemory { device, bytes } => write!(f, "{device}: out of memory allocating {bytes} bytes"),
            ErrorKind::Io { path, source } => write!(f, "{}: {source}", path.display()),
            ErrorKind::Invalid(message) => f.write_str(message),
        }
    }
}

// `main` prints a returned error with `Debug`, and people should read the same line there.
impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
