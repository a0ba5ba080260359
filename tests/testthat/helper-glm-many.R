# What glm() makes of one column, laid out as gpuGlmMany() lays out a fit. `arguments` are those of
# the call of gpuGlmMany().
glm_of_column <- function(arguments, role, column, terms) {
  arguments[[role]] <- NULL
  if (role == "resamples") {
    arguments$weights <- (if (is.null(arguments$weights)) 1 else arguments$weights) * column
  } else if (role == "responses") {
    arguments$data$response <- column
    arguments$formula <- update(arguments$formula, response ~ .)
  } else {
    arguments$data$predictor <- as.double(column)
    arguments$formula <- terms(update(arguments$formula, ~ . + predictor), keep.order = TRUE)
  }
  # With an offset, glm() goes on to fit the null model, which may fail or warn by itself.
  is_first <- TRUE
  arguments$method <- function(...) {
    on.exit(is_first <<- FALSE)
    if (is_first) glm.fit(...) else list(converged = TRUE)
  }
  said <- character()
  fit <- withCallingHandlers(try(do.call(glm, arguments), TRUE), warning = function(warning) {
    said <<- c(said, conditionMessage(warning))
    invokeRestart("muffleWarning")
  })
  if (inherits(fit, "try-error")) {
    return(NULL)
  }
  summary <- suppressWarnings(summary(fit))
  c(
    fit[c("deviance", "df.residual", "rank", "iter", "converged")],
    list(
      coefficients = unname(coef(fit)[terms]),
      se = unname(sqrt(diag(summary$cov.scaled))[terms]),
      dispersion = summary$dispersion,
      said = unique(said)
    )
  )
}

# Calls gpuGlmMany() with the arguments, and compares each fit with glm()'s. Returns the fits.
# `scale` is the size of a coefficient that has not diverged.
expect_loop_of_glm <- function(..., tolerance = 1e-7, scale = 1, label = NULL) {
  arguments <- list(...)
  role <- intersect(c("responses", "predictors", "resamples"), names(arguments))
  fits <- suppressWarnings(do.call(gpuGlmMany, arguments))
  values <- as.matrix(arguments[[role]])
  terms <- rownames(coef(fits))
  for (k in seq_len(ncol(values))) {
    expected <- glm_of_column(arguments, role, values[, k], terms)
    info <- paste(label, "fit", k)
    testthat::expect_identical(is.na(fits$failure[[k]]), !is.null(expected), info = info)
    if (!is.null(expected) && !expected$converged) {
      # Rounding may steer such a fit, so that glm() gives another for another order of the rows.
      backwards <- list(subset = rev(arguments$subset %or% seq_len(nrow(values))))
      again <- glm_of_column(replace(arguments, "subset", backwards), role, values[, k], terms)
      if (!isTRUE(all.equal(again, expected, tolerance = 1e-5))) next
    }
    if (max(abs(c(0, expected$coefficients)), na.rm = TRUE) > 1e6 * scale) {
      testthat::expect_gt(max(abs(coef(fits)[, k]), na.rm = TRUE), 1e3)
      next
    }
    if (is.null(expected)) {
      testthat::expect_true(all(is.na(c(coef(fits)[, k], fits$se[, k], fits$deviance[k]))), info)
      next
    }
    found <- lapply(fits[setdiff(names(expected), "said")], function(part) {
      unname(if (is.matrix(part)) part[, k] else part[k])
    })
    # Where estimates run off to infinity, glm() itself keeps few digits of them.
    is_wild <- !expected$converged ||
      any(expected$se > 100 * sqrt(expected$dispersion), na.rm = TRUE)
    near <- all.equal(found, expected[names(found)], tolerance = if (is_wild) 1e-4 else tolerance)
    testthat::expect(isTRUE(near), paste(info, toString(near)))
    said <- grep("^(glm.fit|step size|non-integer (#|counts))", expected$said, value = TRUE)
    ours <- setdiff(strsplit(fits$warning[[k]], "; ")[[1]], NA)
    testthat::expect_identical(sort(ours), sort(said), info = info)
  }
  invisible(fits)
}

