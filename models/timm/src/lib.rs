//! Loads the ResNets of [timm](https://github.com/huggingface/pytorch-image-models) as ordinary sinew models, and
//! prepares PNG and JPEG files as timm does.
//!
//! ```
//! use sinew_timm::registry::prelude::*;
//! use sinew_timm::{Hub, Picture, Preprocessing, Pretrained};
//!
//! /// What a pretrained network sees in a file. `source` is a folder, or a name such as `hf:timm/resnet18.a1_in1k`.
//! fn classify(source: &str, file: &str) -> Result<String> {
//!     let resnet = Pretrained::load(source, &Hub::from_env(), cpu())?;
//!     let x = resnet.preprocessing.apply(&[Picture::open(file)?], cpu())?;
//!     let best = resnet.model.predict::<Tensor>(x)?.argmax(1)?.item::<i64>()?;
//!     Ok(resnet.labels[best as usize].clone())
//! }
//!
//! // The same steps without a download: an untrained ResNet-18, on a grey picture.
//! let grey = Picture::from_rgb(vec![128; 30 * 40 * 3], [30, 40])?;
//! let x = Preprocessing::for_size([32, 32])?.apply(&[grey], cpu())?;
//! let mut model = layers::chain((layers::ResNet::with_depth(18)?.features(), layers::linear(10)));
//! model.initialize(Init::new().input(&x))?;
//! assert_eq!(model.predict::<Tensor>(&x)?.shape(), [1, 10]);
//! # Ok::<(), Error>(())
//! ```
//!
//! This crate never runs code from a model's folder, so it reads no pickles. It uses the network only for an `hf:`
//! source that isn't in the cache yet.
#![forbid(unsafe_code)]

mod card;
mod layer;
mod pretrained;
mod weights;

pub use layer::{preprocessing_of, register};
pub use pretrained::Pretrained;
#[doc(no_inline)]
pub use sinew_data::images::{MAX_PIXELS, Picture, Preprocessing};
#[doc(no_inline)]
pub use sinew_hub::Hub;
#[doc(no_inline)]
pub use sinew_registry::{
    self as registry, Error, ErrorKind, Result,
    prelude::{Config, Device, Model, Registry, Tensor, cpu},
};
