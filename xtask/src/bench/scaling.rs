//! Whether time grows in proportion to the batch.

use sinew_ops_core::{Device, Result};

use super::{Batch, Workload};

/// The most that ten times the batch should cost.
const ALLOWED: f64 = 12.0;

/// Prints the times at `scale` and at ten times that.
///
/// Where the ratio is too high, it goes on to thirty times. A workload that has only left the cache takes three times
/// as long again, and one whose work grows faster than its batch takes longer.
pub(super) fn report(workload: &Workload, device: Device, scale: usize) -> Result<()> {
    if workload.batch == Batch::None {
        return Ok(());
    }
    let (once, tenfold) = (workload.seconds(device, scale)?, workload.seconds(device, 10 * scale)?);
    print!(
        "{:18}{:12.5} ms, tenfold {:12.5} ms: {:5.1} times",
        workload.name,
        once * 1e3,
        tenfold * 1e3,
        tenfold / once
    );
    if tenfold / once > ALLOWED {
        print!("; from there to thirtyfold: {:.1} times", workload.seconds(device, 30 * scale)? / tenfold);
    }
    println!();
    Ok(())
}
