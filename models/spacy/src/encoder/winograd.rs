//! The usual window encoder, with half the multiplications. It is most of a pipeline's time.
//!
//! A layer whose window is one token on each side is a convolution of width 3. Winograd's algorithm F(4, 3) gets a
//! *tile* of 4 results from 6 products, where the plain way takes 12 (Lavin and Gray, 2016). It blends the tile's 6
//! inputs in 6 ways, multiplies each blend by its own blend of the weights, and blends the 6 products into the results.

use std::array;

use sinew_layers::{Model, Value};
use sinew_ops_core::sequence::unflatten;
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::toolkit::Buffer;
use sinew_ops_cpu::toolkit::gemm::{Matrix, Packed, Product};
use sinew_ops_cpu::vectorize;

use super::layers_named;
use crate::maxout::keep_largest_piece;

const OUTPUTS: usize = 4;
const BLENDS: usize = 6;

/// The products of this many tiles stay in the cache.
const TILES_PER_BLOCK: usize = 48;

// The blends come from interpolation at 0, ±A, ±B and infinity. These points round less than the textbook's 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const A2: f32 = A * A;
const B2: f32 = B * B;

const INPUT_BLENDS: [[f32; BLENDS]; BLENDS] = [
    [A2 * B2, 0.0, -A2 - B2, 0.0, 1.0, 0.0],
    [0.0, -A * B2, -B2, A, 1.0, 0.0],
    [0.0, A * B2, -B2, -A, 1.0, 0.0],
    [0.0, -A2 * B, -A2, B, 1.0, 0.0],
    [0.0, A2 * B, -A2, -B, 1.0, 0.0],
    [0.0, A2 * B2, 0.0, -A2 - B2, 0.0, 1.0],
];

/// Of the weights for the previous, own and next token. Each blend is then divided by its divisor.
const WEIGHT_BLENDS: [([f32; 3], f32); BLENDS] = [
    ([1.0, 0.0, 0.0], A2 * B2),
    ([1.0, A, A2], 2.0 * A2 * (A2 - B2)),
    ([1.0, -A, A2], 2.0 * A2 * (A2 - B2)),
    ([1.0, B, B2], 2.0 * B2 * (B2 - A2)),
    ([1.0, -B, B2], 2.0 * B2 * (B2 - A2)),
    ([0.0, 0.0, 1.0], 1.0),
];

const OUTPUT_BLENDS: [[f32; BLENDS]; OUTPUTS] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, A, -A, B, -B, 0.0],
    [0.0, A2, A2, B2, B2, 0.0],
    [0.0, A * A2, -A * A2, B * B2, -B * B2, 1.0],
];

/// A model that gives what `encoder` does, if that is a `spacy.MaxoutWindowEncoder` with a `window_size` of 1.
pub(super) fn equivalent(encoder: &Model) -> Result<Option<Model>> {
    let named = |name| layers_named(encoder, name);
    let depth = named("maxout").count();
    // The padding is the depth times the window's size.
    if encoder.name() != "with_array" || depth == 0 || encoder.attr::<usize>("pad")? != depth {
        return Ok(None);
    }
    let layers = named("maxout").zip(named("layer_norm")).map(|(maxout, norm)| Layer::new(maxout, norm));
    let layers = layers.collect::<Result<Vec<_>>>()?;
    let width = layers[0].width;
    Ok(Some(Model::from_fn("window_encoder", move |x, _| encode(&layers, &x.tensors())).with_dim("nO", width)))
}

/// Each document gets a row of zeros on each side for each layer, and each layer leaves out the first and last row.
fn encode(layers: &[Layer], documents: &[&Tensor]) -> Result<Value> {
    let padded = documents.iter().map(|rows| rows.pad([(layers.len(), layers.len()), (0, 0)], 0.0));
    let padded = padded.collect::<Result<Vec<_>>>()?;
    let mut lengths: Vec<usize> = padded.iter().map(|rows| rows.shape()[0]).collect();
    let mut rows = Tensor::concat(&padded, 0)?;
    for layer in layers {
        rows = layer.forward(&rows.contiguous()?, &lengths)?;
        lengths.iter_mut().for_each(|length| *length -= 2);
    }
    Ok(unflatten(&rows, lengths, 0)?.into())
}