# Every native family, each with every link that suits it.
many_families <- function() {
  with_links <- function(family, links) lapply(links, function(link) family(link = link))
  shares <- c("logit", "probit", "cauchit", "cloglog", "log")
  counts <- list("log", "sqrt", "identity", power(1 / 3))
  quasi_of <- function(variance, link) do.call(quasi, list(link, variance))
  c(
    with_links(gaussian, c("identity", "log", "inverse")),
    with_links(binomial, shares),
    with_links(quasibinomial, shares[1:2]),
    with_links(poisson, counts),
    with_links(quasipoisson, counts[1:2]),
    with_links(Gamma, c("inverse", "log", "identity")),
    with_links(inverse.gaussian, c("1/mu^2", "log")),
    Map(quasi_of, c("constant", "mu", "mu^2", "mu^3"), c("sqrt", "log", "log", "inverse")),
    list(quasi_of("mu(1-mu)", "logit")),
    if (requireNamespace("MASS", quietly = TRUE)) {
      with_links(function(link) MASS::negative.binomial(2.5, link), c("log", "sqrt"))
    }
  )
}

# The arguments of a random call.
random_many_call <- function(family, role, count = 5) {
  n <- sample(c(45, 130, 300, 700), 1)
  maybe <- function(value, chance = 0.4) if (runif(1) < chance) value
  data <- data.frame(x = runif(n), year = 1990 + 30 * runif(n), g = sample(letters[1:3], n, TRUE))
  data$twice <- 2 * data$x - 1
  data$x[maybe(sample(n, 3))] <- NA
  draw <- function() {
    level <- 1 + 0.3 * data$twice * runif(1)
    if (grepl("^(quasi)?binomial", family$family) || identical(family$varfun, "mu(1-mu)")) {
      rbinom(n, 1, 0.35 * level)
    } else if (grepl("poisson|Negative", family$family) || identical(family$varfun, "mu")) {
      rpois(n, 4 * level)
    } else {
      rgamma(n, 12, 4 / level)
    }
  }
  data$y <- draw()
  values <- replicate(
    count,
    switch(role, responses = draw(), predictors = rbinom(n, 2, 0.3), resamples = rpois(n, 1))
  )
  values[sample(n, 4), 1] <- NA
  values[data$g == sample(letters[1:3], 1), 2] <- if (role == "resamples") 0L else NA
  if (role == "predictors") {
    values[, 3] <- sample(0:2, 1)
    values[, 4] <- if (runif(1) < 0.5) as.integer(data$g == "b") else values[, 4] + 1000L
  }
  terms <- c("x", maybe("g", 0.7), maybe("year"), maybe("twice"), maybe("x:g", 0.2))
  arguments <- list(
    formula = reformulate(terms, if (role != "responses") "y", runif(1) < 0.8 || !"g" %in% terms),
    family = family,
    data = data,
    weights = maybe(sample(0:3, n, TRUE, c(1, 3, 3, 3))),
    offset = maybe(runif(n) / 100),
    subset = maybe(sample(n, n - 5, runif(1) < 0.3), 0.3),
    control = maybe(list(epsilon = 10^-sample(c(4, 6, 10), 1), maxit = sample(c(2, 30), 1)), 0.3)
  )
  arguments[[role]] <- if (runif(1) < 0.5) values + 0 else values
  Filter(Negate(is.null), arguments)
}

# How many fits `code` makes one at a time.
count_alone <- function(code) {
  count <- 0
  tracer <- as.call(list(function() count <<- count + 1))
  suppressMessages(trace("fit_alone", tracer, where = asNamespace("gpurs"), print = FALSE))
  on.exit(suppressMessages(untrace("fit_alone", where = asNamespace("gpurs"))))
  force(code)
  count
}

# What a result has found, without how it was called.
many_values <- function(fits) fits[setdiff(names(fits), c("call", "family"))]
