//! The kernels of `resident.cu`, and the names of what they compute.

use gpurs_array::named;
use gpurs_cuda::{Choice, In, Out, Prelude, kernels};

named! {
    /// The members of R's Ops group that take two operands.
    pub enum Operator {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Power = "^",
        Remainder = "%%",
        Quotient = "%/%",
        Equal = "==",
        Unequal = "!=",
        Less = "<",
        AtMost = "<=",
        Greater = ">",
        AtLeast = ">=",
        And = "&",
        Or = "|",
    }
}

named! {
    /// The functions of one value that have a kernel.
    pub enum Function {
        Abs = "abs",
        Sign = "sign",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceiling = "ceiling",
        Trunc = "trunc",
        Round = "round",
        Exp = "exp",
        Expm1 = "expm1",
        Log = "log",
        Log1p = "log1p",
        Log2 = "log2",
        Log10 = "log10",
        Cos = "cos",
        Sin = "sin",
        Tan = "tan",
        Cospi = "cospi",
        Sinpi = "sinpi",
        Acos = "acos",
        Asin = "asin",
        Atan = "atan",
        Cosh = "cosh",
        Sinh = "sinh",
        Tanh = "tanh",
        Acosh = "acosh",
        Asinh = "asinh",
        Atanh = "atanh",
        Gamma = "gamma",
        Lgamma = "lgamma",
        /// This and the later ones also give an answer for NaN.
        Not = "!",
        IsNa = "is.na",
        IsNan = "is.nan",
        IsFinite = "is.finite",
        IsInfinite = "is.infinite",
    }
}

named! {
    /// How an operand's values cover the result.
    pub enum Layout {
        /// Down the columns, again and again.
        Recycled = "recycled",
        /// One for each column.
        ByColumn = "by column",
        /// One for each cell of the diagonal, and a scalar for all other cells.
        Diagonal = "diagonal",
        /// The scalar alone.
        Scalar = "scalar",
    }
}

kernels! {
    pub struct Kernels<T> in ["resident.cu"];
    fn arithmetic(
        operator: Choice<Operator>,
        a: In, layout_a: Choice<Layout>, scalar_a: f64,
        b: In, layout_b: Choice<Layout>, scalar_b: f64,
        out: Out, is_delicate: Out<i32>,
    );
    fn mathematics(function: Choice<Function>, a: In, out: Out, made_nan: Out<i32>);
    fn put_block(values: In, rows: In<u32>, cols: In<u32>, to: Out);
    fn put_where(value: f64, mask: In, to: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        static DECLARED: std::sync::LazyLock<Prelude> = std::sync::LazyLock::new(|| {
            Prelude::default().declare::<Operator>().declare::<Function>().declare::<Layout>()
        });
        Self::with(DECLARED.clone())
    }
}
