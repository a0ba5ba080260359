# Loops of small fits. Each of these takes the frame of one call, and gives R's very object sooner:
# the arithmetic is R's own, and only its checks and its bookkeeping are shorter. See `quick` in
# replacement().

# The locals by which a call gives `value`, if there is one.
giving <- function(value) if (!is.null(value)) list(.result = function() value)

# For lm() and glm(), whose own code runs with these in place of some helpers.
quick_fit <- function(frame) {
  # A copy of the function may have been given helpers of someone else's.
  if (identical(parent.env(frame), parent.env(quick_helpers))) {
    parent.env(frame) <- quick_helpers
  }
  NULL
}

frame_response <- function(data, type) {
  y <- if (attr(attr(data, "terms"), "response")) .subset2(data, 1L)
  if (is.null(y) || !is.null(attributes(y)) || !(is.double(y) || (type == "any" && is.atomic(y)))) {
    return(stats::model.response(data, type))
  }
  `names<-`(y, attr(data, "row.names"))
}

# From so many, the fit is gpurs's own.
least_fit_operations <- 3e6

# Whether R's own QR is to fit `y` to `x`, and will find nothing wrong with them.
is_small_problem <- function(x, y) {
  is_small <- is.matrix(x) && nrow(x) * (ncol(x)^2 + 50) < least_fit_operations
  is_usual <- is_small && (acceleration$state == "usual" || !is_forced())
  is_vector <- is.double(y) && !is.object(y) && is.null(dim(y))
  is_usual && is_vector && is.finite(sum(y)) && is_finite_throughout(x)
}

# For lm(). Its errors come from lm.fit(), which is why that is called under its own name.
quick_least_squares <- function(x, y, offset, singular.ok, ...) {
  p <- dim(x)[2L]
  is_plain_call <- is.null(offset) && !...length() && length(x)
  solved <- if (is_plain_call && is_small_problem(x, y)) stats::.lm.fit(x, y)
  if (!identical(solved$rank, p)) {
    lm.fit <- stats::lm.fit
    return(lm.fit(x, y, offset = offset, singular.ok = singular.ok, ...))
  }
  columns <- dimnames(x)[[2L]]
  labels <- character(length(y))
  labels[seq_len(p)] <- columns
  list(
    coefficients = `names<-`(solved$coefficients, columns),
    residuals = solved$residuals,
    effects = `names<-`(solved$effects, labels),
    rank = p,
    fitted.values = y - solved$residuals,
    assign = attr(x, "assign"),
    qr = `class<-`(solved[c("qr", "qraux", "pivot", "tol", "rank")], "qr"),
    df.residual = length(y) - p
  )
}

quick_helpers <- list2env(
  parent = asNamespace("stats"),
  list(
    .getXlevels = function(terms, frame) frame_levels(terms, frame),
    model.response = frame_response,
    structure = function(x, ...) {
      if (identical(...names(), "class")) `class<-`(x, ..1) else structure(x, ...)
    },
    is.empty.model = function(x) !length(attr(x, "factors")) && !attr(x, "intercept"),
    lm.fit = quick_least_squares,
    model.weights = function(x) .subset2(x, "(weights)"),
    model.offset = function(x) {
      is_offset <- !is.null(.subset2(x, "(offset)")) || length(attr(attr(x, "terms"), "offset"))
      if (is_offset) stats::model.offset(x)
    },
    model.extract = function(frame, component) {
      is_there <- !is.null(.subset2(frame, paste0("(", component, ")")))
      if (is_there) do.call(stats::model.extract, list(frame, component))
    }
  )
)

is_new_formula <- function(formula) {
  class <- oldClass(formula)
  (identical(class, "formula") || identical(class, c("terms", "formula"))) &&
    is.environment(attr(formula, ".Environment")) &&
    is.null(attr(formula, "predvars"))
}

is_plain_data <- function(data) {
  if (is.object(data)) {
    is.data.frame(data)
  } else {
    is.null(data) || is.environment(data) || is.vector(data, "list")
  }
}

