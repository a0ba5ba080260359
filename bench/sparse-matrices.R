# Sparse matrices to time. The kernels see each one's columns as their rows.
requireNamespace("Matrix", quietly = TRUE)

# Column j has `lengths[j]` entries, one in each equal part of `span` rows around the diagonal.
spread_evenly <- function(lengths, span, rows = length(lengths)) {
  span <- pmin(rows, pmax(span, lengths))
  lengths <- as.integer(pmin(lengths, rows))
  first <- pmin(pmax(seq_along(lengths) - span %/% 2, 0), rows - span)
  step <- as.integer(span %/% pmax(lengths, 1))
  draws <- runif(1000003)
  x <- rep_len(draws, sum(lengths))
  i <- sequence(lengths, first, step) +
    as.integer(rep.int(step, lengths) * rep_len(draws[-(1:20)], length(x)))
  new(
    "dgCMatrix",
    Dim = as.integer(c(rows, length(lengths))),
    p = c(0L, cumsum(lengths)),
    i = i,
    x = x
  )
}

# A grid in which each point touches those within one step along every axis, or along one axis.
mesh <- function(entries, axes, corners) {
  side <- max(3, round((entries / if (corners) 3^axes else 2 * axes + 1)^(1 / axes)))
  line <- as(Matrix::bandSparse(side, k = -1:1), "dMatrix")
  along <- function(axis) {
    Reduce(Matrix::kronecker, replace(rep(list(Matrix::Diagonal(side)), axes), axis, list(line)))
  }
  if (corners) {
    Reduce(Matrix::kronecker, rep(list(line), axes))
  } else {
    Reduce(`+`, lapply(1:axes, along))
  }
}

between <- function(low, high) exp(runif(1, log(low), log(high)))

# Each makes a matrix of about so many entries.
sparse_kinds <- list(
  mesh = function(entries) mesh(min(entries, 3e6), sample(2:3, 1), runif(1) < 0.5),
  band = function(entries) {
    width <- round(between(2, min(300, sqrt(entries))))
    spread_evenly(rep(width, entries / width), width)
  },
  random = function(entries) {
    mean <- between(1.5, min(2000, sqrt(entries) / 2))
    spread_evenly(rpois(entries / mean, mean), Inf)
  },
  power_law = function(entries) {
    least <- between(1, 12)
    spread_evenly(floor(least * runif(entries / least / 4)^-between(0.5, 1)), Inf)
  },
  huge_rows = function(entries) {
    lengths <- rep(round(between(2, 20)), entries / 12)
    count <- round(between(1, 10))
    lengths[sample(length(lengths), count)] <- round(length(lengths) * between(0.05, 1))
    spread_evenly(lengths, Inf)
  }
)

real_matrices <- function() {
  found <- new.env()
  data("CAex", "KNex", "USCounties", "wrld_1deg", package = "Matrix", envir = found)
  files <- system.file("external", c("lund_a.mtx", "pores_1.mtx", "jgl009.mtx"), package = "Matrix")
  c(
    mget(c("CAex", "USCounties", "wrld_1deg"), found),
    KNex = found$KNex$mm,
    KNex_transposed = Matrix::t(found$KNex$mm),
    utm300 = Matrix::readHB(system.file("external", "utm300.rua", package = "Matrix")),
    setNames(lapply(files, Matrix::readMM), basename(files))
  )
}
