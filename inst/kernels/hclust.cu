// The merge loop of hierarchical clustering on a condensed matrix. hclust/cpu.rs states the rule.
//
// All blocks run at once and meet once per step, and meeting takes most of a step's time. So a step
// makes up to BATCH merges: those of the best rows, as long as they have no row in common. The rule
// would make the same ones, unless one of them changes what comes next. That is noticed, and the
// step is undone. A step without merges is a refresh, in which each block rescans one row.
//
// If IS_WINDOW, rows of size zero are absent, merges stop at a ceiling, and ties are noticed.

// A row's `neighbour` when its `bound` is only a lower bound. An urgent row must be rescanned
// before the next merge; the two kinds differ in how the new cluster ranks in a tie.
enum { STALE = -1, URGENT_AS_GONE = -2, URGENT_LAST = -3, DEAD = -4 };

__device__ inline Real linkage(Real beta, Real a, Real b, Real d, Real si, Real sj, Real sk) {
  switch (METHOD) {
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

// The nearest live row after `row`, found by the whole block. Row `special` ranks as `its_rank`.
__device__ inline Choice rescan(Out<Real> d, Out<int> neighbour, int row, int special,
                                int its_rank) {
  constexpr int AT_ONCE = 16;
  const Real *line = d.start + row_offset(row, neighbour.rows);
  Choice best = Choice::none();
  for (Index first = row + 1 + threadIdx.x; first < neighbour.rows; first += AT_ONCE * BLOCK_SIZE) {
    Real value[AT_ONCE];
    int state[AT_ONCE];
#pragma unroll
    for (int u = 0; u < AT_ONCE; u++) {
      Index k = min(first + u * BLOCK_SIZE, neighbour.rows - 1);
      value[u] = fresh(line[k]), state[u] = fresh(neighbour(k));
    }
#pragma unroll
    for (int u = 0; u < AT_ONCE; u++) {
      int k = min(first + u * BLOCK_SIZE, neighbour.rows - 1);
      if (state[u] != DEAD) best.keep(Choice::of(value[u], k == special ? its_rank : k, k));
    }
  }
  return block_best(best);
}

// Checks the distances, squares them for ward.D2, and finds each row's first neighbour. A block
// owns rows. `faulty` is lowered to the first pair without a finite distance, as row * n + column.
KERNEL void __launch_bounds__(BLOCK_SIZE)
    prepare(Out<Real> d, In<Real> size, Out<Real> bound, Out<int> neighbour,
            Out<unsigned long long> faulty) {
  constexpr int AT_ONCE = 8;
  Index n = neighbour.rows;
  for (Index row = blockIdx.x; row < n; row += gridDim.x) {
    if (IS_WINDOW && size(row) == 0) {
      if (threadIdx.x == 0) bound(row) = INF, neighbour(row) = DEAD;
      continue;
    }
    Real *line = d.start + row_offset(row, n);
    Choice best = Choice::none();
    int missing = NOBODY;
    for (Index first = row + 1 + threadIdx.x; first < n; first += AT_ONCE * BLOCK_SIZE) {
      Real value[AT_ONCE];
#pragma unroll
      for (int u = 0; u < AT_ONCE; u++) value[u] = line[min(first + u * BLOCK_SIZE, n - 1)];
#pragma unroll
      for (int u = 0; u < AT_ONCE; u++) {
        int k = first + u * BLOCK_SIZE;
        if (k >= n) break;
        if (!isfinite(value[u])) missing = min(missing, k);
        if (METHOD == Method::Ward2) line[k] = value[u] *= value[u];
        if (!IS_WINDOW || size(k) > 0) best.keep(Choice::of(value[u], k, k));
      }
    }
    if (missing != NOBODY && row * n + missing < fresh(faulty(0))) {
      atomicMin(&faulty(0), row * n + missing);
    }
    best = block_best(best);
    if (threadIdx.x == 0) bound(row) = best.value(), neighbour(row) = best.with;
  }
}

// The nearest live row to each, before or after it. A block owns a row.
KERNEL void __launch_bounds__(BLOCK_SIZE)
    nearest_rows(In<Real> d, In<Real> size, Out<double> least, Out<unsigned> found) {
  int row = blockIdx.x, n = size.rows;
  Choice best = Choice::none();
  for (int k = size(row) > 0 ? threadIdx.x : n; k < n; k += BLOCK_SIZE) {
    if (k == row || size(k) == 0) continue;
    best.keep(Choice::of(d(row_offset(min(row, k), n) + max(row, k)), k, k));
  }
  best = block_best(best);
  if (threadIdx.x == 0) least(row) = best.value(), found(row) = best.with;
}

struct Row {
  int state;
  Real bound, size;
};

struct Merge {
  int i, j;
  Real height, si, sj;
};

// The merges of one step, in order.
struct Batch {
  int count;
  Merge merges[BATCH];

  // The place of the merge that has this row, or else BATCH.
  __device__ int place_of(int row) const {
    int place = BATCH;
#pragma unroll
    for (int t = 0; t < BATCH; t++) {
      if (t < count && (row == merges[t].i || row == merges[t].j)) place = t;
    }
    return place;
  }
};

// What a thread learns of its rows in one step.
struct Findings {
  Choice best = Choice::none(), nearest[BATCH];
  // No row but the best has a lower key.
  Key second = ~0ull;
  // The rule agrees with this many of the merges.
  unsigned valid = BATCH;
  bool is_tied = false;

  // Another row is at these distances from the two of a merge.
  __device__ void watch(Real height, Real a, Real b) {
    is_tied |= IS_WINDOW && fmin(fabs(a - height), fabs(b - height)) <= TIE * height;
  }

  // Merge `t` has made a distance, and later merges must be lower than that.
  __device__ void note(const Batch &batch, int t, Real distance) {
#pragma unroll
    for (int later = 1; later < BATCH; later++) {
      bool is_passed = !(distance > batch.merges[later].height);
      if (later > t && later < batch.count && is_passed) valid = min(valid, later);
    }
  }
};

__device__ inline Choice offer(int k, Row row) {
  return Choice::of(row.state < STALE ? -INF : row.bound, k, row.state);
}

__device__ inline Real &cell(Out<Real> d, int n, int a, int b) {
  return d(row_offset(min(a, b), n) + max(a, b));
}

// Updates row `k` and its distances for each merge, and keeps the old ones in `saved` if they may be
// needed. If `k` is the first row of merge `own`, it does so only for the later merges, and also
// stands in for their rows in its own.
__device__ inline void update(Out<Real> d, Real beta, const Batch &batch, int k,
                              int own, Row &row, Out<Real> saved, Findings &found) {
  int n = saved.rows;
  bool is_member = own < BATCH;
  const Merge &mine = batch.merges[is_member ? own : 0];
  auto is_due = [&](int t) { return t < batch.count && (!is_member || t > own); };
  Real to_i[BATCH], to_j[BATCH], other_to_i[BATCH], other_to_j[BATCH];
#pragma unroll
  for (int t = 0; t < BATCH; t++) {
    if (!is_due(t)) continue;
    int i = batch.merges[t].i, j = batch.merges[t].j;
    to_i[t] = fresh(cell(d, n, k, i)), to_j[t] = fresh(cell(d, n, k, j));
    if (is_member) other_to_i[t] = fresh(cell(d, n, mine.j, i));
    if (is_member) other_to_j[t] = fresh(cell(d, n, mine.j, j));
  }
  Choice own_nearest = Choice::none();
#pragma unroll
  for (int t = 0; t < BATCH; t++) {
    if (!is_due(t)) continue;
    auto [i, j, height, si, sj] = batch.merges[t];
    Real a = to_i[t], b = to_j[t], size = row.size;
    if (batch.count > 1) saved(k, t) = a;
    if (is_member) {
      found.watch(mine.height, a, other_to_i[t]), found.watch(mine.height, b, other_to_j[t]);
      a = linkage(beta, a, other_to_i[t], mine.height, mine.si, mine.sj, si);
      b = linkage(beta, b, other_to_j[t], mine.height, mine.si, mine.sj, sj);
      size = mine.si + mine.sj;
      if (i > k) own_nearest.keep(Choice::of(a, i, i));
      if (j > k) own_nearest.keep(Choice::of(b, j, j));
      found.note(batch, own, a), found.note(batch, own, b);
    }
    found.watch(height, a, b);
    Real joined = cell(d, n, k, i) = linkage(beta, a, b, height, si, sj, size);
    bool may_tie = joined < a && joined <= b;
    found.note(batch, t, joined);
    if (k > i) {
      found.nearest[t].keep(Choice::of(joined, k, k));
      if (row.state == j) row.state = STALE;
    } else if (is_member) {
      // Its neighbour is not known yet, so the merge may only make it stale.
      if (may_tie) found.valid = min(found.valid, t);
    } else if (joined < row.bound) {
      row.bound = joined, row.state = i;
    } else if (row.state == i || row.state == j) {
      row.state = STALE;
    } else if (row.state == STALE && may_tie) {
      row.state = joined == b ? URGENT_AS_GONE : URGENT_LAST;
      found.valid = min(found.valid, t + 1);
    }
  }
#pragma unroll
  for (int t = 0; t < BATCH; t++) {
    if (t == own) found.nearest[t].keep(own_nearest);
  }
}

// One warp chooses up to `most` merges. Each thread has a `best` row, and all other rows' keys are at
// least `second`. Returns the very best row. `place` becomes that of the thread's row in the batch.
__device__ inline Choice choose(Choice best, Key second, int most, int &place, int &count) {
  Choice next = warp_best(best), first = next;
  if (most > 1) second = warp_least(second);
  for (count = 0; count < most && next.with >= 0 && (count == 0 || next.key < second);) {
    bool is_shared = next.rank == best.with || next.with == best.rank || next.with == best.with;
    if (count > 0 && __any_sync(WHOLE_WARP, place < BATCH && is_shared)) break;
    if (best.rank == next.rank) place = count;
    if (++count < most) next = warp_best(place < BATCH ? Choice::none() : best);
  }
  return first;
}

// Makes merges `done..until`, and leaves no row urgent. Warps own runs of 32 rows, dealt to the
// blocks in turn, and a thread keeps its first row in registers. `board` has two columns for each of
// BATCH + 2 exchanges. `saved` has a column for each merge of a batch, and one for the bounds. If no
// finite distance is left, or none up to a window's `ceiling`, the kernel stops, and the remaining
// entries of `pairs` keep their -1.
KERNEL void __launch_bounds__(BLOCK_SIZE, 1)
    merge(Out<Real> d, double beta, Out<Real> size, Out<Real> bound,
          Out<int> neighbour, Out<Real> saved, Out<int> saved_neighbour, Out<int4> board,
          Index done, Index until, double ceiling, Out<int> pairs, Out<Real> heights,
          Out<int> tied) {
  // The exchanges. That of SECOND also carries the number of valid merges, as its rank.
  enum { BEST, SECOND, NEAREST };
  __shared__ Choice of_warp[NEAREST + BATCH][BLOCK_SIZE / 32], of_all[NEAREST + BATCH], next;
  __shared__ Batch batch;
  // The clusters that the last batch made, their rows, and the other row of its last merge.
  __shared__ Row born[BATCH];
  __shared__ int born_at[BATCH], gone;
  int n = neighbour.rows, stride = gridDim.x * BLOCK_SIZE, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int first = (warp * gridDim.x + blockIdx.x) * 32 + lane;
  Row kept = first < n ? Row{neighbour(first), bound(first), size(first)} : Row{DEAD, 0, 0};
  auto owns = [&](int row) { return (row < stride ? row : row % stride) == first; };
  auto load = [&](int k) { return k == first ? kept : Row{neighbour(k), bound(k), size(k)}; };
  auto store = [&](int k, Row row) {
    neighbour(k) = row.state, bound(k) = row.bound;
    if (k == first) kept = row;
  };
  if (lane < NEAREST + BATCH) of_warp[lane][warp] = Choice::none();
  if (threadIdx.x == 0) batch.count = 0;
  __syncthreads();
  // After a batch is undone, the next has `most` merges. A step with a batch takes half as long again
  // as a single merge, and `gain` counts the halves that batches have saved of late. Ties and chains
  // make it negative, and single merges then follow for a while.
  constexpr int MOST_GAIN = 48, PAUSE = 128;
  int most = BATCH, gain = MOST_GAIN, single_steps = 0, last_i = -1, last_j = -1;
  bool is_undoing = false;

  for (unsigned round = 1;;) {
    Findings found;
#pragma unroll
    for (int t = 0; t < BATCH; t++) found.nearest[t] = Choice::none();
    int count = is_undoing ? 0 : batch.count;
    for (int k = first; k < n; k += stride) {
      Row row = load(k), before = row;
      int own = batch.place_of(k);
      if (row.state == DEAD && own == BATCH) continue;
      bool is_gone = own < BATCH && k == batch.merges[own].j;
      if (is_undoing) {
        for (int t = own < BATCH ? own + 1 : 0; t < batch.count && !is_gone; t++) {
          cell(d, n, k, batch.merges[t].i) = saved(k, t);
        }
        row.state = saved_neighbour(k), row.bound = saved(k, BATCH);
      } else if (count > 0) {
        if (count > 1) saved_neighbour(k) = row.state, saved(k, BATCH) = row.bound;
        if (is_gone) row.state = DEAD;
        if (!is_gone) update(d, beta, batch, k, own, row, saved, found);
      }
      if (row.state != before.state || row.bound != before.bound) store(k, row);
      if (is_undoing || own == BATCH) found.second = min(found.second, found.best.keep(offer(k, row)));
    }

    if (found.is_tied) tied(0) = 1;
    if (first - lane < n) {
      Choice best = warp_best(found.best);
      Key second = warp_least(found.best.rank == best.rank ? found.second : found.best.key);
      int valid = warp_min(found.valid);
      if (lane == 0) of_warp[BEST][warp] = best, of_warp[SECOND][warp] = {second, valid, 0};
#pragma unroll
      for (int t = 0; t < BATCH; t++) {
        if (t < count) found.nearest[t] = warp_best(found.nearest[t]);
        if (t < count && lane == 0) of_warp[NEAREST + t][warp] = found.nearest[t];
      }
    }
    __syncthreads();
    Choice share = Choice::none();
    Key second = ~0ull;
    if (warp < NEAREST + count) {
      Out<int4> posts = {&board(0, 2 * warp), board.rows, 2, board.stride};
      Choice part = of_warp[warp == SECOND ? BEST : warp][lane % (BLOCK_SIZE / 32)], own = warp_best(part);
      if (warp == SECOND) {
        Choice rest = of_warp[SECOND][lane % (BLOCK_SIZE / 32)];
        own = {warp_least(part.rank == own.rank ? rest.key : part.key), (int)warp_min(rest.rank), 0};
        exchange(own, posts, round++, [&](Choice post) {
          share.key = min(share.key, post.key), share.rank = min(share.rank, post.rank);
        });
        own = {warp_least(share.key), (int)warp_min(share.rank), 0};
      } else {
        if (warp == BEST && lane == 0) release();
        exchange(own, posts, round++, [&](Choice post) { second = min(second, share.keep(post)); });
        if (warp == BEST) acquire();
        if (warp != BEST) own = warp_best(share);
      }
      if (lane == 0) of_all[warp] = own;
    }
    __syncthreads();

    is_undoing = of_all[SECOND].rank < count;
    if (is_undoing) {
      most = of_all[SECOND].rank, gain -= 6;
      if (gain < 0) gain = 6, single_steps = PAUSE;
      continue;
    }
    if (count > 1) gain = min(gain + 2 * count - 3, MOST_GAIN);
    if (count > 0) most = single_steps > 0 ? 1 : BATCH, single_steps = max(single_steps - 1, 0);
    if (warp == 0) {
      if (lane < count) {
        Merge made = batch.merges[lane];
        Choice nearest = of_all[NEAREST + lane];
        int place = batch.place_of(nearest.with);
        bool is_stale = lane < place && place < BATCH;
        Row row = {is_stale ? STALE : nearest.with, (Real)nearest.value(), made.si + made.sj};
        born[lane] = row, born_at[lane] = made.i;
        second = min(second, share.keep(offer(made.i, row)));
        if (blockIdx.x == 0) {
          pairs(0, done + lane) = made.i, pairs(1, done + lane) = made.j;
          heights(done + lane) = made.height;
        }
        if (lane == count - 1) gone = made.j;
      }
      // The sizes travel while the choice is made.
      Real si = fresh(size(share.with >= 0 ? share.rank : 0)), sj = fresh(size(max(share.with, 0)));
      int room = min((Index)most, until - done - count), place = BATCH, chosen;
      if (IS_WINDOW) second = min(second, Choice::of(ceiling, 0, 0).key);
      Choice best = choose(share, min(second, of_all[SECOND].key), room, place, chosen);
      __syncwarp();
      if (lane == 0) next = best, batch.count = chosen;
      if (place < BATCH) {
        // Other blocks may not yet have written the sizes of the new clusters.
#pragma unroll
        for (int t = 0; t < BATCH; t++) {
          if (t < count && born_at[t] == share.rank) si = born[t].size;
          if (t < count && born_at[t] == share.with) sj = born[t].size;
        }
        batch.merges[place] = {share.rank, share.with, (Real)share.value(), si, sj};
      }
    }
    __syncthreads();

    for (int t = 0; t < count && first < n; t++) {
      if (owns(born_at[t])) store(born_at[t], born[t]), size(born_at[t]) = born[t].size;
    }
    if (count > 0) last_i = born_at[count - 1], last_j = gone;
    done += count;
    if (next.rank == NOBODY || (done == until && next.with >= STALE)) return;
    if (IS_WINDOW && next.value() > ceiling) return;
    if (batch.count > 0) continue;
    Choice pressing = Choice::none();
    for (int k = first; k < n; k += stride) {
      Row row = load(k);
      if (row.state < 0 && row.state != DEAD) pressing.keep(offer(k, row));
    }
    pressing = block_best(pressing);
    if (pressing.rank != NOBODY) {
      int row = pressing.rank, state = pressing.with;
      Choice best = rescan(d, neighbour, row, state == STALE ? -1 : last_i,
                           state == URGENT_LAST ? n : last_j);
      if (owns(row)) store(row, {best.with, (Real)best.value(), load(row).size});
    }
  }
}
