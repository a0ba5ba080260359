// Copies and rearrangements of dense matrices. A thread owns cells, unless a kernel says otherwise.

// Picks rows and columns of a resident matrix, standardises the columns, scales the rows, and
// converts to working precision. `standard` has what to subtract and what to divide by, in pairs.
KERNEL void gather(In<double> from, In<unsigned> rows, In<unsigned> cols, In<double> standard,
                   In<double> scale, Out<Real> to) {
  EACH_CELL(row, col, to) {
    Index i = rows.rows ? rows(row) : row, j = cols.rows ? cols(col) : col;
    double value = from(i, j);
    if (standard.rows) value = (value - standard(2 * j)) / standard(2 * j + 1);
    to(row, col) = scale.rows ? value * scale(i) : value;
  }
}

KERNEL void widen(In<Real> from, Out<double> to) {
  EACH_CELL(row, col, to) to(row, col) = from(row, col);
}

KERNEL void assign(In<Real> from, Out<Real> to) {
  EACH_CELL(row, col, to) to(row, col) = from(row, col);
}

KERNEL void fill(double diagonal, Out<Real> to) {
  EACH_CELL(row, col, to) to(row, col) = row == col ? diagonal : 0;
}

KERNEL void take_rows(In<Real> from, In<unsigned> rows, Out<Real> to) {
  EACH_CELL(row, col, to) to(row, col) = from(rows(row), col);
}

KERNEL void put_rows(In<Real> from, In<unsigned> rows, Out<Real> to) {
  EACH_CELL(row, col, from) to(rows(row), col) = from(row, col);
}

KERNEL void put_columns(In<Real> from, In<unsigned> cols, Out<Real> to) {
  EACH_CELL(row, col, from) to(row, cols(col)) = from(row, col);
}

// Multiplies what lies under each column's diagonal by its factor. A factor of zero clears it.
KERNEL void scale_below(In<double> factors, Out<Real> a) {
  EACH_CELL(row, col, a) {
    if (row > col) a(row, col) = factors(col) == 0 ? 0 : a(row, col) * factors(col);
  }
}

KERNEL void scale_columns(In<double> factors, Out<Real> a) {
  EACH_CELL(row, col, a) a(row, col) *= factors(col);
}

KERNEL void unsign_zeros(Out<Real> a) {
  EACH_CELL(row, col, a) a(row, col) += 0;
}

KERNEL void square_cells(Out<Real> a) {
  EACH_CELL(row, col, a) a(row, col) *= a(row, col);
}

// The sign of the first value that is `share` of the greatest or more in size. A block owns columns.
KERNEL void leading_signs(In<Real> a, double share, Out<double> signs) {
  for (Index col = blockIdx.x; col < a.cols; col += gridDim.x) {
    double most = 0;
    for (Index row = threadIdx.x; row < a.rows; row += THREADS) {
      most = fmax(most, fabs((double)a(row, col)));
    }
    double least = share * block_greatest(most);
    Index row = threadIdx.x;
    while (row < a.rows && !(fabs((double)a(row, col)) >= least)) row += THREADS;
    Index first = -block_greatest(-row);
    if (threadIdx.x == 0) signs(col) = first < a.rows && a(first, col) < 0 ? -1 : 1;
  }
}

// The top rows of some reflectors, in full. One whose scalar is zero does nothing, and becomes zero.
KERNEL void reflector_heads(In<Real> packed, In<double> tau, Out<Real> to) {
  EACH_CELL(row, col, to) {
    to(row, col) = row < col || tau(col) == 0 ? 0 : row == col ? 1 : packed(row, col);
  }
}

KERNEL void set_reciprocals(In<double> tau, Out<Real> to) {
  EACH(k, tau.rows) to(k, k) = tau(k) == 0 ? 1 : 1 / tau(k);
}

// Writes the transpose, or only its part under the diagonal. A block owns 32 x 32 tiles.
__device__ inline void transpose_tiles(In<Real> from, bool lower_only, Out<Real> to) {
  __shared__ Real tile[32][33];
  Index down = (to.rows + 31) / 32, tiles = down * ((to.cols + 31) / 32);
  int x = threadIdx.x % 32;
  for (Index t = blockIdx.x; t < tiles; t += gridDim.x) {
    Index row0 = t % down * 32, col0 = t / down * 32;
    if (lower_only && row0 < col0) continue;
    for (int y = threadIdx.x / 32; y < 32; y += THREADS / 32) {
      if (col0 + x < to.cols && row0 + y < to.rows) tile[y][x] = from(col0 + x, row0 + y);
    }
    __syncthreads();
    for (int y = threadIdx.x / 32; y < 32; y += THREADS / 32) {
      Index row = row0 + x, col = col0 + y;
      if (row < to.rows && col < to.cols && (!lower_only || row > col)) to(row, col) = tile[x][y];
    }
    __syncthreads();
  }
}

KERNEL void transpose(In<Real> from, Out<Real> to) { transpose_tiles(from, false, to); }

KERNEL void mirror(Out<Real> a) { transpose_tiles({a.start, a.rows, a.cols, a.stride}, true, a); }

// Sums of absolute values. Block (x, y) owns every gridDim.x-th run of rows in its columns.
KERNEL void absolute_sums(In<Real> a, Out<double> sums) {
  for (Index col = blockIdx.y; col < a.cols; col += gridDim.y) {
    double sum = 0;
    EACH(row, a.rows) sum += fabs(a(row, col));
    sum = block_sum(sum);
    if (threadIdx.x == 0) sums(blockIdx.x, col) = sum;
  }
}
