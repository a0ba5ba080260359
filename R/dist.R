metrics <- c("euclidean", "maximum", "manhattan", "canberra", "binary", "minkowski")

#' Distances between rows
#'
#' Equals [dist()], with its rules for missing and infinite values, and on x86-64
#' bit for bit. The result need only fit in the computer's memory, not the GPU's.
#' The GPU's powers are not R's, so Minkowski distances run on the CPU unless `p`
#' is 1 or float32 is allowed.
#'
#' @param points A numeric matrix, data frame or [gpuMatrix()], with one point
#'   per row.
#' @param method One of `"euclidean"`, `"maximum"`, `"manhattan"`,
#'   `"canberra"`, `"binary"` and `"minkowski"`, or the start of one.
#' @param p The power of the Minkowski distance.
#' @param diag,upper Whether printing shows the diagonal and the upper triangle.
#' @inheritParams gpuMatMult
#' @return An object of class `dist`.
#' @examples
#' gpuDist(USArrests[1:4, ], "manhattan")
#' @export
gpuDist <- function(
  points,
  method = "euclidean",
  p = 2,
  diag = FALSE,
  upper = FALSE,
  useSingle = FALSE
) {
  entry_point(distances(points, method, p, diag, upper, useSingle, match.call()))
}

distances <- function(points, method, p, diag, upper, single, call) {
  points <- as_number_matrix(points, "points")
  metric <- match_metric(method, "method", points)
  single <- allows_single(single, points)
  result <- checked(native_dist(points, metric, check_power(p, metric), single))
  attributes(result) <- list(
    Size = nrow(points),
    Labels = rownames(points),
    Diag = diag,
    Upper = upper,
    method = metric,
    p = if (metric == "minkowski") p,
    call = call,
    class = "dist"
  )
  result
}

match_metric <- function(method, name, points) {
  metric <- match_choice(method, name, metrics, c(euclidian = "euclidean"))
  if (metric == "binary" && !is_finite_throughout(points)) {
    points <- on_host(points)
    if (any(colSums(is.infinite(points)) > 0 & colSums(!is.na(points)) > 1)) {
      warn(gettext("treating non-finite values as NA", domain = "stats"))
    }
  }
  metric
}

check_power <- function(p, metric) {
  if (metric != "minkowski") {
    return(2)
  }
  check_number(p, "p", is.finite(p) && p > 0, "a positive, finite number")
}
