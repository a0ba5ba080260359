# What R's model functions use in place of model.matrix(), the fitters and a few others. Each
# `prepare_*()` and `*_locals()` takes the frame of one call. See replacement().

# R makes the design of a smaller frame sooner than gpurs describes it.
least_deferred_rows <- 1e4

is_small_frame <- function(data) {
  is.data.frame(data) && nrow(data) < least_deferred_rows && !is_forced()
}

# Whether a design without interactions would have few cells even so.
is_narrow_frame <- function(terms, data) {
  width <- 0
  for (x in data) {
    width <- width + if (is.character(x)) Inf else max(length(attr(x, "levels")), NCOL(x))
  }
  all(attr(terms, "order") == 1L) && width * nrow(data) < 2e5 && !is_forced()
}

# For lm() and glm().
prepare_fit <- function(frame) {
  if ("useSingle" %in% call_from(frame, ...names)) {
    return_own_fit(frame, list())
  }
  quick_fit(frame)
  evaluate <- function(expr, envir = parent.frame(), ...) {
    is_frame <- is.call(expr) && identical(expr[[1L]], quote(stats::model.frame))
    if (is_frame) once(eval(expr, envir)) else eval(expr, envir, ...)
  }
  if (!is.null(acceleration$frames)) list(eval = evaluate)
}

# Returns from the call of lm() or glm() in `frame` with the fit of our own function. `values` has
# the arguments that have been evaluated already.
return_own_fit <- function(frame, values) {
  own <- if (identical(call_from(frame, sys.function), stats::lm)) "gpuLm" else "gpuGlm"
  call <- direct <- call_from(frame, match.call)
  values <- values[names(values) %in% names(call)]
  direct[[1L]] <- call("::", quote(gpurs), as.name(own))
  direct[names(values)] <- values
  fit <- eval(direct, call_from(frame, parent.frame))
  fit$call <- if (inherits(fit, "lm")) call else `[[<-`(call, 1L, direct[[1L]])
  acceleration$taken <- acceleration$taken + 1
  call_from(frame, "return", fit)
}

# The frame of the lm() or glm() that has asked for the model frame in `frame`, or NULL.
fit_asking_for <- function(frame) {
  request <- as.list(call_from(frame, sys.call))[-1L]
  has_asked <- function(n) {
    f <- sys.function(n)
    is_fitter <- identical(f, stats::lm) || identical(f, stats::glm)
    is_fitter && is.call(sys.frame(n)$mf) && identical(as.list(sys.frame(n)$mf)[-1L], request)
  }
  n <- Find(has_asked, seq_len(sys.nframe()), right = TRUE)
  if (!is.null(n)) sys.frame(n)
}

# R can fit a query of arrow's, by collecting it.
is_only_ours <- function(data) is_source(data) && !inherits(data, "arrow_dplyr_query")

# Complete data is copied faster than by na.omit(). Data that only gpurs can fit goes to it.
prepare_model_frame <- function(frame) {
  if (call_from(frame, missing, quote(formula))) {
    return(NULL)
  }
  data <- frame$data
  if (if (is.data.frame(data)) has_encoded(data) else is_only_ours(data)) {
    lapply(c(fit_asking_for(frame)), return_own_fit, mget(c("formula", "data"), frame))
  }
  locals <- quick_frame(frame)
  # A formula that is made here would keep this frame, and our action in it.
  if (!is.null(locals$.result) || !is.call(frame$formula) || is.null(environment(frame$formula))) {
    return(locals)
  }
  is_given <- !call_from(frame, missing, quote(na.action))
  copier <- frame_copier(if (is_given) frame$na.action else default_na_action(data))
  if (!is.null(copier)) {
    frame$na.action <- copier$action
    on_exit_of(frame, function() {
      if (is.data.frame(found <- returnValue())) call_from(frame, "return", copier$finish(found))
    })
  }
  locals
}

# lm(), glm() and glm.nb() only hand their design to the fitter, so it need not be formed.
prepare_model_matrix <- function(frame) {
  if (is.data.frame(frame$data) && is_narrow_frame(frame$object, frame$data)) {
    return(quick_design(frame))
  }
  caller <- call_from(frame, parent.frame)
  # Only the generic may lie between, since another method would see the design.
  is_design_private <- is_own_design(caller) &&
    call_from(frame, sys.nframe) == call_from(caller, sys.nframe) + 2L &&
    call_from(frame, missing, quote(xlev))
  if (!is_design_private || call_from(frame, ...length) || is_small_frame(frame$data)) {
    return(quick_design(frame))
  }
  # The design and the list of levels would each code the same text.
  coded <- with_factors(frame$data)
  add_locals(caller, list(.getXlevels = function(terms, data) stats::.getXlevels(terms, coded)))
  design <- described_design(frame, frame$object, coded, frame$contrasts.arg)
  giving(design)
}

