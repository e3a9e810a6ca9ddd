//! Tests on handwritten PTX, so that they need no NVRTC.

mod api;
mod faults;
mod instructions;
mod libraries;
mod streams;

use crate::machine::{Launch, Scratch};
use crate::memory::Memory;
use crate::ptx::Module;

/// A kernel around `body`. It starts with the thread's index in `%t`, and `%out` pointing to that thread's eight bytes
/// of the parameter, where it stores `%x` at the end.
fn kernel(body: &str) -> String {
    let body = body.replace("; ", ";\n");
    format!(
        ".version 8.0
        .target sm_80
        .address_size 64
        .const .align 4 .u32 table[3] = {{5, 6}};
        .func (.param .b32 result) double(.param .b32 argument) {{
            .reg .b32 %r<1>;
            ld.param.b32 %r0, [argument];
            add.s32 %r0, %r0, %r0;
            st.param.b32 [result], %r0;
            ret;
        }}
        .visible .entry test(.param .u64 buffer) .maxntid 64, 1, 1 {{
            .reg .b32 %t, %r<8>;
            .reg .b64 %x, %out, %d<4>;
            .reg .pred %p, %q;
            .shared .align 16 .b8 tile[512];
            .local .align 4 .b8 frame[8];
            mov.u32 %t, %tid.x;
            mov.u64 %x, 0;
            ld.param.u64 %out, [buffer];
            mad.wide.u32 %out, %t, 8, %out;
            {body}
            st.global.u64 [%out], %x;
        }}"
    )
}

/// Runs one block, and returns each thread's `%x` or the message of what went wrong.
fn run(body: &str, threads: usize) -> Result<Vec<u64>, String> {
    let mut memory = Memory::default();
    let kernel = Module::load(&kernel(body), &mut memory, 0)?.kernels.remove(0);
    let buffer = memory.reserve(0, 8 * threads).unwrap();
    memory.make_live(buffer);
    let (block, parameters) = ([threads as u32, 1, 1], buffer.to_le_bytes().to_vec());
    let launch = Launch { kernel, grid: [1; 3], block, dynamic_shared: 0, parameters };
    launch.run(&mut memory, 0, &mut Scratch::default()).map_err(|fault| fault.message)?;
    Ok(memory.bytes(0, buffer, 8 * threads).unwrap().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
