// Reduces a matrix to an upper bidiagonal one by LAPACK's reflections, in LAPACK's layout.
//
// Step k reflects column k from the left, and then row k from the right. The blocks own the columns
// in turn, and each step writes a column once: the right reflection of the step before is applied
// along with this step's left one. The same pass sums the columns by their values in row k, which is
// the product that the next right reflection needs, but for a factor.

constexpr int WARPS = BLOCK_SIZE / 32;

// The columns of `steps`, which has a row for each step.
enum Found { DIAGONAL, BESIDE, LEFT_TAU, RIGHT_TAU, LEFT_FACTOR, RIGHT_FACTOR };
// The columns of `squares`, which has each block's part of the sum for a reflection's tail.
enum Tail { OF_COLUMN, OF_ROW };

__device__ inline double warp_sum(double value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
  return value;
}

// The reflection that clears a tail. Its vector is a one, and then the tail times `factor`.
struct Reflection {
  double beta, tau = 0, factor = 0;

  // A whole warp adds up the first `count` parts of the tail's squares.
  __device__ Reflection(double head, const double *squares, Index count) : beta(head) {
    double sum = 0;
    for (Index part = threadIdx.x % 32; part < count; part += 32) sum += squares[part];
    sum = warp_sum(sum);
    // A tail whose squares lose digits is far under the rounding of a matrix that is in range.
    if (sum < 1e-280) return;
    beta = -copysign(sqrt(head * head + sum), head);
    tau = (beta - head) / beta, factor = 1 / (head - beta);
  }
};

struct Reduction {
  Out<Real> a;
  Out<double> steps, squares;
  // Each block's sum of its columns, and the whole matrix times the right reflection's vector.
  Out<double> sums, image;
  unsigned *arrivals, due;