is_own_design <- function(caller) {
  if (!isNamespace(topenv(caller)) || is.null(caller$mf)) {
    return(FALSE)
  }
  f <- call_from(caller, sys.function)
  fitters <- c(stats::lm, stats::glm, if (isNamespaceLoaded("MASS")) MASS::glm.nb)
  any(vapply(fitters, identical, NA, f)) &&
    isFALSE(caller$x) &&
    any(vapply(list("qr", "glm.fit", stats::glm.fit), identical, NA, caller$method))
}

# A deferred matrix for a large frame, a plain one if that has been made on the way, or NULL.
described_design <- function(frame, terms, data, contrasts, fit = NULL, is_fitted = TRUE) {
  variables <- function(terms) attr(terms, "variables")
  if (!inherits(terms, "terms") || !identical(variables(terms), variables(attr(data, "terms")))) {
    return(NULL)
  }
  least <- if (is_forced()) 0 else 2e5
  design <- attempt(frame, frame_design(terms, data, contrasts, least, is_fitted), FALSE)$value
  if (is.list(design) && ncol(design)) {
    deferred_design(list2env(list(design = design, fit = fit), parent = emptyenv()))
  } else if (is.matrix(design)) {
    design
  }
}

# A model.matrix() that gives a deferred matrix for a large frame, if `may_defer`.
design_maker <- function(frame, may_defer, is_fitted = TRUE) {
  function(object, data, contrasts.arg = NULL, ...) {
    fit <- if (missing(data) && has_design_of_lm(object)) object
    if (!is.null(fit)) {
      data <- once(stats::model.frame(fit, xlev = fit$xlevels))
      contrasts.arg <- fit$contrasts
      object <- stats::terms(fit)
    } else if (missing(data)) {
      return(stats::model.matrix(object, ...))
    }
    design <- if (may_defer && !...length() && !is_small_frame(data)) {
      described_design(frame, object, data, contrasts.arg, fit, is_fitted)
    }
    design %or% stats::model.matrix(object, data, contrasts.arg, ...)
  }
}

# Whether model.matrix() would make the design of a fit anew, by its method for lm.
has_design_of_lm <- function(fit) {
  has_method <- function(class) !is.null(utils::getS3method("model.matrix", class, TRUE))
  inherits(fit, "lm") &&
    !"x" %in% names(fit) &&
    is.null(Find(has_method, setdiff(class(fit), c("lm", "glm", "aov"))))
}

# Stands in for `%*%` in the call in `frame`.
deferred_product <- function(frame) {
  function(x, y) {
    if (!is_deferred(x)) {
      return(x %*% y)
    }
    is_suited <- !is.null(x$times) && is.double(y) && NROW(y) == ncol(x) && NCOL(y) > 0L
    (if (is_suited) attempt(frame, x$times(y))$value) %or% (as.matrix(x) %*% y)
  }
}

# For functions that make a frame and a design from a fit.
refit_locals <- function(frame, may_defer = TRUE, is_fitted = TRUE) {
  c(
    model.frame = if (!is.null(acceleration$frames)) function(...) once(stats::model.frame(...)),
    model.matrix = design_maker(frame, may_defer, is_fitted),
    `%*%` = deferred_product(frame)
  )
}

# The first `count` columns of a decomposition's Q.
deferred_q <- function(qr, count = min(dim(qr$qr))) {
  full <- function() qr.Q(qr)[, seq_len(count), drop = FALSE]
  row_sums <- function(weights) {
    if (count == qr$rank && isTRUE(all(weights == weights[1L]))) leverages(qr) * weights[1L]
  }
  columns <- function(picks) if (identical(picks, seq_along(picks))) deferred_q(qr, length(picks))
  with_row_squares(c(nrow(qr$qr), count), NULL, full, row_sums, columns = columns)
}

prediction_locals <- function(frame) {
  is_by_term <- isTRUE(pmatch(frame$type[1L], "terms") == 1L)
  q_of <- function(qr) {
    if (is_small_q(qr) || acceleration$is_suspended) qr.Q(qr) else deferred_q(qr)
  }
  # R's own would spell out each row's name.
  as_vector <- function(x) {
    is_column <- is_plain(x) && is.matrix(x) && ncol(x) == 1L && nrow(x) > 1L
    if (is_column) `names<-`(bare_values(x), rownames(x)) else base::drop(x)
  }
  c(refit_locals(frame, !is_by_term, FALSE), qr.Q = q_of, drop = as_vector)
}

