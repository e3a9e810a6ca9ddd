//! Modules, their functions, and launches.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use super::{Work, in_context};
use crate::ffi::{Handle, Out, put};
use crate::machine::{Launch, MAX_SHARED, MAX_STATIC_SHARED, volume};
use crate::ptx::{Kernel, Module};
use crate::status::{
    Code, INVALID_HANDLE, INVALID_PTX, INVALID_VALUE, NO_BINARY_FOR_GPU, NOT_FOUND, NOT_SUPPORTED, Result, refuse,
    require,
};

const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

pub(super) struct Function {
    kernel: Arc<Kernel>,
    device: usize,
    max_dynamic_shared: usize,
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text<'a>(pointer: *const c_char) -> Result<std::borrow::Cow<'a, str>> {
    // SAFETY: as the caller promises.
    if pointer.is_null() { Err(INVALID_VALUE) } else { Ok(unsafe { CStr::from_ptr(pointer) }.to_string_lossy()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(out: Out<Handle>, image: *const c_char) -> Code {
    in_context(|driver, device| {
        // SAFETY: PTX is a C string, and a binary has a zero among its first bytes.
        let image = unsafe { text(image) }?;
        require!(!image.starts_with("\x7fELF"), NO_BINARY_FOR_GPU, "only PTX runs here");
        require!(image.contains(".version"), INVALID_PTX, "the module is not PTX");
        let module = Module::load(&image, &mut driver.memory, device).map_err(|error| refuse(INVALID_PTX, error))?;
        let functions = module.kernels.into_iter().map(|kernel| {
            let max_dynamic_shared = MAX_STATIC_SHARED - kernel.shared.size;
            (kernel.name.clone(), driver.functions.add(Function { kernel, device, max_dynamic_shared }))
        });
        put(out, driver.modules.add(functions.collect()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(out: Out<Handle>, module: Handle, name: *const c_char) -> Code {
    in_context(|driver, _| {
        // SAFETY: the name is a C string.
        let name = unsafe { text(name) }?;
        put(out, *driver.modules.get(module)?.get(&*name).ok_or(NOT_FOUND)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> Code {
    const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
    in_context(|driver, _| {
        require!(
            attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES,
            NOT_SUPPORTED,
            "function attribute {attribute} is not simulated"
        );
        let function = driver.functions.get(function)?;
        let most = MAX_SHARED - function.kernel.shared.size;
        require!(value as usize <= most, INVALID_VALUE, "{value} bytes of dynamic shared memory, where {most} fit");
        function.max_dynamic_shared = value as usize;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>) -> Code {
    in_context(|driver, _| {
        let region = driver.functions.get(function)?.kernel.parameters.regions.get(index).ok_or(INVALID_VALUE)?;
        put(offset, region.start).and(put(size, region.len.unwrap_or(0)).or(Ok(())))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Code {
    in_context(|driver, device| {
        require!(extra.is_null(), NOT_SUPPORTED, "arguments in `extra` are not simulated");
        let (grid, block, dynamic_shared) =
            ([grid_x, grid_y, grid_z], [block_x, block_y, block_z], dynamic_shared as usize);
        let Function { ref kernel, device: owner, max_dynamic_shared } = *driver.functions.get(function)?;
        let Kernel { name, max_threads, .. } = &**kernel;
        let within =
            |size: [u32; 3], limit: [u32; 3]| size.iter().zip(limit).all(|(side, limit)| (1..=limit).contains(side));
        require!(owner == device, INVALID_HANDLE, "kernel `{name}` was loaded on device {owner}, not {device}");
        require!(within(grid, MAX_GRID), INVALID_VALUE, "kernel `{name}`: a grid of {grid:?}");
        require!(
            within(block, MAX_BLOCK) && volume(block) <= *max_threads,
            INVALID_VALUE,
            "kernel `{name}`: a block of {block:?}, where {max_threads} threads are allowed"
        );
        require!(
            dynamic_shared <= max_dynamic_shared,
            INVALID_VALUE,
            "kernel `{name}`: {dynamic_shared} bytes of dynamic shared memory, where {max_dynamic_shared} are allowed"
        );
        let mut parameters = vec![0; kernel.parameters.size];
        require!(parameters.is_empty() || !arguments.is_null(), INVALID_VALUE, "kernel `{name}`: no arguments");
        for (index, region) in kernel.parameters.regions.iter().enumerate() {
            let parameter = &mut parameters[region.start..][..region.len.unwrap_or(0)];
            // SAFETY: the caller gives a pointer for each parameter, to a value of its size.
            unsafe { arguments.add(index).read().copy_to_nonoverlapping(parameter.as_mut_ptr(), parameter.len()) };
        }
        let launch = Launch { kernel: kernel.clone(), grid, block, dynamic_shared, parameters };
        driver.submit_on(device, stream, Work::Kernel(launch))
    })
}
