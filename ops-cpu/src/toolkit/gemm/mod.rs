//! The `f32` matrix product: register tiles over a packed right operand, with an epilogue.
//!
//! The left operand is read where it lies, so a convolution or a window needs no unfolded copy: it describes its rows
//! as [`Patches`] or [`Gathered`]. Each output sums its terms in an order that only the inner size, the number of
//! columns and the left operand's layout decide.
//!
//! ```
//! use sinew_ops_core::fusion::Activation;
//! use sinew_ops_cpu::toolkit::gemm::{Matrix, Packed, Product};
//!
//! let weight = Packed::new(Matrix::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2).t())?;
//! let mut y = [0.0; 2];
//! let product = Product::new(Matrix::row_major(&[1.0, 1.0], 1, 2), &weight);
//! product.bias(&[-5.0, 1.0]).activation(Activation::Relu).run(&mut y, 2)?;
//! assert_eq!(y, [0.0, 8.0]);
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```

mod band;
mod block;
mod cuts;
mod dots;
mod grid;
mod halves;
mod method;
mod operands;
mod packed;
mod pairs;
mod patches;
mod product;
mod row;
mod tile;
pub(crate) mod tiny;
mod upcoming;

pub use halves::Halves;
pub use operands::{Gathered, Left, Matrix, Right};
pub(crate) use packed::PanelStack;
pub use packed::{Packed, Panels};
pub use patches::Patches;
pub use product::Product;
pub(crate) use tile::read;
pub use tile::{TILE_ROWS, panel_width};
