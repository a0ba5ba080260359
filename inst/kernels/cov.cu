// Covariances by R's own loops, in its order and its precision. No value may be infinite.
//
// A block owns a tile of SIDE x SIDE pairs of columns, and a thread one pair. `out` has the pairs
// with the columns of `y`, which is the part from `first` on of all of them. If that whole
// `is_symmetric`, tiles under its diagonal are left out.

static_assert(SIDE * SIDE == THREADS);

// Calls visit(a, b) on the values of this thread's two columns, row by row. `prepare(value, side,
// column)` has been applied to each.
template <class Prepare, class Visit>
__device__ inline void each_row(In<double> x, In<double> y, Prepare prepare, Visit visit) {
  __shared__ decltype(prepare(0.0, 0, 0)) left[SIDE][SIDE + 1], right[SIDE][SIDE + 1];
  int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
  Index i = min(blockIdx.x * (Index)SIDE + down, x.cols - 1);
  Index j = min(blockIdx.y * (Index)SIDE + down, y.cols - 1);
  for (Index first = 0; first < x.rows; first += SIDE) {
    Index row = min(first + across, x.rows - 1);
    double a = x(row, i), b = y(row, j);
    __syncthreads();
    left[across][down] = prepare(a, 0, i), right[across][down] = prepare(b, 1, j);
    __syncthreads();
    int count = min((Index)SIDE, x.rows - first);
    for (int k = 0; k < count; k++) visit(left[k][across], right[k][down]);
  }
}

template <class Visit>
__device__ inline void each_shared_row(In<double> x, In<double> y, Visit visit) {
  each_row(x, y, [](double value, int, Index) { return value; }, [&](double a, double b) {
    if (!isnan(a) && !isnan(b)) visit(Extended::of(a), Extended::of(b));
  });
}

__device__ inline bool is_left_out(bool is_symmetric, Index first) {
  return is_symmetric && blockIdx.x * (Index)SIDE >= first + (blockIdx.y + 1) * (Index)SIDE;
}

// A column whose mean is NaN has missing values.
KERNEL void __launch_bounds__(THREADS)
    of_all_rows(In<double> x, In<double> x_means, In<double> y, In<double> y_means,
                bool is_symmetric, Index first, Out<double> out) {
  if (is_left_out(is_symmetric, first)) return;
  Extended sum = Extended::zero();
  auto centred = [=](double value, int side, Index col) {
    return Extended::of(value) - Extended::of(side ? y_means(col) : x_means(col));
  };
  each_row(x, y, centred, [&](Extended a, Extended b) { sum = sum + a * b; });
  Index i = blockIdx.x * (Index)SIDE + threadIdx.x % SIDE, j = blockIdx.y * (Index)SIDE + threadIdx.x / SIDE;
  if (i >= out.rows || j >= out.cols) return;
  out(i, j) = isnan(x_means(i)) || isnan(y_means(j)) ? NA : (sum / Extended::of(x.rows - 1)).narrowed();
}

// With `is_scaled`, they are correlations.
KERNEL void __launch_bounds__(THREADS)
    of_shared_rows(In<double> x, In<double> y, bool is_scaled, bool is_symmetric, Index first,
                   Out<double> out) {
  if (is_left_out(is_symmetric, first)) return;
  Extended x_mean = Extended::zero(), y_mean = x_mean, xx = x_mean, yy = x_mean, xy = x_mean;
  int count = 0;
  each_shared_row(x, y, [&](Extended a, Extended b) { x_mean = x_mean + a, y_mean = y_mean + b, count++; });
  x_mean = x_mean / Extended::of(max(count, 1)), y_mean = y_mean / Extended::of(max(count, 1));
  each_shared_row(x, y, [&](Extended a, Extended b) {
    a = a - x_mean, b = b - y_mean, xy = xy + a * b;
    if (is_scaled) xx = xx + a * a, yy = yy + b * b;
  });
  Index i = blockIdx.x * (Index)SIDE + threadIdx.x % SIDE, j = blockIdx.y * (Index)SIDE + threadIdx.x / SIDE;
  if (i >= out.rows || j >= out.cols) return;
  out(i, j) = is_scaled   ? pearson_correlation(xy, xx, yy, count - 1)
              : count < 2 ? NA
                          : (xy / Extended::of(count - 1)).narrowed();
}
