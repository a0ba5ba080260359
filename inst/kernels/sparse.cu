// Products of a matrix in compressed rows with the columns of a dense one. Every sum is added in a
// fixed order. The grid's y runs over the dense columns.

#define MATRIX In<int> starts, In<int> indices, In<double> values
#define EACH_COLUMN(col, y) for (Index col = blockIdx.y; col < (y).cols; col += gridDim.y)

// The sum over each group of `lanes` neighbouring threads. The whole warp must call it.
__device__ inline double group_sum(double value, int lanes) {
  for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
  return value;
}

// A thread owns a row.
KERNEL void thread_per_row(MATRIX, In<double> x, Out<double> y) {
  EACH_CELL(row, col, y) {
    const double *column = &x(0, col);
    double sum = 0;
    int end = starts(row + 1);
#pragma unroll 4
    for (int at = starts(row); at < end; at++) sum += values(at) * __ldg(column + indices(at));
    y(row, col) = sum;
  }
}

// A warp owns a row, or `lanes` of its threads do if rows are short.
KERNEL void warp_per_row(MATRIX, int lanes, In<double> x, Out<double> y) {
  Index row = (blockIdx.x * (Index)THREADS + threadIdx.x) >> (__ffs(lanes) - 1);
  unsigned lane = threadIdx.x & (lanes - 1), first = 0, end = 0;
  if (row < y.rows) first = starts(row), end = starts(row + 1);
  EACH_COLUMN(col, y) {
    const double *column = &x(0, col);
    double sum = 0;
#pragma unroll 4
    for (unsigned at = first + lane; at < end; at += lanes) {
      sum += values(at) * __ldg(column + indices(at));
    }
    sum = group_sum(sum, lanes);
    if (lane == 0 && row < y.rows) y(row, col) = sum;
  }
}

// A warp owns a row. Its threads share the products, which the first adds in their order.
KERNEL void warp_in_turn(MATRIX, In<double> x, Out<double> y) {
  __shared__ double of_warps[THREADS / 32][128];
  double *products = of_warps[threadIdx.x / 32];
  Index row = (blockIdx.x * (Index)THREADS + threadIdx.x) / 32;
  if (row >= y.rows) return;
  double sum = 0;
  for (unsigned first = starts(row), end = starts(row + 1); first < end; first += 128) {
#pragma unroll
    for (unsigned k = threadIdx.x % 32; k < 128; k += 32) {
      if (first + k < end) products[k] = values(first + k) * __ldg(&x(indices(first + k)));
    }
    __syncwarp();
    unsigned count = threadIdx.x % 32 ? 0 : min(end - first, 128u);
#pragma unroll 16
    for (unsigned k = 0; k < count; k++) sum += products[k];
    __syncwarp();
  }
  if (threadIdx.x % 32 == 0) y(row) = sum;
}

// Lists each row's entries and then its end, and cuts that list into tiles. A thread owns a tile,
// and finds how many rows have ended before it.
KERNEL void cut_tiles(In<int> starts, Out<int> ended) {
  EACH(tile, ended.rows) {
    Index low = 0, high = starts.rows - 1;
    while (low < high) {
      Index middle = (low + high) / 2;
      if (starts(middle + 1) + middle < tile * TILE) low = middle + 1;
      else high = middle;
    }
    ended(tile) = low;
  }
}

// A block owns a tile. It writes its share of each row that ends there, and leaves in `carries` its
// share of the row that goes on.
KERNEL void balanced(MATRIX, In<int> ended, In<double> x, Out<double> carries,
                     Out<double> y) {
  __shared__ double products[TILE];
  Index tile = blockIdx.x, first_row = ended(tile), open_row = ended(tile + 1);
  Index first = tile * TILE - first_row;
  int count = min((tile + 1) * TILE - open_row, values.rows) - first;
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  EACH_COLUMN(col, y) {
    const double *column = &x(0, col);
    int index[TILE / THREADS];
    double value[TILE / THREADS];
#pragma unroll
    for (int k = 0; k < TILE / THREADS; k++) {
      int at = k * THREADS + threadIdx.x;
      if (at < count) index[k] = __ldcs(&indices(first + at)), value[k] = __ldcs(&values(first + at));
    }
#pragma unroll
    for (int k = 0; k < TILE / THREADS; k++) {
      int at = k * THREADS + threadIdx.x;
      if (at < count) products[at] = value[k] * __ldg(column + index[k]);
    }
    __syncthreads();
    // A thread sums a short row alone, and its warp shares a long one. If there are few rows they
    // are dealt round the warps.
    int place = open_row - first_row < THREADS / 2 ? lane * (THREADS / 32) + warp : threadIdx.x;
    for (Index base = first_row; base <= open_row; base += THREADS) {
      Index row = base + place;
      int from = 0, to = 0;
      if (row <= open_row) {
        from = max(starts(row) - first, (Index)0);
        to = row < open_row ? starts(row + 1) - first : count;
      }
      bool is_long = to - from > 64;
      double sum = 0;
      for (int at = from; at < to && !is_long; at++) sum += products[at];
      for (unsigned left = __ballot_sync(WHOLE_WARP, is_long); left; left &= left - 1) {
        int owner = __ffs(left) - 1;
        int begin = __shfl_sync(WHOLE_WARP, from, owner), end = __shfl_sync(WHOLE_WARP, to, owner);
        double part = 0;
        for (int at = begin + lane; at < end; at += 32) part += products[at];
        part = group_sum(part, 32);
        if (lane == owner) sum = part;
      }
      if (row < open_row) y(row, col) = sum;
      if (row == open_row) carries(tile, col) = sum;
    }
    __syncthreads();
  }
}

// A warp owns a tile. If a row is first left open there, it adds all of that row's carries.
KERNEL void add_carries(In<int> ended, In<double> carries, Out<double> y) {
  Index tile = (blockIdx.x * (Index)THREADS + threadIdx.x) / 32;
  if (tile >= carries.rows) return;
  Index row = ended(tile + 1);
  if (row == y.rows || (tile > 0 && ended(tile) == row)) return;
  EACH_COLUMN(col, y) {
    double sum = 0;
    for (Index at = tile + threadIdx.x % 32; at < carries.rows && ended(at + 1) == row; at += 32) {
      sum += carries(at, col);
    }
    sum = group_sum(sum, 32);
    if (threadIdx.x % 32 == 0) y(row, col) += sum;
  }
}

// Each warp writes the greatest length among the rows of its threads.
KERNEL void longest_rows(In<int> starts, Out<int> longest) {
  int most = 0;
  EACH(row, starts.rows - 1) most = max(most, starts(row + 1) - starts(row));
  for (int step = 16; step > 0; step /= 2) most = max(most, __shfl_xor_sync(WHOLE_WARP, most, step));
  if (threadIdx.x % 32 == 0) longest((blockIdx.x * THREADS + threadIdx.x) / 32) = most;
}
