#' Generalised linear models
#'
#' `gpuGlm()` equals [glm()] and `gpuGlm.fit()` equals [glm.fit()], with the same
#' iterations, step-halving and warnings. `glm(..., method = gpuGlm.fit)` works
#' too.
#'
#' The design is uploaded once. For the families and links of `stats`, and
#' `MASS::negative.binomial()`, every iteration then runs on the device. A
#' family with functions of your own runs those in R.
#'
#' The fit's `method` is `"glm.fit"`, so it needs nothing from this package once
#' it is made. [update()] refits it with `gpuGlm()`.
#'
#' @param formula,family,weights,subset,na.action,offset,model,contrasts,singular.ok
#'   As for [glm()].
#' @param start,etastart,mustart Starting values, as for [glm()].
#' @param control A list for [glm.control()]. With `useSingle`, `epsilon` is
#'   `1e-5` by default.
#' @param method `"gpuGlm.fit"`, `"model.frame"`, or another fitting function.
#' @param x,y For `gpuGlm()`, whether to return the model matrix and the response.
#'   For `gpuGlm.fit()`, that matrix, which may be a [gpuMatrix()], and response.
#' @param intercept Whether the null model has an intercept.
#' @param ... The elements of `control`, if that is not given.
#' @inheritParams gpuLm
#' @return What the base R function returns.
#' @examples
#' fit <- gpuGlm(case ~ spontaneous + induced, binomial, infert)
#' summary(fit)
#' @export
gpuGlm <- function(
  formula,
  family = stats::gaussian,
  data,
  weights,
  subset,
  na.action,
  start = NULL,
  etastart,
  mustart,
  offset,
  useSingle = FALSE,
  control = list(...),
  model = TRUE,
  method = "gpuGlm.fit",
  x = FALSE,
  y = TRUE,
  contrasts = NULL,
  ...,
  singular.ok = TRUE
) {
  entry_point({
    call <- match.call()
    family <- as_family(family, parent.frame())
    if (!missing(data) && is_source(data)) {
      check_chunk_arguments(call, environment(), c("gpuGlm.fit", "glm.fit"))
      control <- irls_control(control, FALSE)
      caller <- parent.frame()
      return(warning_once(
        chunked_glm(call, environment(), caller, family, control, start, contrasts, singular.ok)
      ))
    }
    if (!missing(data) && !missing(formula)) {
      expect_fit(formula, data, TRUE)
    }
    frame <- model_frame(call, environment(), parent.frame())
    if (identical(method, "model.frame")) {
      return(frame)
    }
    terms <- attr(frame, "terms")
    check_has_response(terms)
    ours <- identical(method, gpuGlm.fit) ||
      isTRUE(is.character(method) && method %in% c("gpuGlm.fit", "glm.fit"))
    fitter <- if (ours) {
      function(...) fit_glm(..., single = useSingle)
    } else {
      as_input_error(match.fun(method))
    }
    if (ours) {
      control <- irls_control(control, allows_single(useSingle))
    }
    design <- frame_design(terms, frame, contrasts, if (x || !ours) Inf else 2e5)
    offset <- as.vector(stats::model.offset(frame))
    fit <- fit_with_null(fitter, design, frame, offset, family, control, start, singular.ok)
    # A part that was not asked for, or does not apply, is absent. The rest are there even if NULL.
    optional <- list(model = if (model) frame, na.action = attr(frame, "na.action"))
    optional$x <- if (x) design
    optional["y"] <- if (!y) list(NULL)
    described <- list(
      call = call,
      formula = formula,
      terms = terms,
      data = if (missing(data)) environment(formula) else data,
      offset = offset,
      control = control,
      method = if (ours) "glm.fit" else method,
      contrasts = attr(design, "contrasts"),
      xlevels = frame_levels(terms, frame)
    )
    `class<-`(c(with_parts(fit, optional), described), c(fit$class, "glm", "lm"))
  })
}

# With an offset and an intercept, the null deviance takes a fit of its own.
fit_with_null <- function(fitter, design, frame, offset, family, control, start, singular_ok) {
  y <- stats::model.response(frame, "any")
  if (length(dim(y)) == 1L) {
    y <- stats::setNames(as.vector(y), rownames(y))
  }
  w <- as.vector(stats::model.weights(frame))
  intercept <- attr(attr(frame, "terms"), "intercept") > 0L
  extra <- function(name) {
    if (!is.null(.subset2(frame, paste0("(", name, ")")))) {
      do.call(stats::model.extract, list(frame, name))
    }
  }
  fit_to <- function(x, ...) {
    fitter(x = x, y = y, weights = w, offset = offset, family = family, control = control, ...)
  }
  fit <- fit_to(
    design,
    start = start,
    etastart = extra("etastart"),
    mustart = extra("mustart"),
    intercept = intercept,
    singular.ok = singular_ok
  )
  if (length(offset) && intercept) {
    ones <- matrix(1, nrow(frame), dimnames = list(NULL, "(Intercept)"))
    null_fit <- unrecorded(fit_to(ones, mustart = fit$fitted.values, intercept = TRUE))
    if (!null_fit$converged) {
      warn_of_null_fit()
    }
    fit$null.deviance <- null_fit$deviance
  }
  fit
}

warn_of_null_fit <- function() {
  warn_as_stats("fitting to calculate the null deviance did not converge -- increase 'maxit'?")
}

