//! Elements on the host, for plain loops to work on.

use sinew_ops_core::{DType, Element, Scalar, Tensor, with_dtype};

/// The shape, dtype and elements of a tensor. Whatever doesn't fit, such as an index out of range, panics.
#[derive(Clone, Debug)]
pub struct Array {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The dtype that the elements stand for.
    pub dtype: DType,
    /// The elements in row-major order.
    pub data: Vec<f64>,
}

impl Array {
    /// From elements in row-major order.
    pub fn new(shape: &[usize], dtype: DType, data: Vec<f64>) -> Self {
        assert_eq!(data.len(), shape.iter().product(), "the loop made other elements than {shape:?} needs");
        Self { shape: shape.to_vec(), dtype, data }
    }

    /// From the element at each index.
    pub fn from_fn(shape: &[usize], dtype: DType, mut element: impl FnMut(&[usize]) -> f64) -> Self {
        let mut data = Vec::new();
        each_index(shape, &mut |index| data.push(element(index)));
        Self::new(shape, dtype, data)
    }

    /// Reads a tensor.
    pub fn of(x: &Tensor) -> Self {
        let number = Scalar::to_f64;
        let data =
            with_dtype!(x.dtype(), T => x.to_vec::<T>().unwrap().into_iter().map(|x| number(x.into())).collect());
        Self::new(x.shape(), x.dtype(), data)
    }

    /// The sizes of exactly `N` axes.
    #[track_caller]
    pub fn sizes<const N: usize>(&self) -> [usize; N] {
        self.shape[..].try_into().expect("the op took an input of the wrong rank")
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The position of an axis, which counts from the end if it is negative.
    pub fn axis(&self, axis: isize) -> usize {
        let position = if axis < 0 { axis + self.rank() as isize } else { axis } as usize;
        assert!(position < self.rank(), "the op took axis {axis} of {:?}", self.shape);
        position
    }

    /// Where an index is in `data`.
    pub fn place(&self, index: &[usize]) -> usize {
        assert!(index.len() == self.shape.len(), "the op took {:?} to have rank {}", self.shape, index.len());
        let (mut place, mut axis) = (0, 0);
        // Unoptimised iterators would take most of the tests' time.
        while axis < index.len() {
            assert!(index[axis] < self.shape[axis], "the op took {index:?} to lie in {:?}", self.shape);
            (place, axis) = (place * self.shape[axis] + index[axis], axis + 1);
        }
        place
    }

    /// One element.
    pub fn at(&self, index: &[usize]) -> f64 {
        self.data[self.place(index)]
    }

    /// One element, which is a position.
    pub fn position(&self, index: &[usize]) -> usize {
        let position = self.at(index);
        assert!(position >= 0.0 && position.fract() == 0.0, "the op took {position} for a position");
        position as usize
    }

    /// A function of each element.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.shape, self.dtype, self.data.iter().map(|&x| function(x)).collect())
    }

    /// A function of the elements of arrays that broadcast together. It has the dtype of the first.
    pub fn zip(arrays: &[&Self], function: impl Fn(&[f64]) -> f64) -> Self {
        let shape = Self::common_shape(&arrays.iter().map(|x| &x.shape[..]).collect::<Vec<_>>());
        let arrays: Vec<_> = arrays.iter().map(|x| x.broadcast(&shape)).collect();
        let mut elements = vec![0.0; arrays.len()];
        let element = |at: usize| {
            elements.iter_mut().zip(&arrays).for_each(|(element, x)| *element = x.data[at]);
            function(&elements)
        };
        Self::new(&shape, arrays[0].dtype, (0..arrays[0].data.len()).map(element).collect())
    }

    /// What shapes broadcast to, if they do.
    pub fn common_shape(shapes: &[&[usize]]) -> Vec<usize> {
        let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let size =
            |back| shapes.iter().filter_map(|shape| shape.iter().nth_back(back).copied()).find(|&size| size != 1);
        (0..rank).rev().map(|back| size(back).unwrap_or(1)).collect()
    }

