//! Turning a trained [`Model`](sinew_layers::Model) into one that computes in int8.

mod affine;
mod aware;
mod calibration;
mod calibrator;
mod layers;
mod plan;
mod planner;
mod quantizer;
mod steps;
mod weights;

pub use aware::quantization_aware;
pub use calibration::Calibration;
pub use calibrator::Calibrator;
pub use plan::Plan;
pub use quantizer::{Quantizer, float_layers};