/// `x + layer_norm(maxout(window of x))`
struct Layer {
    width: usize,
    /// For each blend. Like the bias, they have a run of `width` columns for each of the maxout's pieces.
    weights: Vec<Packed>,
    bias: Vec<f32>,
    norm: Model,
}

/// The 3 to 6 rows that give the next 1 to 4 results of a document.
type Tile<'a> = &'a [f32];

impl Layer {
    fn new(maxout: &Model, norm: &Model) -> Result<Self> {
        let width = maxout.dim("nO")?;
        let bias = maxout.param("b")?.transpose(0, 1)?.to_vec::<f32>()?;
        let rows = maxout.param("W")?.transpose(0, 1)?.to_vec::<f32>()?;
        let mut blended = vec![0.0; bias.len() * width];
        let mut weights = Vec::new();
        for (shares, divisor) in WEIGHT_BLENDS {
            for (row, blended) in rows.chunks(3 * width).zip(blended.chunks_mut(width)) {
                blend(shares.map(|share| share / divisor), array::from_fn(|token| &row[token * width..]), blended);
            }
            weights.push(Packed::new(Matrix::row_major(&blended, bias.len(), width).t())?);
        }
        Ok(Self { width, weights, bias, norm: norm.clone() })
    }

    /// `rows` has documents of these `lengths`, one after another.
    fn forward(&self, rows: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        if rows.shape()[1..] != [self.width] {
            return Err(Error::invalid(format_args!("expected vectors of width {}, got {}", self.width, rows.meta())));
        }
        let tiles = self.tiles(rows.as_slice()?, lengths);
        let shape = [rows.size(0)? - 2 * lengths.len(), self.width];
        let mut largest = Buffer::<f32>::new(shape[0] * self.width)?;
        let mut residual = Buffer::<f32>::new(shape[0] * self.width)?;
        let mut inputs = Buffer::<f32>::new(TILES_PER_BLOCK * BLENDS * self.width)?;
        let mut products = Buffer::<f32>::new(TILES_PER_BLOCK * BLENDS * self.bias.len())?;
        let mut results = largest.chunks_mut(self.width);
        for block in tiles.chunks(TILES_PER_BLOCK) {
            vectorize!(_ => self.blend_inputs(block, &mut inputs));
            self.multiply(block.len(), &inputs, &mut products)?;
            vectorize!(_ => self.finish(block, &products, &mut results));
        }
        let middles = tiles.iter().flat_map(|tile| self.middle_rows(tile));
        residual.chunks_mut(self.width).zip(middles).for_each(|(residual, row)| residual.copy_from_slice(row));
        self.norm.predict::<Tensor>(largest.into_tensor(shape)?)?.add(&residual.into_tensor(shape)?)
    }

