// Distances from the points `first..last` to all later ones, in condensed order from `out[0]`.
// A block owns TILE x TILE pairs, and a thread 4 x 4 of them. The tiles are numbered row by
// row, and a launch takes those from `first_tile` on.
KERNEL void __launch_bounds__(THREADS)
    distances(In<Real> points, Index first, Index last, Index first_tile, double power,
              Out<Real> out) {
  static_assert(TILE == 4 * 16, "16 x 16 threads cover a tile");
  Index n = points.rows, across = (n - first + TILE - 1) / TILE, tile = first_tile + blockIdx.x;
  Index i0 = first + TILE * (tile / across), j0 = first + TILE * (tile % across);
  if (j0 < i0) return;
  Distance pairs[4][4];
  add_tile<4>(pairs, points, i0, points, j0, (Real)power);
  Index origin = row_offset(first, n) + first + 1;
#pragma unroll
  for (int a = 0; a < 4; a++) {
    Index i = i0 + tile_place<Real>(threadIdx.x / 16, a);
#pragma unroll
    for (int b = 0; b < 4; b++) {
      Index j = j0 + tile_place<Real>(threadIdx.x % 16, b);
      if (i < last && i < j && j < n) {
        out(row_offset(i, n) + j - origin) = pairs[a][b].finish(points.cols, power);
      }
    }
  }
}