quick_frame <- function(frame) {
  given <- eval(frame_arguments, frame)
  formula <- given$formula
  data <- given$data
  if (!is_new_formula(formula) || !is_plain_data(data)) {
    return(NULL)
  }
  action <- action_name(if (is.null(given$action)) default_na_action(data) else given$action[[1L]])
  if (is.null(action) || !is_flag(given$drops)) {
    return(NULL)
  }
  terms <- if (inherits(formula, "terms")) formula else stats::terms.formula(formula, data = data)
  env <- attr(formula, ".Environment")
  # An error in the user's code tells of these calls, as it does in R.
  predvars <- attr(terms, "variables")
  values <- eval(predvars, data, env)
  extras <- given$extras
  extras <- if (length(extras) > 1L) eval(extras, data, env) else list()
  rows <- if (is.list(data)) .row_names_info(data, 0L)
  is_named <- length(names(extras)) == length(extras) && all(nzchar(names(extras)))
  found <- if (is_named) simple_frame(terms, values, extras, rows, action, given$drops)
  giving(found) %or% list(eval = evaluated(list(values, extras)))
}

# What a call of model.frame() is given, or NULL if it has a subset or levels to keep.
frame_arguments <- quote(
  if (!missing(formula) && missing(subset) && is.null(xlev)) {
    list(
      formula = formula,
      data = data,
      action = if (!missing(na.action)) list(na.action),
      drops = drop.unused.levels,
      extras = substitute(list(...))
    )
  }
)

action_name <- function(action) {
  for (name in c("na.omit", "na.exclude", "na.pass")) {
    if (identical(action, name) || (is.function(action) && identical(action, own_function(name)))) {
      return(name)
    }
  }
}

# An eval() whose first calls give the `values` that are known already.
evaluated <- function(values) {
  function(expr, envir, enclos) {
    if (!length(values)) {
      return(eval(expr, envir, enclos))
    }
    value <- values[[1L]]
    values <<- values[-1L]
    value
  }
}

quick_design <- function(frame) {
  if (eval(quote(missing(data)), frame)) {
    return(NULL)
  }
  terms <- frame$object
  if (!identical(oldClass(terms), c("terms", "formula"))) {
    terms <- if (inherits(terms, c("lm", "formula"))) stats::terms(terms, data = frame$data)
  }
  data <- frame$data
  if (is.null(terms) || !is.data.frame(data)) {
    return(NULL)
  }
  if (is.null(attr(data, "terms"))) {
    # Should R's own code go on, it has the frame, and the terms that a dot stood for.
    object <- frame$object <- if (identical(oldClass(frame$object), "formula")) {
      terms
    } else {
      frame$object
    }
    xlev <- frame$xlev
    data <- frame$data <- stats::model.frame(object, data, xlev = xlev)
  }
  given <- frame$contrasts.arg
  is_given <- is.null(given) || (is.list(given) && length(unique(names(given))) == length(given))
  if (is_given && has_variables_of(data, terms) && .row_names_info(data, 2L)) {
    giving(simple_design(terms, data, given, 2^27))
  }
}

# Whether the leading columns of a model frame are the variables of some terms, in their order.
has_variables_of <- function(data, terms) {
  if (
    identical(names(attr(terms, "dataClasses")), names(data)) &&
      identical(attr(data, "terms"), terms)
  ) {
    return(length(data) >= length(attr(terms, "variables")) - 1L)
  }
  names <- variable_names(terms)
  identical(names, names(data)[seq_along(names)]) && !anyDuplicated(names)
}

# The table of estimates with their standard errors and tests, and their unscaled covariances. NULL
# unless the fit has full rank.
estimates_of <- function(fit, variance, freedom) {
  estimates <- fit$coefficients
  p <- length(estimates)
  if (!p || is.matrix(estimates) || !identical(fit$rank, p) || is.null(fit$qr)) {
    return(NULL)
  }
  labels <- names(estimates)
  unscaled <- base::chol2inv(fit$qr$qr, p)
  errors <- sqrt(unscaled[seq.int(1L, by = p + 1L, length.out = p)] * variance)
  ratios <- estimates / errors
  tails <- if (is.null(freedom)) stats::pnorm(-abs(ratios)) else stats::pt(-abs(ratios), freedom)
  tests <- if (is.null(freedom)) c("z value", "Pr(>|z|)") else c("t value", "Pr(>|t|)")
  layout <- list(dim = c(p, 4L), dimnames = list(labels, c("Estimate", "Std. Error", tests)))
  dimnames(unscaled) <- list(labels, labels)
  list(`attributes<-`(c(estimates, errors, ratios, 2 * tails, use.names = FALSE), layout), unscaled)
}