# nolint start: object_name_linter. The name is gputools'.
#' @rdname gpuGlm
#' @export
gpuGlm.fit <- function(
  # nolint end
  x,
  y,
  weights = NULL,
  start = NULL,
  etastart = NULL,
  mustart = NULL,
  offset = NULL,
  family = stats::gaussian(),
  useSingle = FALSE,
  control = list(),
  intercept = TRUE,
  singular.ok = TRUE
) {
  entry_point({
    family <- as_family(family, parent.frame())
    fit_glm(
      x,
      copied_vector(y),
      weights,
      start,
      etastart,
      mustart,
      offset,
      family,
      control,
      intercept,
      singular.ok,
      useSingle
    )
  })
}

# The arguments are glm.fit()'s. A sub-model has a `parent`, as with_engine() describes, and gets
# no decomposition.
fit_glm <- function(
  x,
  y,
  weights = NULL,
  start = NULL,
  etastart = NULL,
  mustart = NULL,
  offset = NULL,
  family = stats::gaussian(),
  control = list(),
  intercept = TRUE,
  singular.ok = TRUE,
  single = FALSE,
  parent = NULL
) {
  x <- as_design(x)
  n <- nrow(x)
  y <- if (is.factor(y)) y else check_response(y, x)
  if (length(y) < n) {
    abort_argument("y", "must have a value for each of the ", n, " rows")
  }
  single <- allows_single(single, x)
  control <- irls_control(control, single)
  row_names <- if (is.matrix(y)) rownames(y) else names(y)
  if (!is.matrix(y) && !is.null(row_names)) {
    names(y) <- NULL
  }
  given <- row_inputs(y, n, weights, offset, etastart, mustart)
  data <- initialise_family(family, x, given, check_start(start, x))
  how <- list(control = control, singular_ok = singular.ok, single = single, parent = parent)
  if (ncol(x) == 0L) {
    fit <- with_engine(x, data, family, single, function(engine) {
      fit_offset_alone(engine, data$offset)
    })
  } else {
    fit <- fit_by_irls(x, family, data, how, if (is.null(parent)) "decomposition" else "nothing")
    names(fit$coefficients) <- dimnames(x)[[2L]]
    fit <- if (is.null(parent)) {
      with_decomposition(fit, irls_tolerance(control))
    } else {
      c(fit, rank = sum(!is.na(fit$coefficients)))
    }
  }
  new_glm_fit(fit, family, data, row_names, check_flag(intercept, "intercept"))
}

# What initialise_family() is given of each of `n` rows.
row_inputs <- function(y, n, weights, offset, etastart, mustart) {
  list(
    y = y,
    weights = check_weights(weights, "weights", n),
    offset = bare_values(check_per_row(offset, "offset", n)),
    etastart = bare_values(check_per_row(etastart, "etastart", n)),
    mustart = bare_values(check_per_row(mustart, "mustart", n))
  )
}

check_start <- function(start, x) {
  start <- decoded(start)
  is_sound <- is.numeric(start) && length(start) == ncol(x) && all(is.finite(start))
  if (!is.null(start) && !is_sound) {
    names <- toString(colnames(x, FALSE), 200)
    abort_argument("start", "must be ", ncol(x), " finite numbers, one for each of ", names)
  }
  start
}

# Turns `fit$last` into the parts that glm.fit() keeps of it.
with_decomposition <- function(fit, tol) {
  last <- fit$last$fit
  fit$last <- NULL
  names <- dimnames(last$qr)[[2L]]
  shape <- dim(last$qr)
  # Called like this, the function shares the values where an assignment would copy them.
  last$effects <- `names<-`(last$effects, effect_names(names, last$rank, shape[1L]))
  top <- seq_len(min(shape))
  r <- last$qr[top, , drop = FALSE]
  if (shape[1L] < shape[2L]) {
    r <- rbind(r, diag(shape[2L])[-top, , drop = FALSE])
  }
  r[.row(dim(r)) > .col(dim(r))] <- 0
  dimnames(r) <- list(names, names)
  decomposition <- `class<-`(c(last[c("qr", "rank", "qraux", "pivot")], tol = tol), "qr")
  c(fit, last[c("effects", "rank")], list(R = r, qr = decomposition))
}

fit_offset_alone <- function(engine, offset) {
  state <- engine$start_at(offset)
  if (!state$valid) {
    abort_input("the offset alone is outside the family's range")
  }
  engine$weigh()
  steps <- list(coefficients = numeric(), rank = 0, iter = 0L, converged = TRUE, boundary = TRUE)
  c(steps, state, row_values(engine))
}

new_glm_fit <- function(fit, family, data, row_names, intercept) {
  named <- function(values) `names<-`(values, row_names)
  null_mean <- if (!intercept) {
    family$linkinv(data$offset)
  } else if (data$binary) {
    sum(data$y) / length(data$y)
  } else {
    sum(data$weights * data$y) / sum(data$weights)
  }
  used <- if (data$binary) length(data$y) else sum(data$weights != 0)
  list(
    coefficients = fit$coefficients,
    residuals = named(fit$residuals),
    fitted.values = named(fit$mu),
    effects = fit$effects,
    R = fit$R,
    rank = fit$rank,
    qr = fit$qr,
    family = family,
    linear.predictors = named(fit$eta),
    deviance = fit$deviance,
    aic = family_aic(family, data, fit$mu, fit$deviance) + 2 * fit$rank,
    null.deviance = deviance_at(family, data, null_mean),
    iter = fit$iter,
    weights = named(fit$weights),
    prior.weights = named(data$weights),
    df.residual = used - fit$rank,
    df.null = used - intercept,
    y = named(data$y),
    converged = fit$converged,
    boundary = fit$boundary
  )
}
