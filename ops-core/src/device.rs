//! Devices, and the backends behind them.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::extend::Derivatives;
use crate::internal::{Program, Storage, Validated, ValidatedInPlace, ValidatedVjp};
use crate::{Operand, Result, Tensor};

/// Where tensors live and ops run. `sinew_ops_cpu::cpu()` makes one.
#[derive(Clone, Copy)]
pub struct Device(&'static dyn Backend);

/// A function that applies the same ops whenever its inputs have the same shapes and dtypes, as a jitted one does.
pub type Routine<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// Gives what a [`Routine`] would, or `None` if that has to run itself this time.
pub type Replay = Box<dyn Fn(&[Tensor]) -> Result<Option<Vec<Tensor>>> + Send + Sync>;

/// The memory and kernels of one device.
pub trait Backend: Any + Send + Sync {
    /// The device's name, such as `cpu` or `cuda:0`. Devices with one name are equal.
    fn name(&self) -> &str;

    /// Takes host memory onto the device.
    fn upload(&self, host: Storage) -> Result<Storage>;

    /// Brings a range of elements into host memory. It is called only for memory that isn't there already.
    fn download(&self, storage: &Storage, elements: Range<usize>) -> Result<Storage>;

    /// Runs an op, or returns `None` if this backend has no kernel for it at these dtypes.
    fn run(&self, call: &Validated<'_>) -> Result<Option<Vec<Tensor>>>;

    /// Computes the only output of `program`, where that is quicker than describing the op to [`run`](Self::run).
    ///
    /// Nothing has validated `operands`. Give `None` for all that is not plainly right, such as a traced tensor or one
    /// on another device: the op then takes the usual way, which also reports what is wrong.
    fn run_directly(&self, _program: &Program, _operands: &[Operand<'_>]) -> Option<Tensor> {
        None
    }

    /// Reports an entry of the integer tensor `index`, which isn't empty, that is outside `0..size`.
    fn check_positions(&self, op: &'static str, argument: &'static str, index: &Tensor, size: usize) -> Result<()>;

    /// Computes the vjp of an op in one kernel, if there is one.
    fn run_backward(&self, _call: &ValidatedVjp<'_>) -> Result<Option<Derivatives>> {
        Ok(None)
    }

    /// Runs an op and writes output `i` over target `i`. Returns `false`, having changed nothing, if it cannot.
    fn run_in_place(&self, _call: ValidatedInPlace<'_, '_>) -> Result<bool> {
        Ok(false)
    }

    /// A faster way to repeat `routine` on untraced inputs like these, if there is one. The routine has run before, it
    /// uses no other device, and the tensors that it captures outlive the result.
    fn record(&self, _routine: Routine<'_>, _inputs: &[Tensor]) -> Option<Replay> {
        None
    }

    /// Waits for work that was started, and returns the first error that it met.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// For a [`Backend`]: calls the kernel that is listed for the type of an op, or gives a default.
#[doc(hidden)]
#[macro_export]
macro_rules! route {
    ($op:ident $arguments:tt, $otherwise:expr; $($primitive:ty => $kernel:path,)*) => {{
        let kind = ::std::any::Any::type_id($op as &dyn ::std::any::Any);
        $(if kind == ::std::any::TypeId::of::<$primitive>() && let Some($op) = $op.downcast::<$primitive>() {
            return $crate::route!(@call $kernel, $op, $arguments);
        })*
        Ok($otherwise)
    }};
    (@call $kernel:path, $op:ident, ($($argument:expr),*)) => {
        $kernel($op, $($argument),*)
    };
}

// For the devices and transforms, as `crate::internal` is.
#[doc(hidden)]
impl Device {
    /// A handle to a backend. Backends live as long as the process, so that handles are free to copy.
    pub const fn new(backend: &'static dyn Backend) -> Self {
        Self(backend)
    }

    /// The backend.
    #[inline]
    pub fn backend(self) -> &'static dyn Backend {
        self.0
    }
}

impl Device {
    /// Whether this is a `B`, such as `sinew_ops_cpu::Cpu`. A primitive's own kernel asks this first.
    pub fn is<B: Backend>(self) -> bool {
        (self.0 as &dyn Any).is::<B>()
    }

    /// Waits for work that was started. Reading a tensor does so too.
    pub fn synchronize(self) -> Result<()> {
        self.0.synchronize()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0.name() == other.0.name()
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name().hash(state);
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
