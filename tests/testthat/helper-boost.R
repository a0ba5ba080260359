# Rows with every kind of predictor, and a response `y` of this family.
boost_data <- function(n, family = "gaussian", levels = 5) {
  gapped <- function(x) replace(x, runif(n) < 0.15, NA)
  data <- data.frame(
    a = rnorm(n),
    b = gapped(round(rnorm(n), 1)),
    f = gapped(factor(sample(sprintf("level %d", seq_len(levels)), n, TRUE))),
    text = sample(c("x", "y", "z"), n, TRUE),
    flag = gapped(runif(n) < 0.4),
    day = as.Date("2020-01-01") + sample(40, n, TRUE),
    w = runif(n, 0.5, 2),
    o = rnorm(n, sd = 0.3)
  )
  eta <- data$a /
    2 +
    is.na(data$b) +
    (data$f %in% levels(data$f)[c(TRUE, FALSE)]) -
    (data$text == "y")
  eta <- eta + data$o + (data$flag %in% TRUE) * (data$day > "2020-01-20")
  data$y <- switch(
    family,
    gaussian = eta + rnorm(n),
    binomial = rbinom(n, 1, plogis(eta - 1)),
    poisson = rpois(n, exp(eta))
  )
  data
}

# All that a fit has learnt.
learnt <- function(fit) unclass(fit)[c("intercept", "trees", "loss", "nrounds", "xlevels", "nobs")]

# Every way to send some rows to the right, with the missing ones on either side.
all_divisions <- function(x) {
  values <- sort(unique(x))
  sides <- if (is.factor(x) || is.character(x)) {
    choices <- expand.grid(rep(list(c(FALSE, TRUE)), length(values)))
    lapply(seq_len(nrow(choices)), function(k) x %in% values[unlist(choices[k, ])])
  } else {
    lapply(seq_along(values), function(k) x >= values[k] & !is.na(x))
  }
  c(sides, lapply(sides, `|`, is.na(x)))
}

# A tree by exhaustive search: each row's `value`, and the `gains` of the splits.
exhaustive_tree <- function(x, g, h, p, depth = 0) {
  step <- function(rows) {
    pull <- -sign(sum(g[rows])) * max(0, abs(sum(g[rows])) - p$alpha)
    most <- if (p$max_delta_step > 0) p$max_delta_step else Inf
    min(most, max(-most, pull / (sum(h[rows]) + p$lambda)))
  }
  loss <- function(rows) {
    if (!any(rows) || sum(h[rows]) < p$min_child_weight) {
      return(Inf)
    }
    w <- step(rows)
    sum(g[rows]) * w + (sum(h[rows]) + p$lambda) * w^2 / 2 + p$alpha * abs(w)
  }
  sides <- if (depth < p$max_depth) unlist(lapply(x, all_divisions), FALSE)
  gains <- vapply(sides, function(right) 2 * (loss(TRUE) - loss(right) - loss(!right)), 1)
  if (max(gains, 0) <= max(p$gamma, 1e-9)) {
    return(list(value = rep(p$eta * step(TRUE), length(g))))
  }
  right <- sides[[which.max(gains)]]
  children <- lapply(split(seq_along(g), right), function(rows) {
    exhaustive_tree(x[rows, , drop = FALSE], g[rows], h[rows], p, depth + 1)
  })
  list(
    value = unsplit(lapply(children, `[[`, "value"), right),
    gains = c(max(gains), unlist(lapply(children, `[[`, "gains"), use.names = FALSE))
  )
}

# `fit` must be of `y` in `data`, with the weights `w` and the offset `o`.
expect_exhaustive <- function(fit, data) {
  family <- fit$family
  p <- fit$parameters
  control <- glm.control(1e-14, 100)
  null <- suppressWarnings(glm(y ~ offset(o), family, data, data$w, control = control))
  eta <- unname(predict(null))
  for (round in seq_len(fit$nrounds)) {
    mu <- family$linkinv(eta)
    h <- data$w * family$variance(mu) * if (family$family == "poisson") exp(p$max_delta_step) else 1
    tree <- exhaustive_tree(data[fit$predictors$variable], data$w * (mu - data$y), h, p)
    eta <- eta + tree$value
    deviance <- sum(family$dev.resids(data$y, family$linkinv(eta), data$w)) / sum(data$w)
    testthat::expect_equal(
      sort(fit$trees$gain[fit$trees$round == round]),
      sort(c(tree$gains, NA_real_))
    )
    testthat::expect_equal(unname(predict(fit, data, nrounds = round)), eta)
    testthat::expect_equal(fit$loss$training[round], deviance)
  }
}