    /// Repeats the elements as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        if shape == self.shape {
            return self.clone();
        }
        let added = shape.len() - self.rank();
        assert!(self.shape.iter().zip(&shape[added..]).all(|(&from, &to)| from == to || from == 1), "no broadcast");
        let steps = self.steps().into_iter().zip(&self.shape).map(|(step, &size)| if size == 1 { 0 } else { step });
        self.strided(shape, &std::iter::repeat_n(0, added).chain(steps).collect::<Vec<_>>())
    }

    /// Axis `i` of the result is `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Self {
        assert!(axes.len() == self.rank() && (0..axes.len()).all(|axis| axes.contains(&axis)), "no permutation");
        let pick = |from: &[usize]| axes.iter().map(|&axis| from[axis]).collect::<Vec<_>>();
        self.strided(&pick(&self.shape), &pick(&self.steps()))
    }

    /// The same elements in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Self {
        Self::new(shape, self.dtype, self.data.clone())
    }

    /// The same numbers with another dtype.
    pub fn typed(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Replaces each line along `axis` with one of `len` elements.
    pub fn lines(&self, axis: usize, len: usize, mut function: impl FnMut(&[f64]) -> Vec<f64>) -> Self {
        let (size, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product::<usize>());
        let mut result = Self::from_fn(&with(&self.shape, axis, len), self.dtype, |_| 0.0);
        for line in 0..result.data.len() / len.max(1) {
            let place = |size: usize, at: usize| (line / inner * size + at) * inner + line % inner;
            let made = function(&(0..size).map(|at| self.data[place(size, at)]).collect::<Vec<_>>());
            assert_eq!(made.len(), len);
            made.into_iter().enumerate().for_each(|(at, value)| result.data[place(len, at)] = value);
        }
        result
    }

    /// Replaces the elements along `axes`, in row-major order, with one. Those axes keep a size of 1.
    pub fn reduce(&self, axes: &[usize], function: impl Fn(&[f64]) -> f64) -> Self {
        let (reduced, kept): (Vec<_>, Vec<_>) = (0..self.rank()).partition(|axis| axes.contains(axis));
        assert_eq!(reduced.len(), axes.len(), "the op took an axis twice");
        let [rows, columns] = [&kept, &reduced].map(|axes| axes.iter().map(|&axis| self.shape[axis]).product());
        let matrix = self.permute(&[kept, reduced].concat()).reshape(&[rows, columns]);
        let shape = axes.iter().fold(self.shape.clone(), |shape, &axis| with(&shape, axis, 1));
        matrix.lines(1, 1, |line| vec![function(line)]).reshape(&shape)
    }

    /// The slices at these positions along `axis`.
    pub fn slices(&self, axis: usize, positions: impl IntoIterator<Item = usize>) -> Self {
        let positions: Vec<_> = positions.into_iter().collect();
        self.lines(axis, positions.len(), |line| positions.iter().map(|&at| line[at]).collect())
    }

    /// Joins arrays along `axis`.
    pub fn join(parts: &[Self], axis: usize) -> Self {
        assert!(parts.iter().all(|part| with(&part.shape, axis, 0) == with(&parts[0].shape, axis, 0)), "no fit");
        let shape = with(&parts[0].shape, axis, parts.iter().map(|part| part.shape[axis]).sum());
        let (outer, mut data) = (shape[..axis].iter().product(), Vec::new());
        for at in 0..outer {
            parts
                .iter()
                .for_each(|part| data.extend(&part.data[at * part.data.len() / outer..][..part.data.len() / outer]));
        }
        Self::new(&shape, parts[0].dtype, data)
    }

    /// The same shape without `axis`, which has size 1.
    pub fn without(&self, axis: usize) -> Self {
        self.reshape(&[&self.shape[..axis], &self.shape[axis + 1..]].concat())
    }

    /// The nearest number that `dtype` holds, as `as` converts.
    pub fn rounded(value: f64, dtype: DType) -> f64 {
        with_dtype!(dtype, T => Scalar::from(T::from_scalar(Scalar::Float(value))).to_f64())
    }

    pub(super) fn steps(&self) -> Vec<usize> {
        (0..self.rank()).map(|axis| self.shape[axis + 1..].iter().product()).collect()
    }

    fn strided(&self, shape: &[usize], steps: &[usize]) -> Self {
        Self::new(shape, self.dtype, places(shape, steps, 0).into_iter().map(|at| self.data[at]).collect())
    }
}

/// A copy of a shape or an index with another number at `axis`.
pub fn with(numbers: &[usize], axis: usize, number: usize) -> Vec<usize> {
    let mut numbers = numbers.to_vec();
    numbers[axis] = number;
    numbers
}

/// A whole number, wrapped around into the range of an integer `dtype`.
pub fn wrapped(value: i128, dtype: DType) -> f64 {
    with_dtype!(dtype, T => Scalar::from(T::from_scalar(Scalar::Int(value as i64))).to_f64())
}

/// Where each element of a view lies, in row-major order.
pub(super) fn places(shape: &[usize], steps: &[usize], offset: usize) -> Vec<usize> {
    let mut places = if shape.contains(&0) { vec![] } else { vec![offset] };
    for (&size, &step) in shape.iter().zip(steps).filter(|&(&size, _)| size > 1) {
        places = places.into_iter().flat_map(|start| (0..size).map(move |at| start + at * step)).collect();
    }
    places
}

fn each_index(shape: &[usize], visit: &mut dyn FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        let mut axis = shape.len();
        while axis > 0 {
            axis -= 1;
            index[axis] = (index[axis] + 1) % shape[axis];
            if index[axis] > 0 {
                break;
            }
        }
    }
}
