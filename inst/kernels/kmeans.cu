// Lloyd's steps with R's bits. The blocks of row y work for start y, which has a column of labels and
// k columns of centres. `last_moves` has the last iteration in which a row of each start moved.

// A block finds a column's sum of squares about its mean, corrected for the rounding of that.
KERNEL void column_squares(In<double> x, Out<double> squares) {
  double sum = 0, gaps = 0, total = 0;
#pragma unroll 16
  for (Index row = threadIdx.x; row < x.rows; row += THREADS) sum += x(row, blockIdx.x);
  double mean = block_sum(sum) / x.rows;
#pragma unroll 16
  for (Index row = threadIdx.x; row < x.rows; row += THREADS) {
    double gap = x(row, blockIdx.x) - mean;
    gaps += gap, total += gap * gap;
  }
  gaps = block_sum(gaps), total = block_sum(total);
  if (threadIdx.x == 0) squares(blockIdx.x) = total - gaps * gaps / x.rows;
}

// Gives each row its nearest centre. A thread measures its OWN rows against GROUP centres at a time.
KERNEL void __launch_bounds__(THREADS, 2)
    assign(In<double> x, In<double> centres, unsigned iteration, Out<unsigned> labels,
           Out<unsigned> last_moves) {
  constexpr int GROUP = 8, DEPTH = 128;
  __shared__ __align__(16) double near[DEPTH][GROUP];
  int start = blockIdx.y, k = centres.cols / gridDim.y;
  if (last_moves(start) + 1 < iteration) return;
  Index first_row = blockIdx.x * (Index)(OWN * THREADS) + threadIdx.x;
  double least[OWN];
  unsigned nearest[OWN];
#pragma unroll
  for (int r = 0; r < OWN; r++) least[r] = INF, nearest[r] = 0;
  for (int first = 0; first < k; first += GROUP) {
    double sums[OWN][GROUP] = {};
    for (Index top = 0; top < x.cols; top += DEPTH) {
      int depth = min((Index)DEPTH, x.cols - top);
      __syncthreads();
      for (int cell = threadIdx.x; cell < depth * GROUP; cell += THREADS) {
        int cluster = first + cell / depth;
        near[cell % depth][cell / depth] =
            cluster < k ? centres(top + cell % depth, start * (Index)k + cluster) : INF;
      }
      __syncthreads();
#pragma unroll 2
      for (int col = 0; col < depth; col++) {
        double own[OWN];
#pragma unroll
        for (int r = 0; r < OWN; r++) own[r] = x(min(first_row + r * THREADS, x.rows - 1), top + col);
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
#pragma unroll
          for (int r = 0; r < OWN; r++) {
            double gap = own[r] - near[col][c];
            sums[r][c] += gap * gap;
          }
        }
      }
    }
#pragma unroll
    for (int c = 0; c < GROUP; c++) {
#pragma unroll
      for (int r = 0; r < OWN; r++) {
        if (sums[r][c] < least[r]) least[r] = sums[r][c], nearest[r] = first + c;
      }
    }
  }
  bool has_moved = false;
#pragma unroll
  for (int r = 0; r < OWN; r++) {
    Index row = first_row + r * THREADS;
    if (row >= x.rows) continue;
    has_moved |= iteration == 1 || labels(row, start) != nearest[r];
    labels(row, start) = nearest[r];
  }
  if (__syncthreads_or(has_moved) && threadIdx.x == 0) last_moves(start) = iteration;
}

// The labels that a warp looks through at a time, and the values that a block holds.
constexpr int STRETCH = 1024, HELD = 2048;