# The parts of the fit, if it has just that `class` and is the only argument.
summarised_fit <- function(frame, class) {
  if (call_from(frame, nargs) == 1L && identical(oldClass(frame$object), class)) {
    unclass(frame$object)
  }
}

quick_lm_summary <- function(frame) {
  fit <- summarised_fit(frame, "lm")
  freedom <- fit$df.residual
  residuals <- fit$residuals
  is_plain_fit <- is.null(fit$weights) &&
    is.null(fit$offset) &&
    is.double(residuals) &&
    !is.object(residuals)
  if (!is_plain_fit || !isTRUE(freedom > 0L) || !identical(NROW(fit$qr$qr) - fit$rank, freedom)) {
    return(NULL)
  }
  intercept <- attr(fit$terms, "intercept")
  centre <- mean.default(fit$fitted.values)
  explained <- sum((fit$fitted.values - centre * intercept)^2)
  unexplained <- sum(residuals^2)
  variance <- unexplained / freedom
  # R warns of a fit that is all but perfect.
  is_usual <- fit$rank > intercept && variance > (centre^2 + explained) * 1e-29
  parts <- if (isTRUE(is_usual)) estimates_of(fit, variance, freedom)
  if (is.null(parts)) {
    return(NULL)
  }
  share <- explained / (explained + unexplained)
  slopes <- fit$rank - intercept
  found <- list(
    call = fit$call,
    terms = fit$terms,
    residuals = residuals,
    coefficients = parts[[1L]],
    aliased = is.na(fit$coefficients),
    sigma = sqrt(variance),
    df = c(fit$rank, freedom, fit$rank),
    r.squared = share,
    adj.r.squared = 1 - (1 - share) * ((freedom + slopes) / freedom),
    fstatistic = c(value = explained / slopes / variance, numdf = slopes, dendf = freedom),
    cov.unscaled = parts[[2L]]
  )
  found$na.action <- fit$na.action
  giving(`class<-`(found, "summary.lm"))
}

quick_glm_summary <- function(frame) {
  fit <- summarised_fit(frame, c("glm", "lm"))
  family <- unclass(fit$family)
  freedom <- fit$df.residual
  y <- fit[["y"]]
  is_fixed <- family$family %in% c("binomial", "poisson")
  is_usual <- isTRUE(freedom > 0L) &&
    is_plain(y) &&
    !inherits(fit$na.action, "exclude") &&
    isTRUE(
      if (is_fixed) {
        (family$dispersion %or% 1) == 1
      } else {
        is.na(family$dispersion %or% NA) && min(fit$weights) > 0
      }
    )
  if (!is_usual) {
    return(NULL)
  }
  dispersion <- if (is_fixed) 1 else sum(fit$weights * fit$residuals^2) / freedom
  parts <- estimates_of(fit, dispersion, if (!is_fixed) freedom)
  means <- as.vector(fit$fitted.values)
  shares <- family$dev.resids(as.vector(y), means, as.vector(fit$prior.weights))
  if (is.null(parts) || anyNA(shares)) {
    return(NULL)
  }
  kept <- c(
    "call",
    "terms",
    "family",
    "deviance",
    "aic",
    "contrasts",
    "df.residual",
    "null.deviance"
  )
  kept <- match(c(kept, "df.null", "iter", "na.action"), names(fit), 0L)
  found <- list(
    deviance.resid = sqrt(if (min(shares) < 0) pmax.int(shares, 0) else shares) *
      (2 * (y > means) - 1),
    coefficients = parts[[1L]],
    aliased = is.na(fit$coefficients),
    dispersion = dispersion,
    df = c(fit$rank, freedom, fit$rank),
    cov.unscaled = parts[[2L]],
    cov.scaled = dispersion * parts[[2L]]
  )
  giving(`class<-`(c(fit[kept], found), "summary.glm"))
}
