gaussian_matrix <- function(rows, cols) matrix(rnorm(rows * cols), rows, cols)

without_call <- function(x) {
  if (inherits(x, "dist")) {
    attr(x, "call") <- NULL
  } else {
    x$call <- NULL
  }
  x
}

expect_input_error <- function(code, pattern = NULL) {
  testthat::expect_error(code, pattern, class = "gpurs_error_input")
}

# Past the rank a decomposition holds rounding noise, in base R too.
without_noise <- function(decomposition) {
  aliased <- seq_len(ncol(decomposition$qr)) > decomposition$rank
  if (decomposition$rank < min(dim(decomposition$qr))) {
    decomposition$qr[seq_len(nrow(decomposition$qr)) > decomposition$rank, aliased] <- 0
    decomposition$qraux[aliased] <- 0
  }
  decomposition
}

# Compares every field. A reflection whose pivot is zero but for rounding may take either sign, so
# designed experiments are compared `up_to_signs`.
expect_same_fit <- function(ours, theirs, tolerance = 1e-8, up_to_signs = FALSE) {
  comparable <- function(fit) {
    fit <- without_call(fit)
    if (!is.null(fit$family)) {
      fit$family <- fit$family[c("family", "link")]
    }
    if (is.null(fit$qr)) {
      return(fit)
    }
    fit$qr <- without_noise(fit$qr)
    aliased <- seq_len(ncol(fit$qr$qr)) > fit$rank
    if (!is.null(fit$R)) {
      fit$R[aliased, aliased] <- 0
    }
    if (up_to_signs) {
      fit$qr <- list(crossprod(qr.R(fit$qr)), fit$qr$pivot, attributes(fit$qr$qr))
      fit$effects <- abs(fit$effects[seq_len(fit$rank)])
      if (!is.null(fit$R)) fit$R <- abs(fit$R)
    }
    fit
  }
  testthat::expect_equal(
    comparable(ours),
    comparable(theirs),
    tolerance = tolerance,
    ignore_formula_env = TRUE
  )
}

# The value and the warnings of some code, or NULL for the value if it fails.
outcome <- function(code) {
  warnings <- character()
  value <- withCallingHandlers(
    tryCatch(code, error = function(error) NULL),
    warning = function(warning) {
      warnings <<- c(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  )
  list(value = value, warnings = setdiff(warnings, "NaNs produced"))
}

expect_same_tree <- function(ours, theirs, label = NULL) {
  testthat::expect_identical(ours[c("merge", "order")], theirs[c("merge", "order")], label = label)
  testthat::expect_equal(without_call(ours), without_call(theirs), tolerance = 1e-12, label = label)
}

# Replays a tree on the full matrix: each merge must join a closest pair, at its distance.
expect_valid_tree <- function(tree, distances, method) {
  d <- as.matrix(distances)
  if (method == "ward.D2") {
    d <- d^2
  }
  diag(d) <- Inf
  size <- rep(1, nrow(d))
  home <- integer(nrow(tree$merge))
  worst <- 0
  for (step in seq_along(home)) {
    pair <- vapply(tree$merge[step, ], function(k) if (k < 0) -k else home[k], 1L)
    i <- home[step] <- pair[1]
    j <- pair[2]
    height <- tree$height[step]^(1 + (method == "ward.D2"))
    worst <- max(worst, abs(c(d[i, j], min(d)) - height) / max(height, 1e-300))
    d[i, ] <- d[, i] <- switch(
      method,
      single = pmin(d[i, ], d[j, ]),
      complete = pmax(d[i, ], d[j, ]),
      average = (size[i] * d[i, ] + size[j] * d[j, ]) / (size[i] + size[j]),
      mcquitty = (d[i, ] + d[j, ]) / 2,
      ((size[i] + size) * d[i, ] + (size[j] + size) * d[j, ] - size * d[i, j]) /
        (size[i] + size[j] + size)
    )
    d[j, ] <- d[, j] <- d[i, i] <- Inf
    size[i] <- size[i] + size[j]
  }
  testthat::expect_lt(worst, 1e-10)
}
