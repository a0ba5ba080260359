// Products of a dense matrix with a vector, summed in a given order. See order.rs. Each loop loads
// a batch of terms before it adds any, since the additions must wait for one another.

#define BATCH 32

// A thread owns a result. Without `x`, the terms are the matrix's own values.
KERNEL void sum_terms(In<double> a, bool is_transposed, Order order, In<double> x, Out<double> y) {
  Index terms = x.rows ? x.rows : a.cols, step = is_transposed ? 1 : a.stride;
  EACH(result, y.rows) {
    const double *start = is_transposed ? &a(0, result) : &a(result, 0);
    double sum = 0;
    for (Index first = 0; first < terms; first += BATCH) {
      double u[BATCH], v[BATCH];
#pragma unroll
      for (int k = 0; k < BATCH; k++) {
        bool is_term = first + k < terms;
        u[k] = is_term ? __ldg(start + (first + k) * step) : 0;
        v[k] = is_term && x.rows ? __ldg(&x(first + k)) : 1;
      }
#pragma unroll
      for (int k = 0; k < BATCH; k += 4) {
        if (order == Order::Fours) {
          double two = fma(u[k], v[k], u[k + 1] * v[k + 1]);
          sum += fma(u[k + 3], v[k + 3], fma(u[k + 2], v[k + 2], two));
        } else if (order == Order::Pairs) {
          sum += fma(u[k + 2], v[k + 2], u[k] * v[k]) + fma(u[k + 3], v[k + 3], u[k + 1] * v[k + 1]);
        } else {
#pragma unroll
          for (int at = k; at < k + 4; at++) {
            sum = order == Order::InTurn ? sum + u[at] * v[at] : fma(u[at], v[at], sum);
          }
        }
      }
    }
    y(result) = sum;
  }
}

// Four threads own a block of a column, a lane each. `sums` has a row for each column.
KERNEL void sum_blocks(In<double> a, In<double> x, Out<double> sums) {
  Index thread = blockIdx.x * (Index)THREADS + threadIdx.x;
  Index col = thread / 4 % sums.rows, block = thread / 4 / sums.rows;
  Index end = min(x.rows, (block + 1) * BLOCK);
  double sum = 0;
  for (Index first = block * BLOCK + thread % 4; first < end; first += 2 * BATCH) {
    double u[BATCH / 2], v[BATCH / 2];
#pragma unroll
    for (int k = 0; k < BATCH / 2; k++) {
      Index at = first + 4 * k;
      u[k] = at < end ? __ldg(&a(at, col)) : 0;
      v[k] = at < end ? __ldg(&x(at)) : 0;
    }
#pragma unroll
    for (int k = 0; k < BATCH / 2; k++) sum = fma(u[k], v[k], sum);
  }
  sum += __shfl_xor_sync(WHOLE_WARP, sum, 2);
  sum += __shfl_xor_sync(WHOLE_WARP, sum, 1);
  if (thread % 4 == 0 && block < sums.cols) sums(col, block) = sum;
}
