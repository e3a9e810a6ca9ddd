//! Parallel tasks that can fail, as any that allocates scratch memory can.

use std::sync::OnceLock;

use sinew_ops_core::Result;
use sinew_ops_cpu::toolkit::for_each;

pub(crate) fn try_for_each<T: Send>(
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    for_each(items, |item| {
        if let Err(error) = task(item) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