// Calls `visit(members, count)` on all threads with the rows of the block's cluster, in order and in
// runs.
template <class Visit> __device__ inline void each_run(In<unsigned> labels, Visit visit) {
  constexpr int WARPS = THREADS / 32, ROOM = 4096;
  __shared__ unsigned members[ROOM], counts[WARPS];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, held = 0;
  for (Index first = 0; first < labels.rows; first += WARPS * STRETCH) {
    // Lane j keeps which of the warp's j-th 32 rows are members.
    Index own = first + warp * STRETCH;
    unsigned found[32], bits = 0;
#pragma unroll
    for (int j = 0; j < 32; j++) {
      Index row = own + 32 * j + lane;
      found[j] = row < labels.rows ? labels(row, blockIdx.y) : ~0u;
    }
#pragma unroll
    for (int j = 0; j < 32; j++) {
      unsigned all = __ballot_sync(WHOLE_WARP, found[j] == blockIdx.x);
      bits = lane == j ? all : bits;
    }
    int through = __popc(bits);
    for (int step = 1; step < 32; step *= 2) {
      int earlier = __shfl_up_sync(WHOLE_WARP, through, step);
      through += lane >= step ? earlier : 0;
    }
    __syncthreads();
    if (lane == 31) counts[warp] = through;
    __syncthreads();
    int place = held + through - __popc(bits);
    for (int other = 0; other < WARPS; other++) {
      place += other < warp ? counts[other] : 0;
      held += counts[other];
    }
    for (;; place -= ROOM, held -= ROOM) {
      for (; bits && place < ROOM; bits &= bits - 1) members[place++] = own + 32 * lane + __ffs(bits) - 1;
      if (held < ROOM) break;
      __syncthreads();
      visit(members, ROOM);
      __syncthreads();
    }
  }
  __syncthreads();
  visit(members, held);
}

// Has all threads set `values` to `term(member, row)` for so many rows of some members.
template <class Term> __device__ inline void hold(double *values, int count, int rows, Term term) {
  double found[HELD / THREADS];
#pragma unroll
  for (int u = 0; u < HELD / THREADS; u++) {
    int cell = u * THREADS + threadIdx.x;
    if (cell < count * rows) found[u] = term(cell / rows, cell % rows);
  }
  __syncthreads();
#pragma unroll
  for (int u = 0; u < HELD / THREADS; u++) {
    if (u * THREADS + threadIdx.x < count * rows) values[u * THREADS + threadIdx.x] = found[u];
  }
  __syncthreads();
}

// Block x makes centre x the mean of its points. A thread adds one coordinate.
KERNEL void average(In<double> points, In<unsigned> labels, unsigned iteration,
                    In<unsigned> last_moves, Out<double> centres, Out<unsigned> sizes) {
  __shared__ double values[HELD];
  if (last_moves(blockIdx.y) < iteration) return;
  for (Index top = 0; top < points.rows; top += THREADS) {
    int rows = min((Index)THREADS, points.rows - top);
    double sum = 0;
    unsigned size = 0;
    each_run(labels, [&](const unsigned *members, int count) {
      for (int first = 0; first < count; first += HELD / rows) {
        int some = min(HELD / rows, count - first);
        hold(values, some, rows, [&](int member, int row) { return points(top + row, members[first + member]); });
        if (threadIdx.x >= rows) continue;
#pragma unroll 8
        for (int member = 0; member < some; member++) sum += values[member * rows + threadIdx.x];
      }
      size += count;
    });
    if (threadIdx.x < rows) centres(top + threadIdx.x, blockIdx.y * (Index)gridDim.x + blockIdx.x) = sum / size;
    if (threadIdx.x == 0) sizes(blockIdx.x, blockIdx.y) = size;
  }
}

// Block x finds the sum of squares of cluster x, which is one chain of additions.
KERNEL void add_squares(In<double> points, In<unsigned> labels, In<double> centres, Out<double> within) {
  __shared__ double values[HELD];
  const double *centre = &centres(0, blockIdx.y * (Index)gridDim.x + blockIdx.x);
  int most = max((Index)1, HELD / points.rows);
  double sum = 0;
  each_run(labels, [&](const unsigned *members, int count) {
    for (int first = 0; first < count; first += most) {
      for (Index top = 0; top < points.rows; top += HELD) {
        int some = min(most, count - first), rows = min((Index)HELD, points.rows - top);
        hold(values, some, rows, [&](int member, int row) {
          double gap = points(top + row, members[first + member]) - centre[top + row];
          return gap * gap;
        });
        if (threadIdx.x > 0) continue;
#pragma unroll 16
        for (int cell = 0; cell < some * rows; cell++) sum += values[cell];
      }
    }
  });
  if (threadIdx.x == 0) within(blockIdx.x, blockIdx.y) = sum;
}
