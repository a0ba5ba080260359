//! The kernels that copy and rearrange dense matrices.

use gpurs_cuda::{In, Out, Precision, Prelude, Program, kernels};

kernels! {
    pub struct Kernels<T> in ["matrix.cu"];
    fn gather(from: In, rows: In<u32>, cols: In<u32>, standard: In, scale: In, to: Out<T>);
    fn widen(from: In<T>, to: Out);
    fn assign(from: In<T>, to: Out<T>);
    fn fill(diagonal: f64, to: Out<T>);
    fn take_rows(from: In<T>, rows: In<u32>, to: Out<T>);
    fn put_rows(from: In<T>, rows: In<u32>, to: Out<T>);
    fn put_columns(from: In<T>, cols: In<u32>, to: Out<T>);
    fn scale_below(factors: In, a: Out<T>);
    fn scale_columns(factors: In, a: Out<T>);
    fn unsign_zeros(a: Out<T>);
    fn square_cells(a: Out<T>);
    fn leading_signs(a: In<T>, share: f64, signs: Out);
    fn reflector_heads(packed: In<T>, tau: In, to: Out<T>);
    fn set_reciprocals(tau: In, to: Out<T>);
    fn transpose(from: In<T>, to: Out<T>);
    fn mirror(a: Out<T>);
    fn absolute_sums(a: In<T>, sums: Out);
}

impl<T: Precision> Kernels<T> {
    pub fn new() -> Self {
        Self::with(Prelude::default())
    }
}

pub fn program<T: Precision>() -> Program {
    Kernels::<T>::new().program
}
