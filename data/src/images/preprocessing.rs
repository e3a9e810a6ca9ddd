//! From pictures to a model's input.

use serde::{Deserialize, Serialize};
use sinew_ops_core::{DType, Device, Error, Result, Tensor};

use super::Picture;
use super::resample::{Interpolation, Rounding};

const MAX_SIDE: usize = 2048;

/// How pictures become a model's input: resized, cropped in the centre, and normalized in each channel.
///
/// It is stored under the keys of timm's `pretrained_cfg`, and a missing key has timm's default.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "Settings")]
pub struct Preprocessing(Settings);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default)]
struct Settings {
    input_size: [usize; 3],
    interpolation: Interpolation,
    /// The share of each side that the crop keeps.
    crop_pct: f64,
    crop_mode: CropMode,
    mean: [f64; 3],
    std: [f64; 3],
    /// Not timm's. It takes the place of `crop_pct` and `crop_mode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    transformers_resize: Option<Resize>,
}

/// The size that one of transformers' image processors gives a picture before it crops it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resize {
    /// This height and width.
    Exact([usize; 2]),
    /// The picture's proportions, with a shorter side of this length.
    ShortestEdge(usize),
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CropMode {
    /// Keeps the proportions.
    Center,
    /// Resizes each side on its own.
    Squash,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            input_size: [3, 224, 224],
            interpolation: Interpolation::Bicubic,
            crop_pct: 0.875,
            crop_mode: CropMode::Center,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
            transformers_resize: None,
        }
    }
}

impl TryFrom<Settings> for Preprocessing {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        const OP: &str = "preprocessing";
        if !matches!(settings.input_size, [3, 1..=MAX_SIDE, 1..=MAX_SIDE]) {
            let expected = format_args!("3 channels, and sides from 1 to {MAX_SIDE}");
            return Err(Error::argument(OP, "input_size", expected, settings.input_size));
        }
        if !(0.1..=1.0).contains(&settings.crop_pct) {
            return Err(Error::argument(OP, "crop_pct", "a number from 0.1 to 1", settings.crop_pct));
        }
        if settings.std.iter().any(|&deviation| deviation <= 0.0) {
            return Err(Error::argument(OP, "std", "numbers above 0", settings.std));
        }
        if let Some(resize) = settings.transformers_resize {
            let [height, width] = resize.of([1, 1]);
            if height < settings.input_size[1] || width < settings.input_size[2] || height.max(width) > MAX_SIDE {
                return Err(Error::argument(OP, "resize", format_args!("sides from the crop's to {MAX_SIDE}"), resize));
            }
        }
        Ok(Self(settings))
    }
}

impl Resize {
    fn of(self, sides: [usize; 2]) -> [usize; 2] {
        match self {
            Self::Exact(size) => size,
            Self::ShortestEdge(edge) => {
                sides.map(|side| (edge as f64 * side as f64 / sides[0].min(sides[1]) as f64) as usize)
            }
        }
    }
}

impl Preprocessing {
    /// What transformers' image processors do: resize to torchvision's very bytes, crop `size` from the centre, and
    /// normalize the values from 0 to 1.
    pub fn of_transformers(
        resize: Resize,
        interpolation: Interpolation,
        size: [usize; 2],
        mean: [f64; 3],
        std: [f64; 3],
    ) -> Result<Self> {
        let input_size = [3, size[0], size[1]];
        Settings { input_size, interpolation, mean, std, transformers_resize: Some(resize), ..Settings::default() }
            .try_into()
    }

    /// The largest central part that has the proportions of `[height, width]`, normalized as ImageNet is.
    pub fn for_size([height, width]: [usize; 2]) -> Result<Self> {
        Settings { input_size: [3, height, width], crop_pct: 1.0, ..Settings::default() }.try_into()
    }

    /// As [`for_size`](Self::for_size), with this mean and deviation, which a pretrained network needs at any size.
    pub fn with_size(&self, size: [usize; 2]) -> Result<Self> {
        Settings { mean: self.0.mean, std: self.0.std, ..Self::for_size(size)?.0 }.try_into()
    }

    /// The height and width of the model's input.
    pub fn size(&self) -> [usize; 2] {
        [self.0.input_size[1], self.0.input_size[2]]
    }

    /// The input for a batch of pictures: `[pictures, 3, height, width]`.
    pub fn apply(&self, pictures: &[Picture], device: Device) -> Result<Tensor> {
        self.normalize(pictures.iter().flat_map(|picture| self.crop(picture)).collect(), device)
    }

    /// The first half of [`apply`](Self::apply): the RGB bytes of the resized and cropped picture.
    pub fn crop(&self, picture: &Picture) -> Vec<u8> {
        let (resized, size) = (self.resized(picture.size()), self.size());
        let is_timm = self.0.transformers_resize.is_none();
        let start = [0, 1].map(|axis| {
            let margin = (resized[axis] - size[axis]) as f64 / 2.0;
            (if is_timm { margin.round_ties_even() } else { margin.floor() }) as usize
        });
        self.crop_at(picture, resized, start)
    }

    /// The part from `start` on of the picture at the size `resized`.
    pub(super) fn crop_at(&self, picture: &Picture, resized: [usize; 2], start: [usize; 2]) -> Vec<u8> {
        let is_timm = self.0.transformers_resize.is_none();
        let kept = [0, 1].map(|axis| start[axis]..start[axis] + self.size()[axis]);
        self.0.interpolation.resize(picture, resized, kept, if is_timm { Rounding::Pillow } else { Rounding::Torch })
    }

    /// The second half of [`apply`](Self::apply), for [crops](Self::crop) that follow each other in `bytes`.
    pub fn normalize(&self, bytes: Vec<u8>, device: Device) -> Result<Tensor> {
        let [height, width] = self.size();
        let shape = [bytes.len() / (3 * height * width), height, width, 3];
        // Whole rows of constants let the arithmetic run along rows, rather than along three channels.
        let row = |values: [f64; 3]| Tensor::from_vec(values.map(|x| x as f32).repeat(width), [width, 3], device);
        let unit = Tensor::from_vec(bytes, shape, device)?.cast(DType::F32)?.div(255.0)?;
        ((unit - row(self.0.mean)?)? / row(self.0.std)?)?.permute([0, 3, 1, 2])
    }

    /// The size before the crop, rounded as timm and torchvision round it.
    fn resized(&self, sides: [usize; 2]) -> [usize; 2] {
        if let Some(resize) = self.0.transformers_resize {
            return resize.of(sides);
        }
        let least = self.size().map(|side| (side as f64 / self.0.crop_pct) as usize);
        if self.0.crop_mode == CropMode::Squash {
            least
        } else if least[0] == least[1] {
            Resize::ShortestEdge(least[0]).of(sides)
        } else {
            let ratio = (sides[0] as f64 / least[0] as f64).min(sides[1] as f64 / least[1] as f64);
            sides.map(|side| (side as f64 / ratio).round_ties_even() as usize)
        }
    }
}