# drop1() and add1() want only a sub-model's rank and its residual sum of squares. The triangular
# factor of the design and the response has the same, and no more rows than columns.
lm_submodel_locals <- function(frame) {
  fit_to <- function(x, y, w, offset, in_full) {
    r <- if (is_deferred(x)) attempt(frame, shared_triangle(x$parent, y, w, offset))$value
    if (is.null(r)) {
      return(in_full)
    }
    stats::lm.fit(r[, x$picks, drop = FALSE], r[, ncol(r)])
  }
  c(
    refit_locals(frame),
    lm.fit = function(x, y, offset = NULL) {
      fit_to(x, y, NULL, offset, stats::lm.fit(x, y, offset = offset))
    },
    lm.wfit = function(x, y, w, offset = NULL) {
      fit_to(x, y, w, offset, stats::lm.wfit(x, y, w, offset = offset))
    }
  )
}

shared_triangle <- function(parent, y, w, offset) {
  if (identical(parent$problem, list(y, w, offset))) {
    return(parent$triangle)
  }
  fit <- parent$fit
  n <- nrow(parent$design)
  # Effects lack the reflections of aliased columns, so only a fit of full rank holds the factor.
  has_factor <- all(class(fit) %in% c("lm", "aov")) &&
    !is.null(fit[["model"]]) &&
    identical(fit$qr$rank, ncol(parent$design)) &&
    identical(w, fit$weights)
  if (!is_plain(y) || length(y) != n) {
    decline("the response is not one column of numbers")
  }
  r <- if (has_factor) {
    estimated <- seq_len(fit$rank)
    effects <- as.vector(fit$effects[estimated])
    rbind(cbind(qr.R(fit$qr), effects), c(0 * estimated, sqrt(stats::deviance(fit))))
  } else {
    root <- if (!is.null(w)) sqrt(check_weights(w, "w", n))
    shift <- bare_values(check_per_row(offset, "offset", n)) %or% 0
    checked(native_reduce(parent$design, bare_values(y) - shift, root))
  }
  check_finite(r, "the factor")
  parent$problem <- list(y, w, offset)
  parent$triangle <- unname(r)
}

# These functions read no decomposition from their fits, so none is made. The design goes to the
# card once for all of them.
glm_submodel_locals <- function(frame) {
  fit <- frame[[names(formals(call_from(frame, sys.function)))[[1L]]]]
  copy <- native_parent_open()
  on_exit_of(frame, native_parent_close, copy)
  fit_to <- function(x, y, ...) {
    found <- if (is_deferred(x)) {
      arguments <- list(x$design, y, ...)
      parent <- list(design = x$parent$design, columns = x$picks, copy = copy)
      attempt(frame, do.call(fit_glm, c(arguments, list(parent = parent))))$value
    }
    found %or% stats::glm.fit(x, y, ...)
  }
  is_design_private <- is.null(fit$method) || identical(fit$method, "glm.fit")
  c(refit_locals(frame, is_design_private), glm.fit = fit_to)
}

# Nothing is gained up to a rank of `narrow`.
is_small_q <- function(qr, narrow = 0L) is_small(4 * length(qr$qr) * max(0, qr$rank - narrow))

# lm.influence() has one compiled step, which finds the leverages.
influence_locals <- function(frame) {
  compiled <- function(routine, ...) {
    is_known <- identical(routine$name, "influence") && ...length() == 3L
    found <- if (is_known && !is_small_q(..1, 12L)) {
      attempt(frame, deletion_statistics(...))$value
    }
    found %or% .Primitive(".Call")(routine, ...)
  }
  list(.Call = compiled)
}

# Each row's leverage, and the residual standard deviation of a fit without it.
deletion_statistics <- function(qr, residuals, tolerance) {
  hat <- leverages(qr)
  n <- length(hat)
  is_exact <- hat >= 1 - tolerance
  hat[is_exact] <- 1
  squares <- matrix(residuals^2, n)
  shares <- squares / (1 - hat)
  shares[is_exact, ] <- 0
  variances <- (rep(colSums(squares), each = n) - shares) / (n - qr$rank - 1)
  list(hat = hat, sigma = suppressWarnings(sqrt(variances)))
}
