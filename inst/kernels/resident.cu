// Arithmetic, sums and assignment on matrices that stay on the card. A thread owns cells, unless a
// kernel says otherwise. Logical values are 0, 1 and NA.

__device__ inline double power(double x, double y) {
  if (y == 2) return x * x;
  if (x == 1 || y == 0) return 1;
  if (isnan(x) || isnan(y)) return x + y;
  if (x == 0) return y > 0 ? 0 : INF;
  // Where C has a limit for a negative base, R has none.
  if (x < 0 && (isinf(y) || (isinf(x) && y != floor(y)))) return INF - INF;
  return pow(x, y);
}

// x less the greatest multiple of y that does not pass it, or else that multiple's number. R has rules
// of its own for infinities and for quotients too large to count, so those raise the flag.
__device__ inline double divide_wholly(bool wants_rest, double x, double y, Out<int> is_delicate) {
  if (isnan(x) || isnan(y)) return x + y;
  if (y == 0 || isinf(y) || !(fabs(x / y) < 1e15)) is_delicate(0) = 1;
  double count = floor(x / y), rest = fma(-count, y, x), more = floor(rest / y);
  if (fabs(rest) < 1e-12 * fabs(y) && rest != 0 && fabs(count) > 1024) is_delicate(0) = 1;
  return wants_rest ? fma(-more, y, rest) : count + more;
}

__device__ inline double combine(Operator operation, double x, double y, Out<int> is_delicate) {
  bool is_known = !isnan(x) && !isnan(y);
  switch (operation) {
  case Operator::Add: return x + y;
  case Operator::Subtract: return x - y;
  case Operator::Multiply: return x * y;
  case Operator::Divide: return x / y;
  case Operator::Power: return power(x, y);
  case Operator::Remainder: return divide_wholly(true, x, y, is_delicate);
  case Operator::Quotient: return divide_wholly(false, x, y, is_delicate);
  case Operator::Equal: return is_known ? x == y : NA;
  case Operator::Unequal: return is_known ? x != y : NA;
  case Operator::Less: return is_known ? x < y : NA;
  case Operator::AtMost: return is_known ? x <= y : NA;
  case Operator::Greater: return is_known ? x > y : NA;
  case Operator::AtLeast: return is_known ? x >= y : NA;
  case Operator::And: return x == 0 || y == 0 ? 0 : is_known ? 1 : NA;
  case Operator::Or: return fabs(x) > 0 || fabs(y) > 0 ? 1 : is_known ? 0 : NA;
  }
  __trap();
  return NA;
}

// Dividing 32-bit integers is many times faster.
__device__ inline Index quotient(Index a, Index b) {
  return (a | b) >> 32 ? a / b : (unsigned)a / (unsigned)b;
}

__device__ inline double recycled(In<double> values, Index cell) {
  return values(cell < values.rows ? cell : cell - quotient(cell, values.rows) * values.rows);
}

// An operand's value for a cell of a result of so many rows.
__device__ inline double operand(In<double> values, Layout layout, double scalar, Index cell,
                                 Index rows) {
  if (layout == Layout::Scalar) return scalar;
  if (layout == Layout::Recycled) return recycled(values, cell);
  Index col = quotient(cell, rows);
  return layout == Layout::ByColumn || cell - col * rows == col ? values(col) : scalar;
}

// `out` is contiguous.
KERNEL void arithmetic(Operator operation, In<double> a, Layout layout_a, double scalar_a,
                       In<double> b, Layout layout_b, double scalar_b, Out<double> out,
                       Out<int> is_delicate) {
  EACH(cell, out.rows * out.cols) {
    out(cell) = combine(operation, operand(a, layout_a, scalar_a, cell, out.rows),
                        operand(b, layout_b, scalar_b, cell, out.rows), is_delicate);
  }
}

__device__ inline double apply(Function function, double x) {
  if (isnan(x) && function < Function::Not) return x;
  switch (function) {
  case Function::Abs: return fabs(x);
  case Function::Sign: return (x > 0) - (x < 0);
  case Function::Sqrt: return sqrt(x);
  case Function::Floor: return floor(x);
  case Function::Ceiling: return ceil(x);
  case Function::Trunc: return trunc(x);
  case Function::Round: return rint(x);
  case Function::Exp: return exp(x);
  case Function::Expm1: return expm1(x);
  case Function::Log: return log(x);
  case Function::Log1p: return log1p(x);
  case Function::Log2: return log2(x);
  case Function::Log10: return log10(x);
  case Function::Cos: return cos(x);
  case Function::Sin: return sin(x);
  case Function::Tan: return tan(x);
  case Function::Cospi: return cospi(x);
  case Function::Sinpi: return sinpi(x) + 0.0;
  case Function::Acos: return acos(x);
  case Function::Asin: return asin(x);
  case Function::Atan: return atan(x);
  case Function::Cosh: return cosh(x);
  case Function::Sinh: return sinh(x);
  case Function::Tanh: return tanh(x);
  case Function::Acosh: return acosh(x);
  case Function::Asinh: return asinh(x);
  case Function::Atanh: return atanh(x);
  case Function::Gamma: return x == 0 ? INF - INF : tgamma(x);
  case Function::Lgamma: return lgamma(x);
  case Function::Not: return isnan(x) ? NA : x == 0;
  case Function::IsNa: return isnan(x);
  case Function::IsNan: return isnan(x) && __double2loint(x) != __double2loint(NA);
  case Function::IsFinite: return isfinite(x);
  case Function::IsInfinite: return isinf(x);
  }
  __trap();
  return NA;
}

// `made_nan` is set if a number gave NaN.
KERNEL void mathematics(Function function, In<double> a, Out<double> out, Out<int> made_nan) {
  EACH(cell, out.rows) {
    double x = a(cell), y = apply(function, x);
    out(cell) = y;
    if (isnan(y) && !isnan(x)) made_nan(0) = 1;
  }
}

// Sets the cells where the listed rows and columns cross to the values, recycled.
KERNEL void put_block(In<double> values, In<unsigned> rows, In<unsigned> cols, Out<double> to) {
  for (Index col = blockIdx.y; col < cols.rows; col += gridDim.y) {
    EACH(row, rows.rows) to(rows(row), cols(col)) = recycled(values, row + col * rows.rows);
  }
}

KERNEL void put_where(double value, In<double> mask, Out<double> to) {
  EACH_CELL(row, col, to) {
    if (mask(row, col) == 1) to(row, col) = value;
  }
}
