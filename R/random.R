# The state of R's random numbers. It is NULL before the first is drawn.

random_seed <- function() globalenv()$.Random.seed

set_seed <- function(seed) {
  if (!is.null(seed)) {
    assign(".Random.seed", seed, globalenv()) # nolint: object_name_linter.
  } else if (!is.null(random_seed())) {
    rm(".Random.seed", envir = globalenv())
  }
}

keeping_seed <- function(expr) {
  seed <- random_seed()
  on.exit(set_seed(seed))
  expr
}
