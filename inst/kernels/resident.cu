// Arithmetic and sums on matrices that stay on the card. The numbers of the operations are their
// places in the lists of R/matrix-methods.R. A thread owns cells, unless a kernel says otherwise.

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
__device__ inline double operand(Block<double> values, double scalar, Index cell) {
  if (!values.rows) return scalar;
  if (cell < values.rows) return values(cell);
  return values(cell >> 32 ? cell % values.rows : (unsigned)cell % (unsigned)values.rows);
}

KERNEL void arithmetic(int operation, Block<double> a, double scalar_a, Block<double> b,
                       double scalar_b, Block<double> out) {
  EACH(cell, out.rows) {
    double x = operand(a, scalar_a, cell), y = operand(b, scalar_b, cell);
    out(cell) = operation == 0   ? x + y
                : operation == 1 ? x - y
                : operation == 2 ? x * y
                : operation == 3 ? x / y
                                 : power(x, y);
  }
}

__device__ inline double apply(int function, double x) {
  switch (function) {
  case 0: return fabs(x);
  case 1: return (x > 0) - (x < 0);
  case 2: return sqrt(x);
  case 3: return floor(x);
  case 4: return ceil(x);
  case 5: return trunc(x);
  case 6: return exp(x);
  case 7: return expm1(x);
  case 8: return log(x);
  case 9: return log1p(x);
  case 10: return log2(x);
  case 11: return log10(x);
  case 12: return cos(x);
  case 13: return sin(x);
  case 14: return tan(x);
  case 15: return acos(x);
  case 16: return asin(x);
  case 17: return atan(x);
  case 18: return cosh(x);
  case 19: return sinh(x);
  default: return tanh(x);
  }
}

// `made_nan` is set if a number gave NaN.
KERNEL void mathematics(int function, Block<double> a, Block<double> out, Block<int> made_nan) {
  EACH(cell, out.rows) {
    double x = a(cell), y = isnan(x) ? x : apply(function, x);
    out(cell) = y;
    if (isnan(y) && !isnan(x)) made_nan(0) = 1;
  }
}

// Sums, and counts of the values summed, for each column: one pair per block along x, which owns
// every gridDim.x-th run of rows. `parts` has a column for each sum and each count, alternating.
KERNEL void column_sums(Block<double> a, int skip_nan, Block<double> parts) {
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
KERNEL void row_sums(Block<double> a, int skip_nan, Block<double> parts) {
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
