//! Makes the mistake that its argument names with a kernel's buffer, to prove that valgrind sees such mistakes.

use std::hint::black_box;

use sinew_ops_core::Result;
use sinew_ops_cpu::toolkit::Buffer;

fn main() -> Result<()> {
    let fault = std::env::args().nth(1).unwrap_or_default();
    let len = if fault == "tiny-overrun" { 3 } else { 101 };
    // The second buffer reuses the block of the first, with every element written.
    drop(Buffer::<u32>::zeroed(len + 1)?);
    let mut buffer = Buffer::<u32>::new(len)?;
    buffer[1..].fill(1);
    let position = match fault.as_str() {
        "overrun" | "tiny-overrun" => len,
        "unwritten" => 0,
        _ => len - 1,
    };
    // SAFETY: none for an overrun, on purpose. It stays inside the memory that the buffer rounds its size up to.
    if unsafe { buffer.as_ptr().add(black_box(position)).read_volatile() } == 7 {
        println!("seven");
    }
    Ok(())
}
