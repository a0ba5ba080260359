//! Arithmetic and sums by the kernels of `resident.cu`.

use crate::backend::{Backend, Gpu, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Owner, Result, named};
use gpurs_cuda::{Choice, Grid, In, Out, Prelude, kernels};

named! {
    pub enum Operator {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Power = "^",
    }
}

named! {
    /// The members of R's Math group that have a kernel.
    pub enum Function {
        Abs = "abs",
        Sign = "sign",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceiling = "ceiling",
        Trunc = "trunc",
        Exp = "exp",
        Expm1 = "expm1",
        Log = "log",
        Log1p = "log1p",
        Log2 = "log2",
        Log10 = "log10",
        Cos = "cos",
        Sin = "sin",
        Tan = "tan",
        Acos = "acos",
        Asin = "asin",
        Atan = "atan",
        Cosh = "cosh",
        Sinh = "sinh",
        Tanh = "tanh",
    }
}

kernels! {
    pub struct Kernels<T> in ["resident.cu"];
    fn arithmetic(operator: Choice<Operator>, a: In, scalar_a: f64, b: In, scalar_b: f64, out: Out);
    fn mathematics(function: Choice<Function>, a: In, out: Out, made_nan: Out<i32>);
    fn column_sums(a: In, skip_nan: bool, parts: Out);
    fn row_sums(a: In, skip_nan: bool, parts: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        static DECLARED: std::sync::LazyLock<Prelude> = std::sync::LazyLock::new(|| {
            Prelude::default().declare::<Operator>().declare::<Function>()
        });
        Self::with(DECLARED.clone())
    }
}

pub fn arithmetic(gpu: &Gpu, operator: Operator, a: Source, b: Source, out: Out) -> Result<()> {
    // A scalar travels with the launch, since an upload would wait for the card.
    let is_scalar = |x: Source| x.shape() == (1, 1) && !x.is_resident();
    let [scalar_a, scalar_b] = [a, b].map(|x| {
        let mut scalar = [0.0];
        if is_scalar(x) {
            x.fill(0, 0, &mut scalar);
        }
        scalar[0]
    });
    let [a, b] = [a, b].map(|x| gpu.hold(if is_scalar(x) { x.row_range(0..0) } else { x }));
    let (a, b) = (a?, b?);
    let (a, b, grid) = (a.view().flat(), b.view().flat(), Grid::over(out.len()));
    Kernels::new().arithmetic(
        &gpu.context,
        grid,
        operator.into(),
        a,
        scalar_a,
        b,
        scalar_b,
        out.flat(),
    )
}

/// Says whether the function made NaN of a number.
pub fn mathematics(gpu: &Gpu, function: Function, x: Source, out: Out) -> Result<bool> {
    let (a, mut made_nan) = (gpu.hold(x)?, gpu.context.send(&[0i32])?);
    let (grid, a, flag) = (Grid::over(out.len()), a.view().flat(), made_nan.view_mut());
    Kernels::new().mathematics(&gpu.context, grid, function.into(), a, out.flat(), flag)?;
    Ok(gpu.context.fetch(made_nan.view())?[0] != 0)
}

pub fn sums(gpu: &Gpu, x: Source, of_rows: bool, mean: bool, skip_nan: bool) -> Result<Matrix> {
    let (a, (rows, cols)) = (gpu.hold(x)?, x.shape());
    // Each sum is split into as many parts as it takes to fill the card.
    let (count, parts, grid) = if of_rows {
        let across = rows.div_ceil(Grid::THREADS);
        let parts = (512 / across).min(cols / 64).max(1);
        (rows, parts, Grid::blocks(across, parts))
    } else {
        let parts = (2048 / cols).min(rows / 4096).max(1);
        (cols, parts, Grid::blocks(parts, cols.min(1 << 15)))
    };
    let kernel = if of_rows { Kernels::row_sums } else { Kernels::column_sums };
    let mut partial = gpu.matrix(parts, 2 * count)?;
    kernel(&Kernels::new(), &gpu.context, grid, a.view(), skip_nan, partial.view_mut())?;
    let partial = gpu.fetch(partial.view())?;
    let total = |col: usize| partial.column(col).iter().sum::<f64>();
    let mut sums = gpu.job().result(count, 1)?;
    for (index, sum) in sums.values_mut().iter_mut().enumerate() {
        *sum = total(2 * index) / if mean { total(2 * index + 1) } else { 1.0 };
    }
    Ok(sums)
}