    /// No tile spans two documents, so a document's result does not depend on its neighbours, even in rounding.
    fn tiles<'a>(&self, mut rows: &'a [f32], lengths: &[usize]) -> Vec<Tile<'a>> {
        let mut tiles = Vec::new();
        for &length in lengths {
            let tile = |start: usize| &rows[start * self.width..length.min(start + BLENDS) * self.width];
            tiles.extend((0..length - 2).step_by(OUTPUTS).map(tile));
            rows = &rows[length * self.width..];
        }
        tiles
    }

    /// The rows that the tile has results for.
    fn middle_rows<'a>(&self, tile: Tile<'a>) -> impl Iterator<Item = &'a [f32]> + use<'a> {
        tile[self.width..tile.len() - self.width].chunks(self.width)
    }

    /// `inputs` gets each tile's blends side by side.
    #[inline(always)]
    fn blend_inputs(&self, tiles: &[Tile], inputs: &mut [f32]) {
        let zeros = vec![0.0; self.width];
        for (tile, inputs) in tiles.iter().zip(inputs.chunks_mut(BLENDS * self.width)) {
            let mut rows = tile.chunks(self.width);
            let rows = array::from_fn(|_| rows.next().unwrap_or(&zeros));
            for (shares, input) in INPUT_BLENDS.into_iter().zip(inputs.chunks_mut(self.width)) {
                blend(shares, rows, input);
            }
        }
    }

    /// `products` gets each tile's products side by side.
    fn multiply(&self, tiles: usize, inputs: &[f32], products: &mut [f32]) -> Result<()> {
        let inputs = Matrix::row_major(inputs, tiles, BLENDS * self.width);
        for (index, weights) in self.weights.iter().enumerate() {
            let product = Product::new(inputs.columns(index * self.width, self.width), weights);
            product.run(&mut products[index * self.bias.len()..], BLENDS * self.bias.len())?;
        }
        Ok(())
    }

    /// Blends the products, and writes the largest piece of each unit to the next `results`.
    #[inline(always)]
    fn finish<'a>(&self, tiles: &[Tile], products: &[f32], results: &mut impl Iterator<Item = &'a mut [f32]>) {
        let mut pieces = vec![0.0; self.bias.len()];
        for (tile, products) in tiles.iter().zip(products.chunks(BLENDS * self.bias.len())) {
            let products = array::from_fn(|index| &products[index * self.bias.len()..]);
            let count = tile.len() / self.width - 2;
            for (&shares, result) in OUTPUT_BLENDS[..count].iter().zip(&mut *results) {
                blend(shares, products, &mut pieces);
                pieces.iter_mut().zip(&self.bias).for_each(|(piece, bias)| *piece += bias);
                result.copy_from_slice(keep_largest_piece(&mut pieces, self.width));
            }
        }
    }
}

/// Sets `sum` to the sum of the starts of `rows`, each times its share.
#[inline(always)]
fn blend<const N: usize>(shares: [f32; N], mut rows: [&[f32]; N], sum: &mut [f32]) {
    // With equal lengths, the loop needs no bounds checks.
    for row in &mut rows {
        *row = &row[..sum.len()];
    }
    for (column, sum) in sum.iter_mut().enumerate() {
        let mut total = shares[0] * rows[0][column];
        for index in 1..N {
            total += shares[index] * rows[index][column];
        }
        *sum = total;
    }
}

#[cfg(test)]
mod tests {
    use sinew_layers::{Init, Value};
    use sinew_ops_core::{Result, Tensor};
    use sinew_ops_cpu::cpu;

    use super::equivalent;
    use crate::architectures::window_encoder;

    /// The lengths end a tile in every way, and the last fills more than a block.
    #[test]
    fn it_gives_what_the_layers_give() -> Result<()> {
        let numbers = |shape: &[usize], seed: usize| {
            let count = shape.iter().product();
            Tensor::from_vec((0..count).map(|index| ((index * index + seed) as f32).sin()).collect(), shape, cpu())
        };
        let documents = [1, 2, 3, 4, 5, 200].map(|length| numbers(&[length, 5], length));
        let documents = Value::from(documents.into_iter().collect::<Result<Vec<_>>>()?);
        for depth in [1, 3] {
            let mut layers = window_encoder(5, 1, 2, depth)?.into_model();
            layers.initialize(Init::new().input(documents.clone()))?;
            let parameters = layers.parameters().into_iter().zip(0..).map(|(old, seed)| numbers(old.shape(), seed));
            layers.set_parameters(&parameters.collect::<Result<Vec<_>>>()?)?;
            let fast = equivalent(&layers)?.unwrap();
            let [expected, actual] = [layers, fast].map(|model| model.predict::<Vec<Tensor>>(documents.clone()));
            let error = Tensor::concat(&expected?, 0)?.sub(&Tensor::concat(&actual?, 0)?)?.abs()?.max(..)?;
            assert!(error.item::<f32>()? < 1e-4, "{error}");
        }
        assert!(equivalent(&window_encoder(5, 2, 2, 1)?.into_model())?.is_none());
        Ok(())
    }
}