  // Afterwards each block sees what all have written.
  __device__ void wait_for_all() {
    due += gridDim.x;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(arrivals, 1);
      while (*(volatile unsigned *)arrivals < due) {}
      __threadfence();
    }
    __syncthreads();
  }

  // Ends step k - 1: finds its right reflection and that one's `image`, and applies it to column k.
  __device__ void reflect_next_column(Index k) {
    __shared__ double of_warp[WARPS][32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    bool is_inside = k > 0 && k < a.cols;
    Index owners = is_inside ? min((Index)gridDim.x, a.cols - k) : 0;
    Reflection right(is_inside ? a(k - 1, k) : 0, &squares(0, OF_ROW), owners);
    double square = 0;
    for (Index top = k + 32 * (Index)blockIdx.x; top < a.rows; top += 32 * (Index)gridDim.x) {
      Index i = min(top + lane, a.rows - 1);
      double sum = 0;
#pragma unroll 5
      for (Index owner = warp; owner < owners; owner += WARPS) sum += sums(i, owner);
      __syncthreads();
      of_warp[warp][lane] = sum;
      __syncthreads();
      if (top + lane >= a.rows) continue;
      if (warp == 1 && k > 0) a(i, k - 1) *= steps(k - 1, LEFT_FACTOR);
      if (warp == 0 && k < a.cols) {
        for (int other = 1; other < WARPS; other++) sum += of_warp[other][lane];
        image(i) = a(i, k) + right.factor * sum;
        double value = a(i, k) = a(i, k) - right.tau * image(i);
        if (i > k) square += value * value;
      }
    }
    square = warp_sum(square);
    if (threadIdx.x == 0) squares(blockIdx.x, OF_COLUMN) = square;
    if (threadIdx.x == 0 && blockIdx.x == 0 && is_inside) {
      steps(k - 1, BESIDE) = right.beta;
      steps(k - 1, RIGHT_TAU) = right.tau, steps(k - 1, RIGHT_FACTOR) = right.factor;
    }
  }

  // Applies that right reflection and the left one of step k to the columns after k, one for each
  // warp at a time. The owners are counted from that of column k + 1.
  __device__ void reflect_own_columns(Index k) {
    // What a column loses of the image and of column k, and its weight in the sum.
    __shared__ double of_image[WARPS], of_pivot[WARPS], weight[WARPS], dots[WARPS];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Index blocks = gridDim.x, owner = (blockIdx.x + blocks - (k + 1) % blocks) % blocks;
    Reflection left(a(k, k), &squares(0, OF_COLUMN), blocks);
    if (threadIdx.x == 0 && blockIdx.x == 0) {
      steps(k, DIAGONAL) = left.beta, steps(k, LEFT_TAU) = left.tau, steps(k, LEFT_FACTOR) = left.factor;
    }
    double right_factor = k ? steps(k - 1, RIGHT_FACTOR) : 0, right_tau = k ? steps(k - 1, RIGHT_TAU) : 0;
    double square = 0;
    for (Index first = k + 1 + owner; first < a.cols; first += WARPS * blocks) {
      // Where there are few columns, several warps share each.
      int count = min((Index)WARPS, (a.cols - 1 - first) / blocks + 1), shares = WARPS / count;
      auto column = [=](int slot) { return first + slot * blocks; };
      auto right_value = [&](Index j) { return k ? a(k - 1, j) * right_factor : 0; };
      if (warp < count * shares) {
        Index j = column(warp % count);
        double lost = right_tau * right_value(j), dot = 0;
#pragma unroll 4
        for (Index i = k + 1 + warp / count * 32 + lane; i < a.rows; i += 32 * shares) {
          dot += a(i, k) * (a(i, j) - lost * image(i));
        }
        dot = warp_sum(dot);
        if (lane == 0) dots[warp] = dot;
      }
      __syncthreads();
      if (threadIdx.x < count) {
        Index j = column(lane);
        double dot = 0, value = right_value(j), lost = right_tau * value;
        for (int share = 0; share < shares; share++) dot += dots[share * count + lane];
        double top = a(k, j) - lost * image(k), along = left.tau * (top + left.factor * dot);
        if (k) a(k - 1, j) = value;
        top = a(k, j) = top - along;
        of_image[lane] = lost, of_pivot[lane] = along * left.factor, weight[lane] = j > k + 1 ? top : 0;
        square += weight[lane] * weight[lane];
      }
      __syncthreads();
      for (Index i = k + 1 + threadIdx.x; i < a.rows; i += BLOCK_SIZE) {
        double sum = first == k + 1 + owner ? 0 : sums(i, owner), own_image = image(i), pivot = a(i, k);
        // A batch is fetched before any of it is written, so that the reads overlap.
        constexpr int BATCH = 8;
        for (int slot = 0; slot < count; slot += BATCH) {
          Real values[BATCH];
#pragma unroll
          for (int u = 0; u < BATCH; u++) values[u] = slot + u < count ? a(i, column(slot + u)) : 0;
#pragma unroll
          for (int u = 0; u < BATCH; u++) {
            if (slot + u >= count) break;
            double value = values[u] - of_image[slot + u] * own_image - of_pivot[slot + u] * pivot;
            a(i, column(slot + u)) = value;
            sum += value * weight[slot + u];
          }
        }
        sums(i, owner) = sum;
      }
    }
    square = warp_sum(square);
    if (threadIdx.x == 0) squares(owner, OF_ROW) = square;
  }
};

// Takes the steps from `done` to before `until`. One past the last column only ends the one before.
// All blocks must run at once, and `arrivals` starts as zero.
KERNEL void __launch_bounds__(BLOCK_SIZE)
    reduce(Out<Real> a, Index done, Index until, Out<double> steps, Out<double> squares,
           Out<double> sums, Out<double> image, Out<unsigned> arrivals) {
  Reduction all{a, steps, squares, sums, image, arrivals.start, 0};
  for (Index k = done; k < until; k++) {
    all.reflect_next_column(k);
    if (k == a.cols) return;
    all.wait_for_all();
    all.reflect_own_columns(k);
    all.wait_for_all();
  }
}
