// Arithmetic and sums on matrices that stay on the card. A thread owns cells, unless a kernel says
// otherwise.

__device__ inline double power(double x, double y) {
  if (y == 2) return x * x;
  if (x == 1 || y == 0) return 1;
  if (isnan(x) || isnan(y)) return x + y;
  if (x == 0) return y > 0 ? 0 : INF;
  // Where C has a limit for a negative base, R has none.
  if (x < 0 && (isinf(y) || (isinf(x) && y != floor(y)))) return INF - INF;
  return pow(x, y);
}

// An operand shorter than the result is recycled. One without rows is the scalar beside it.
__device__ inline double operand(In<double> values, double scalar, Index cell) {
  if (!values.rows) return scalar;
  if (cell < values.rows) return values(cell);
  return values(cell >> 32 ? cell % values.rows : (unsigned)cell % (unsigned)values.rows);
}

KERNEL void arithmetic(Operator operation, In<double> a, double scalar_a, In<double> b,
                       double scalar_b, Out<double> out) {
  EACH(cell, out.rows) {
    double x = operand(a, scalar_a, cell), y = operand(b, scalar_b, cell);
    out(cell) = operation == Operator::Add        ? x + y
                : operation == Operator::Subtract ? x - y
                : operation == Operator::Multiply ? x * y
                : operation == Operator::Divide   ? x / y
                                                  : power(x, y);
  }
}

__device__ inline double apply(Function function, double x) {
  switch (function) {
  case Function::Abs: return fabs(x);
  case Function::Sign: return (x > 0) - (x < 0);
  case Function::Sqrt: return sqrt(x);
  case Function::Floor: return floor(x);
  case Function::Ceiling: return ceil(x);
  case Function::Trunc: return trunc(x);
  case Function::Exp: return exp(x);
  case Function::Expm1: return expm1(x);
  case Function::Log: return log(x);
  case Function::Log1p: return log1p(x);
  case Function::Log2: return log2(x);
  case Function::Log10: return log10(x);
  case Function::Cos: return cos(x);
  case Function::Sin: return sin(x);
  case Function::Tan: return tan(x);
  case Function::Acos: return acos(x);
  case Function::Asin: return asin(x);
  case Function::Atan: return atan(x);
  case Function::Cosh: return cosh(x);
  case Function::Sinh: return sinh(x);
  case Function::Tanh: return tanh(x);
  }
  __trap();
  return NA;
}

// `made_nan` is set if a number gave NaN.
KERNEL void mathematics(Function function, In<double> a, Out<double> out, Out<int> made_nan) {
  EACH(cell, out.rows) {
    double x = a(cell), y = isnan(x) ? x : apply(function, x);
    out(cell) = y;
    if (isnan(y) && !isnan(x)) made_nan(0) = 1;
  }
}

// Sums, and counts of the values summed, for each column: one pair per block along x, which owns
// every gridDim.x-th run of rows. `parts` has a column for each sum and each count, alternating.
KERNEL void column_sums(In<double> a, bool skip_nan, Out<double> parts) {
  for (Index col = blockIdx.y; col < a.cols; col += gridDim.y) {
    double sum = 0, count = 0;
#pragma unroll 4
    EACH(row, a.rows) {
      double value = a(row, col);
      if (!(skip_nan && isnan(value))) sum += value, count++;
    }
    sum = block_sum(sum), count = block_sum(count);
    if (threadIdx.x == 0) parts(blockIdx.x, 2 * col) = sum, parts(blockIdx.x, 2 * col + 1) = count;
  }
}

// The same for each row. A thread owns a row's values in every gridDim.y-th column.
KERNEL void row_sums(In<double> a, bool skip_nan, Out<double> parts) {
  EACH(row, a.rows) {
    double sum = 0, count = 0;
#pragma unroll 4
    for (Index col = blockIdx.y; col < a.cols; col += gridDim.y) {
      double value = a(row, col);
      if (!(skip_nan && isnan(value))) sum += value, count++;
    }
    parts(blockIdx.y, 2 * row) = sum, parts(blockIdx.y, 2 * row + 1) = count;
  }
}
