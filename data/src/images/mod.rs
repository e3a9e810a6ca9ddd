//! PNG and JPEG files, folders of them, and their way to a model's input.

mod augmentation;
mod folder;
mod picture;
mod preprocessing;
mod resample;

pub use self::augmentation::Augmentation;
pub use self::folder::{class_of, images_in};
pub use self::picture::{MAX_PIXELS, Picture};
pub use self::preprocessing::{Preprocessing, Resize};
pub use self::resample::Interpolation;
