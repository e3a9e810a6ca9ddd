//! The functions of cuDNN's headers that sinew calls.

use std::ffi::{c_char, c_int, c_void};

use cudarc::cudnn::sys::{
    cudaStream_t, cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdFilterAlgo_t, cudnnConvolutionDescriptor_t,
    cudnnConvolutionFwdAlgo_t, cudnnConvolutionMode_t, cudnnDataType_t, cudnnFilterDescriptor_t, cudnnHandle_t,
    cudnnMathType_t, cudnnTensorDescriptor_t, cudnnTensorFormat_t,
};

use super::status::Code;
use crate::library::{Component, functions};

/// A forward algorithm's rank, as the header has it, but with a [`Code`].
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Performance {
    pub(super) algorithm: cudnnConvolutionFwdAlgo_t,
    pub(super) status: Code,
    time: f32,
    memory: usize,
    determinism: c_int,
    math: c_int,
    reserved: [c_int; 3],
}

functions! {
    Component::Cudnn;
    fn cudnnConvolutionBackwardData(
        handle: cudnnHandle_t, alpha: *const c_void, w_desc: cudnnFilterDescriptor_t, w: *const c_void,
        dy_desc: cudnnTensorDescriptor_t, dy: *const c_void, conv_desc: cudnnConvolutionDescriptor_t,
        algo: cudnnConvolutionBwdDataAlgo_t, work_space: *mut c_void, work_space_size_in_bytes: usize,
        beta: *const c_void, dx_desc: cudnnTensorDescriptor_t, dx: *mut c_void,
    ) -> Code;
    fn cudnnConvolutionBackwardFilter(
        handle: cudnnHandle_t, alpha: *const c_void, x_desc: cudnnTensorDescriptor_t, x: *const c_void,
        dy_desc: cudnnTensorDescriptor_t, dy: *const c_void, conv_desc: cudnnConvolutionDescriptor_t,
        algo: cudnnConvolutionBwdFilterAlgo_t, work_space: *mut c_void, work_space_size_in_bytes: usize,
        beta: *const c_void, dw_desc: cudnnFilterDescriptor_t, dw: *mut c_void,
    ) -> Code;
    fn cudnnConvolutionForward(
        handle: cudnnHandle_t, alpha: *const c_void, x_desc: cudnnTensorDescriptor_t, x: *const c_void,
        w_desc: cudnnFilterDescriptor_t, w: *const c_void, conv_desc: cudnnConvolutionDescriptor_t,
        algo: cudnnConvolutionFwdAlgo_t, work_space: *mut c_void, work_space_size_in_bytes: usize,
        beta: *const c_void, y_desc: cudnnTensorDescriptor_t, y: *mut c_void,
    ) -> Code;
    fn cudnnCreate(handle: *mut cudnnHandle_t) -> Code;
    fn cudnnCreateConvolutionDescriptor(conv_desc: *mut cudnnConvolutionDescriptor_t) -> Code;
    fn cudnnCreateFilterDescriptor(filter_desc: *mut cudnnFilterDescriptor_t) -> Code;
    fn cudnnCreateTensorDescriptor(tensor_desc: *mut cudnnTensorDescriptor_t) -> Code;
    fn cudnnDestroyConvolutionDescriptor(conv_desc: cudnnConvolutionDescriptor_t) -> Code;
    fn cudnnDestroyFilterDescriptor(filter_desc: cudnnFilterDescriptor_t) -> Code;
    fn cudnnDestroyTensorDescriptor(tensor_desc: cudnnTensorDescriptor_t) -> Code;
    fn cudnnGetConvolutionBackwardDataWorkspaceSize(
        handle: cudnnHandle_t, w_desc: cudnnFilterDescriptor_t, dy_desc: cudnnTensorDescriptor_t,
        conv_desc: cudnnConvolutionDescriptor_t, dx_desc: cudnnTensorDescriptor_t,
        algo: cudnnConvolutionBwdDataAlgo_t, size_in_bytes: *mut usize,
    ) -> Code;
    fn cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle: cudnnHandle_t, x_desc: cudnnTensorDescriptor_t, dy_desc: cudnnTensorDescriptor_t,
        conv_desc: cudnnConvolutionDescriptor_t, grad_desc: cudnnFilterDescriptor_t,
        algo: cudnnConvolutionBwdFilterAlgo_t, size_in_bytes: *mut usize,
    ) -> Code;
    fn cudnnGetConvolutionForwardAlgorithm_v7(
        handle: cudnnHandle_t, src_desc: cudnnTensorDescriptor_t, filter_desc: cudnnFilterDescriptor_t,
        conv_desc: cudnnConvolutionDescriptor_t, dest_desc: cudnnTensorDescriptor_t, requested_algo_count: c_int,
        returned_algo_count: *mut c_int, perf_results: *mut Performance,
    ) -> Code;
    fn cudnnGetConvolutionForwardWorkspaceSize(
        handle: cudnnHandle_t, x_desc: cudnnTensorDescriptor_t, w_desc: cudnnFilterDescriptor_t,
        conv_desc: cudnnConvolutionDescriptor_t, y_desc: cudnnTensorDescriptor_t, algo: cudnnConvolutionFwdAlgo_t,
        size_in_bytes: *mut usize,
    ) -> Code;
    fn cudnnGetErrorString(status: Code) -> *const c_char;
    fn cudnnGetLastErrorString(message: *mut c_char, max_size: usize);
    fn cudnnGetVersion() -> usize;
    fn cudnnSetConvolution2dDescriptor(
        conv_desc: cudnnConvolutionDescriptor_t, pad_h: c_int, pad_w: c_int, u: c_int, v: c_int, dilation_h: c_int,
        dilation_w: c_int, mode: cudnnConvolutionMode_t, compute_type: cudnnDataType_t,
    ) -> Code;
    fn cudnnSetConvolutionGroupCount(conv_desc: cudnnConvolutionDescriptor_t, group_count: c_int) -> Code;
    fn cudnnSetConvolutionMathType(conv_desc: cudnnConvolutionDescriptor_t, math_type: cudnnMathType_t) -> Code;
    fn cudnnSetFilter4dDescriptor(
        filter_desc: cudnnFilterDescriptor_t, data_type: cudnnDataType_t, format: cudnnTensorFormat_t, k: c_int,
        c: c_int, h: c_int, w: c_int,
    ) -> Code;
    fn cudnnSetStream(handle: cudnnHandle_t, stream_id: cudaStream_t) -> Code;
    fn cudnnSetTensor4dDescriptor(
        tensor_desc: cudnnTensorDescriptor_t, format: cudnnTensorFormat_t, data_type: cudnnDataType_t, n: c_int,
        c: c_int, h: c_int, w: c_int,
    ) -> Code;
}
