//! Captured graphs. Their nodes run in the order of capture.

use std::ffi::c_void;

use super::{NodeKind, Work, in_context, initialised};
use crate::ffi::{Handle, Out, put};
use crate::status::{Code, INVALID_VALUE, require};

pub(super) struct Node {
    work: Work,
    /// The addresses of a kernel's arguments, lent by `cuGraphKernelNodeGetParams`.
    arguments: Vec<usize>,
}

impl Node {
    pub(super) fn new(work: Work) -> Self {
        Self { work, arguments: Vec::new() }
    }
}

pub(super) struct Executable {
    device: usize,
    frees_on_launch: bool,
    nodes: Vec<(Handle, Work)>,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    arguments: *const *const u8,
    extra: *const c_void,
    kernel: Handle,
    context: Handle,
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    initialised(|driver| {
        driver.graphs.remove(graph)?.into_iter().try_for_each(|node| driver.nodes.remove(node).map(drop))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: Option<&mut usize>) -> Code {
    initialised(|driver| {
        let (all, count) = (driver.graphs.get(graph)?, count.ok_or(INVALID_VALUE)?);
        if nodes.is_null() {
            *count = all.len();
            return Ok(());
        }
        for index in 0..*count {
            // SAFETY: the caller's array holds `count` nodes.
            unsafe { nodes.add(index).write(all.get(index).copied().unwrap_or(0)) };
        }
        *count = all.len().min(*count);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphNodeGetType(node: Handle, kind: Out<u32>) -> Code {
    initialised(|driver| {
        let found = match driver.nodes.get(node)?.work {
            Work::Task(kind, _) => kind,
            Work::SetLive(_, true) => NodeKind::Allocate,
            Work::SetLive(_, false) => NodeKind::Free,
            _ => NodeKind::Kernel,
        };
        put(kind, found as u32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphKernelNodeGetParams_v2(node: Handle, out: Out<KernelNode>) -> Code {
    initialised(|driver| {
        let node = driver.nodes.get(node)?;
        // The kernels of the libraries cannot be inspected.
        let Work::Kernel(function, launch) = &node.work else { return Err(INVALID_VALUE) };
        if node.arguments.is_empty() {
            let regions = &launch.kernel.parameters.regions;
            node.arguments = regions.iter().map(|region| launch.parameters[region.start..].as_ptr() as usize).collect();
        }
        let found = KernelNode {
            function: *function,
            grid: launch.grid,
            block: launch.block,
            shared: launch.dynamic_shared as u32,
            arguments: node.arguments.as_ptr().cast(),
            extra: std::ptr::null(),
            kernel: 0,
            context: 0,
        };
        put(out, found)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, flags: u64) -> Code {
    in_context(|driver, device| {
        let nodes = driver.graphs.get(graph)?.iter().map(|node| (*node, driver.nodes.0[node].work.clone())).collect();
        put(executable, driver.executables.add(Executable { device, frees_on_launch: flags & 1 != 0, nodes }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(
    executable: Handle,
    node: Handle,
    new: Option<&KernelNode>,
) -> Code {
    in_context(|driver, device| {
        let new = new.ok_or(INVALID_VALUE)?;
        driver.nodes.get(node)?;
        // SAFETY: the caller gives an argument for each parameter.
        let work = unsafe { driver.launch(device, new.function, [new.grid, new.block], new.shared, new.arguments) }?;
        let mut nodes = driver.executables.get(executable)?.nodes.iter_mut();
        nodes.find(|(handle, old)| *handle == node && matches!(old, Work::Kernel(..))).ok_or(INVALID_VALUE)?.1 = work;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Code {
    in_context(|driver, device| {
        let stream = driver.stream(stream, device)?;
        driver.forbid_capture_of(stream, "cuGraphLaunch")?;
        let executable = driver.executables.get(executable)?;
        require!(executable.device == device, INVALID_VALUE, "the graph belongs to device {}", executable.device);
        let frees_on_launch = executable.frees_on_launch;
        for (_, work) in executable.nodes.clone() {
            if let Work::SetLive(address, live) = work {
                driver.note_graph_allocation(address, live, frees_on_launch)?;
            }
            driver.submit(stream, work)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Code {
    initialised(|driver| driver.executables.remove(executable).map(drop))
}
