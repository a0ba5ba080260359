// Boosted trees. ops/boost/ describes the table, the steps, the lists and the plan.

typedef longlong2 Pair;
typedef In<unsigned char> Table;

// The word of a row that holds this bit.
__device__ inline unsigned word_at(Table table, Index width, Index row, int bit) {
  return __ldg((const unsigned *)(table.start + row * width) + (bit >> 5));
}

__device__ inline unsigned code_in(unsigned word, int4 step) {
  return word >> (step.x & 31) & step.y;
}

// One if a row goes to the right.
__device__ inline unsigned turn(unsigned word, int4 step, In<unsigned> sets) {
  unsigned code = code_in(word, step);
  return __ldg(sets.start + step.z + code / 32) >> code % 32 & 1;
}

KERNEL void begin(In<double> offset, double intercept, Out<double> eta) {
  EACH(row, eta.rows) eta(row) = intercept + (offset.rows ? offset(row) : 0.0);
}

// A thread takes a row down every tree.
KERNEL void advance(Table table, Index width, In<int4> steps, In<unsigned> sets, In<double> values,
                    In<unsigned> roots, Out<double> eta) {
  EACH(row, eta.rows) {
    double sum = eta(row);
    for (int tree = 0; tree < roots.rows; tree++) {
      int4 step = __ldg(steps.start + roots(tree));
      while (step.y) {
        step = __ldg(steps.start + step.w + turn(word_at(table, width, row, step.x), step, sets));
      }
      sum += values(step.w);
    }
    eta(row) = sum;
  }
}

// A block owns a tile, and sums it in the order of objective.rs.
KERNEL void assess(Family family, double damping, double share, unsigned long long key,
                   In<double> eta, In<double> y, In<double> weights, Out<Pair> pairs,
                   Out<double> totals) {
  double sums[3] = {};
  Index end = min(eta.rows, (blockIdx.x + 1) * (Index)TILE);
#pragma unroll 4
  for (Index row = blockIdx.x * (Index)TILE + threadIdx.x; row < end; row += THREADS) {
    double at = eta(row), response = y(row), weight = weights.rows ? weights(row) : 1.0;
    double mean = at, slope = 1.0, loss = 0.5 * (at - response) * (at - response);
    if (family == Family::Binomial) {
      double odds = host_exp(-fabs(at)), greater = 1.0 / (1.0 + odds);
      mean = at < 0.0 ? odds * greater : greater;
      slope = fmax(odds * greater * greater, LEAST_CURVATURE);
      loss = host_ln(1.0 + odds) + (fmax(at, 0.0) - response * at);
    } else if (family == Family::Poisson) {
      slope = mean = host_exp(at);
      loss = mean - response * at;
    }
    double gradient = weight * (mean - response), curvature = weight * slope * damping;
    if (share < 1.0 && uniform(key + row) >= share) gradient = curvature = 0.0;
    if (pairs.rows) pairs(row) = {__double_as_longlong(gradient), __double_as_longlong(curvature)};
    sums[0] += weight * loss;
    sums[1] += fabs(gradient);
    sums[2] += curvature;
  }
  for (int k = 0; k < 3; k++) {
    double sum = block_sum(sums[k]);
    if (threadIdx.x == 0) totals(3 * blockIdx.x + k) = sum;
  }
}

KERNEL void fix(double gradient_scale, double curvature_scale, Out<Pair> pairs) {
  EACH(row, pairs.rows) {
    Pair pair = pairs(row);
    long long curvature = __longlong_as_double(pair.y) * curvature_scale;
    pairs(row) = {(long long)(__longlong_as_double(pair.x) * gradient_scale),
                  max(curvature, (long long)(pair.y > 0))};
  }
}

KERNEL void clear(Out<Pair> sums) { EACH(place, sums.rows) sums(place) = {0, 0}; }

// Some places of one node's span.
struct Tile {
  int node;
  unsigned begin, end;
};

__device__ inline Tile find_tile(In<int4> spans, int number, int tile_rows) {
  int node = 0;
  for (int count = spans.rows; count > 1; count -= count / 2) {
    if (spans(node + count / 2).z <= number) node += count / 2;
  }
  int4 span = spans(node);
  unsigned begin = span.x + (number - span.z) * tile_rows;
  return {node, begin, min(begin + tile_rows, (unsigned)(span.x + span.y))};
}

// Shared memory adds 32 bits natively and 64 only by retrying, so a sum there is two halves.
__device__ inline void add_halves(unsigned *low, long long value) {
  unsigned part = value, high = value >> 32;
  if (part) high += atomicAdd(low, part) > ~part;
  if (high) atomicAdd(low + SHARED_SUMS, high);
}

__device__ inline void add_pair(Pair *sum, Pair pair) {
  atomicAdd((unsigned long long *)&sum->x, pair.x);
  atomicAdd((unsigned long long *)&sum->y, pair.y);
}

