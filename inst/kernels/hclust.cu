// The merge loop of hierarchical clustering on a condensed matrix. hclust/cpu.rs states the rule.
//
// All blocks run at once and meet once per step. A step is either a merge, in which a thread
// updates the rows it owns, or a refresh, in which each block rescans its most pressing row.

#define NOBODY 0x7fffffff

// A row's `neighbour` when its `bound` is only a lower bound. An urgent row must be rescanned
// before the next merge; the two kinds differ in how the new cluster ranks in a tie.
enum { STALE = -1, URGENT_AS_GONE = -2, URGENT_LAST = -3, DEAD = -4 };

__device__ inline Real linkage(Method method, Real beta, Real a, Real b, Real d, Real si, Real sj,
                               Real sk) {
  switch (method) {
  case Method::Single: return a < b ? a : b;
  case Method::Complete: return a > b ? a : b;
  case Method::Average: return (si * a + sj * b) / (si + sj);
  case Method::McQuitty: return (a + b) / 2;
  case Method::Median: return ((a + b) - d / 2) / 2;
  case Method::Centroid: return (si * a + sj * b - si * sj * d / (si + sj)) / (si + sj);
  case Method::Flexible: return (1 - beta) * ((a + b) / 2) + beta * d;
  case Method::FlexibleGroup:
    return (1 - beta) * ((si * a + sj * b) / (si + sj)) + beta * d;
  default: return ((si + sk) * a + (sj + sk) * b - sk * d) / (si + sj + sk);
  }
}

// Ordered by `key`, then `rank`. The key is the value's bits, arranged to compare as integers.
struct __align__(16) Choice {
  unsigned long long key;
  int rank, with;

  __device__ static Choice none() { return {~0ull, NOBODY, STALE}; }
  __device__ static Choice of(double value, int rank, int with) {
    if (!(value < INF)) return none();
    long long bits = __double_as_longlong(value + 0.0);
    return {(unsigned long long)(bits ^ (bits >> 63 | 1ll << 63)), rank, with};
  }
  __device__ double value() const {
    if (rank == NOBODY) return INF;
    return __longlong_as_double(key ^ (~((long long)key >> 63) | 1ll << 63));
  }
  __device__ void keep(Choice other) {
    if (other.key < key || (other.key == key && other.rank < rank)) *this = other;
  }
};

__device__ inline unsigned warp_min(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(WHOLE_WARP, value);
#else
  for (int step = 16; step > 0; step /= 2) value = min(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  return value;
#endif
}

__device__ inline Choice warp_best(Choice mine) {
  unsigned high = warp_min(mine.key >> 32);
  unsigned low = warp_min(mine.key >> 32 == high ? (unsigned)mine.key : ~0u);
  unsigned long long key = (unsigned long long)high << 32 | low;
  int rank = warp_min(mine.key == key ? mine.rank : NOBODY);
  int winner = __ffs(__ballot_sync(WHOLE_WARP, mine.key == key && mine.rank == rank)) - 1;
  return {key, rank, __shfl_sync(WHOLE_WARP, mine.with, winner)};
}

// Gives every thread of the block the best of each of N choices.
template <int N> __device__ inline void block_best(Choice (&mine)[N]) {
  __shared__ Choice of_warp[N][TEAM / 32];
  __syncthreads();
#pragma unroll
  for (int c = 0; c < N; c++) {
    mine[c] = warp_best(mine[c]);
    if (threadIdx.x % 32 == 0) of_warp[c][threadIdx.x / 32] = mine[c];
  }
  __syncthreads();
#pragma unroll
  for (int c = 0; c < N; c++) mine[c] = warp_best(of_warp[c][threadIdx.x % (TEAM / 32)]);
}

// Another block may have written the value, so it is read from the shared cache.
template <class T> __device__ inline T fresh(const T &value) { return __ldcg(&value); }

// The nearest live row after `row`, found by the whole block. Row `special` ranks as `its_rank`.
__device__ inline Choice rescan(Out<Real> d, Out<int> neighbour, int row, int special,
                                int its_rank) {
  const Real *line = d.start + row_offset(row, neighbour.rows);
  Choice best[1] = {Choice::none()};
  for (Index first = row + 1 + threadIdx.x; first < neighbour.rows; first += 8 * TEAM) {
    Real value[8];
    int state[8];
#pragma unroll
    for (int u = 0; u < 8; u++) {
      Index k = min(first + u * TEAM, neighbour.rows - 1);
      value[u] = fresh(line[k]), state[u] = fresh(neighbour(k));
    }
#pragma unroll
    for (int u = 0; u < 8; u++) {
      int k = min(first + u * TEAM, neighbour.rows - 1);
      if (state[u] != DEAD) best[0].keep(Choice::of(value[u], k == special ? its_rank : k, k));
    }
  }
  block_best(best);
  return best[0];
}

// Checks the distances, squares them for ward.D2, and finds each row's first neighbour. A block
// owns rows. `faulty` is lowered to the first pair without a finite distance, as row * n + column.
KERNEL void __launch_bounds__(TEAM)
    prepare(Out<Real> d, Method method, Out<Real> bound, Out<int> neighbour,
            Out<unsigned long long> faulty) {
  Index n = neighbour.rows;
  for (Index row = blockIdx.x; row < n; row += gridDim.x) {
    Real *line = d.start + row_offset(row, n);
    Choice best[1] = {Choice::none()};
    for (Index k = row + 1 + threadIdx.x; k < n; k += TEAM) {
      Real value = line[k];
      if (!isfinite(value) && row * n + k < fresh(faulty(0))) atomicMin(&faulty(0), row * n + k);
      if (method == Method::Ward2) line[k] = value = value * value;
      best[0].keep(Choice::of(value, k, k));
    }
    block_best(best);
    if (threadIdx.x == 0) bound(row) = best[0].value(), neighbour(row) = best[0].with;
  }
}

// Waits for all blocks, after which each sees what the others wrote.
__device__ inline void meet(unsigned *arrivals, unsigned meetings) {
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrivals, 1);
    while (*(volatile unsigned *)arrivals < meetings * gridDim.x) {}
    __threadfence();
  }
  __syncthreads();
}

