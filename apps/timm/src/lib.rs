//! Loads the ResNets of [timm](https://github.com/huggingface/pytorch-image-models) as ordinary sinew models, and
//! prepares PNG and JPEG files as timm does.
//!
//! ```no_run
//! use sinew_registry::prelude::*;
//! use sinew_timm::{Hub, Picture, Pretrained};
//!
//! let resnet = Pretrained::load("hf:timm/resnet18.a1_in1k", &Hub::from_env(), cpu())?;
//! let x = resnet.preprocessing.apply(&[Picture::open("cat.jpg")?], cpu())?;
//! let best = resnet.model.predict::<Tensor>(x)?.argmax(1)?.item::<i64>()?;
//! println!("{}", resnet.labels[best as usize]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Preprocessing works without a model too:
//!
//! ```
//! use sinew_timm::{Picture, Preprocessing};
//!
//! let grey = Picture::from_rgb(vec![128; 3 * 40 * 30], [30, 40])?;
//! let x = Preprocessing::for_size([8, 8])?.apply(&[grey], sinew_registry::prelude::cpu())?;
//! assert_eq!(x.shape(), [1, 3, 8, 8]);
//! # Ok::<(), sinew_registry::Error>(())
//! ```
//!
//! This crate never runs code from a model's folder, so it reads no pickles. It uses the network only for an `hf:`
//! source that isn't in the cache yet.
#![forbid(unsafe_code)]

mod card;
mod hub;
mod layer;
mod picture;
mod preprocessing;
mod pretrained;
mod resample;
mod weights;

pub use hub::Hub;
pub use layer::{preprocessing_of, register};
pub use picture::{MAX_PIXELS, Picture};
pub use preprocessing::Preprocessing;
pub use pretrained::Pretrained;
