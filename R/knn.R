#' Exact nearest neighbours
#'
#' Finds the `k` nearest rows of a matrix to each of its rows, or to each row of
#' another, without a matrix of distances. The data need only fit in the
#' computer's memory, not the GPU's.
#'
#' Euclidean and Manhattan distances are those of [dist()], on x86-64 bit for
#' bit. The cosine distance is one less the cosine of two rows, and the
#' correlation distance one less their correlation. Rows at equal distances come
#' in the order of their numbers, on either device.
#'
#' The GPU is fastest for `k` up to 170 and any metric but Manhattan. With up to
#' about ten columns, a tree on the CPU often beats it.
#'
#' @param data A numeric matrix, data frame or [gpuMatrix()], with one point per
#'   row. Values must be finite.
#' @param query The points whose neighbours are wanted, with the same columns.
#'   Without it they are the rows of `data`, and a row is not its own neighbour,
#'   though its duplicates are. With `query = data` each row finds itself too, as
#'   uwot and Seurat expect.
#' @param k The number of neighbours.
#' @param metric One of `"euclidean"`, `"cosine"`, `"correlation"` and
#'   `"manhattan"`, or the start of one.
#' @return A list of two matrices with a row for each query, nearest first:
#'   `nn.index` has row numbers of `data`, and `nn.dist` the distances.
#' @seealso `vignette("cells", package = "gpurs")`
#' @examples
#' near <- gpuKnn(scale(USArrests), k = 3)
#' rownames(USArrests)[near$nn.index[1, ]]
#' @export
gpuKnn <- function(data, query = NULL, k = 10, metric = "euclidean") {
  entry_point({
    metric <- match_choice(metric, "metric", c("euclidean", "cosine", "correlation", "manhattan"))
    data <- as_points(data, "data")
    check_not_empty(data, "data")
    query <- if (!is.null(query)) check_query(as_points(query, "query"), data)
    k <- check_count(k, "k")
    most <- nrow(data) - is.null(query)
    if (k > most) {
      abort_argument("k", "is ", k, ", but there are only ", most, " rows to be neighbours")
    }
    naming_cells(checked(native_knn(data, query, k, metric)), list(data = data, query = query))
  })
}

check_query <- function(query, data) {
  if (ncol(query) != ncol(data)) {
    abort_shape("query", query, "must have the ", ncol(data), " columns of `data`")
  }
  names <- list(colnames(query), colnames(data))
  if (setequal(names[[1]], names[[2]]) && !identical(names[[1]], names[[2]])) {
    abort_argument("query", "has the columns of `data` in another order")
  }
  query
}