// Makes merges `done..until`, and leaves no row urgent. Warps own runs of 32 rows, dealt to the
// blocks in turn. `board` holds two choices per block, twice over, so that a block that runs ahead
// does not overwrite what others still read. `arrivals` starts at zero. If no finite distance is
// left the kernel stops, and the remaining entries of `pairs` keep their -1.
KERNEL void __launch_bounds__(TEAM, 1)
    merge(Out<Real> d, Method method, double beta, Out<Real> size, Out<Real> bound,
          Out<int> neighbour, Out<int4> board, Out<unsigned> arrivals, Index done,
          Index until, Out<int> pairs, Out<Real> heights) {
  int n = neighbour.rows, stride = gridDim.x * TEAM;
  int first = (threadIdx.x / 32 * gridDim.x + blockIdx.x) * 32 + threadIdx.x % 32;
  auto owns = [&](int row) { return row % stride == first; };
  auto offer = [&](int row, Real value, int state) {
    return Choice::of(state < STALE ? -INF : value, row, state);
  };
  // Rows i and j are the last merged. While `merging`, this step is their merge.
  int i = -1, j = -1;
  Real height = 0;
  bool merging = false;

  for (unsigned step = 1;; step++) {
    // The best row, the nearest neighbour of the new cluster, and the best row that needs a rescan.
    Choice best[3] = {Choice::none(), Choice::none(), Choice::none()};
    Real si = merging ? fresh(size(i)) : 0, sj = merging ? fresh(size(j)) : 0;
    for (int k = first; k < n; k += stride) {
      int state = neighbour(k);
      Real least = bound(k);
      if (state == DEAD || (merging && (k == i || k == j))) continue;
      if (merging) {
        Real &to_i = d(k < i ? row_offset(k, n) + i : row_offset(i, n) + k);
        Real a = fresh(to_i), b = fresh(d(k < j ? row_offset(k, n) + j : row_offset(j, n) + k));
        Real joined = linkage(method, beta, a, b, height, si, sj, size(k));
        int before = state;
        to_i = joined;
        if (k > i) {
          best[1].keep(Choice::of(joined, k, k));
          if (state == j) state = STALE;
        } else if (joined < least) {
          bound(k) = least = joined, state = i;
        } else if (state == i || state == j) {
          state = STALE;
        } else if (state == STALE && joined < a && joined <= b) {
          state = joined == b ? URGENT_AS_GONE : URGENT_LAST;
        }
        if (state != before) neighbour(k) = state;
      }
      best[0].keep(offer(k, least, state));
      if (state < 0) best[2].keep(offer(k, least, state));
    }
    if (merging && owns(j)) neighbour(j) = DEAD;
    block_best(best);

    int4 *posts = &board(0, step % 2);
    if (threadIdx.x == 0) {
      posts[2 * blockIdx.x] = *(int4 *)&best[0];
      posts[2 * blockIdx.x + 1] = *(int4 *)&best[1];
    }
    meet(arrivals.start, step);
    Choice all[2] = {Choice::none(), Choice::none()};
    if (threadIdx.x < gridDim.x) {
      *(int4 *)&all[0] = fresh(posts[2 * threadIdx.x]);
      *(int4 *)&all[1] = fresh(posts[2 * threadIdx.x + 1]);
    }
    block_best(all);

    if (merging) {
      // Others read the new size in the next step, perhaps before its owner could write it, so
      // every block writes the same value for itself.
      if (threadIdx.x == 0 || owns(i)) size(i) = si + sj;
      if (owns(i)) bound(i) = all[1].value(), neighbour(i) = all[1].with;
      all[0].keep(Choice::of(all[1].value(), i, all[1].with));
      __syncthreads();
    }

    Choice next = all[0];
    if (next.rank == NOBODY || (done == until && next.with >= STALE)) return;
    merging = next.with >= 0;
    if (merging) {
      i = next.rank, j = next.with, height = next.value();
      if (first == 0) pairs(0, done) = i, pairs(1, done) = j, heights(done) = height;
      done++;
    } else if (best[2].rank != NOBODY) {
      int row = best[2].rank, state = best[2].with;
      Choice found = rescan(d, neighbour, row, state == STALE ? -1 : i, state == URGENT_LAST ? n : j);
      if (owns(row)) bound(row) = found.value(), neighbour(row) = found.with;
    }
  }
}