// A block owns a tile and a group of words, and a thread owns one word of some of the rows.
// Neighbouring rows take their slots in different orders, so few threads meet at one sum.
KERNEL void __launch_bounds__(SUM_THREADS, 2)
    sum(Table table, Index width, In<Pair> pairs, In<unsigned> list, In<int4> spans, int tile_rows,
        In<int4> groups, In<int4> slots, Out<Pair> sums) {
  const int AT_ONCE = 4;
  __shared__ unsigned halves[4][SHARED_SUMS];
  int4 group = groups(blockIdx.x % (unsigned)groups.rows);
  Tile tile = find_tile(spans, blockIdx.x / (unsigned)groups.rows, tile_rows);
  Pair *own = &sums(group.z, tile.node);
  int shared = group.w <= SHARED_SUMS ? group.w : 0;
  for (int k = threadIdx.x; k < shared; k += SUM_THREADS) {
    halves[0][k] = halves[1][k] = halves[2][k] = halves[3][k] = 0;
  }
  __syncthreads();

  int lane = threadIdx.x / group.y, lanes = SUM_THREADS / group.y;
  int word = group.x + threadIdx.x % group.y;
  int4 slot[4];
#pragma unroll
  for (int k = 0; k < 4; k++) slot[k] = slots(4 * word + (k + lane) % 4);
  unsigned first = lane < lanes ? tile.begin + lane : tile.end;
  for (unsigned at = first; at < tile.end; at += AT_ONCE * lanes) {
    unsigned rows[AT_ONCE], words[AT_ONCE];
    Pair found[AT_ONCE];
#pragma unroll
    for (int r = 0; r < AT_ONCE; r++) {
      rows[r] = min(at + r * lanes, tile.end - 1);
      if (list.rows) rows[r] = __ldg(list.start + rows[r]);
    }
#pragma unroll
    for (int r = 0; r < AT_ONCE; r++) {
      words[r] = word_at(table, width, rows[r], slot[0].x);
      found[r] = __ldg(pairs.start + rows[r]);
    }
#pragma unroll
    for (int r = 0; r < AT_ONCE; r++) {
      if (at + r * lanes >= tile.end) break;
#pragma unroll
      for (int k = 0; k < 4; k++) {
        if (!slot[k].y) continue;
        unsigned place = slot[k].z + code_in(words[r], slot[k]);
        if (shared) {
          add_halves(&halves[0][place], found[r].x);
          add_halves(&halves[2][place], found[r].y);
        } else {
          add_pair(own + place, found[r]);
        }
      }
    }
  }
  __syncthreads();

  for (int k = threadIdx.x; k < shared; k += SUM_THREADS) {
    auto whole = [&](int low) {
      return (long long)((unsigned long long)halves[low + 1][k] << 32 | halves[low][k]);
    };
    Pair pair = {whole(0), whole(2)};
    if (pair.x | pair.y) add_pair(own + k, pair);
  }
}

// A block owns a tile, and a warp a run of it. The tile's rows keep their order, and take the next
// free places at the two ends of their node's span. `counts` has two numbers for each node.
KERNEL void divide(Table table, Index width, In<unsigned> list, In<int4> spans, In<int4> steps,
                   In<unsigned> sets, Out<unsigned> counts, Out<unsigned> next) {
  const int WARPS = THREADS / 32;
  __shared__ unsigned starts[2][WARPS];
  Tile tile = find_tile(spans, blockIdx.x, DIVIDED * THREADS);
  int4 step = steps(tile.node);
  unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  unsigned first = tile.begin + warp * 32 * DIVIDED + lane;
  unsigned rows[DIVIDED], words[DIVIDED], votes[2][DIVIDED], totals[2] = {};
#pragma unroll
  for (int r = 0; r < DIVIDED; r++) {
    rows[r] = min(first + 32 * r, tile.end - 1);
    if (list.rows) rows[r] = __ldg(list.start + rows[r]);
  }
#pragma unroll
  for (int r = 0; r < DIVIDED; r++) words[r] = word_at(table, width, rows[r], step.x);
#pragma unroll
  for (int r = 0; r < DIVIDED; r++) {
    unsigned side = first + 32 * r < tile.end ? turn(words[r], step, sets) : 2;
#pragma unroll
    for (int k = 0; k < 2; k++) {
      votes[k][r] = __ballot_sync(WHOLE_WARP, side == k);
      totals[k] += __popc(votes[k][r]);
    }
  }
  if (lane < 2) starts[lane][warp] = lane ? totals[1] : totals[0];
  __syncthreads();
  if (threadIdx.x < 2) {
    unsigned *own = starts[threadIdx.x], total = 0;
    for (int k = 0; k < WARPS; k++) total += own[k];
    unsigned before = atomicAdd(&counts(2 * tile.node + threadIdx.x), total);
    int4 span = spans(tile.node);
    unsigned place = span.x + (threadIdx.x ? span.y - before - total : before);
    for (int k = 0; k < WARPS; k++) {
      unsigned count = own[k];
      own[k] = place;
      place += count;
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < 2; k++) {
    unsigned place = starts[k][warp];
#pragma unroll
    for (int r = 0; r < DIVIDED; r++) {
      if (votes[k][r] >> lane & 1) next(place + __popc(votes[k][r] & ~(~0u << lane))) = rows[r];
      place += __popc(votes[k][r]);
    }
  }
}
