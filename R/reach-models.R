# What R's model functions use in place of model.matrix(), the fitters and a few others, while they
# run as replacements. Each `*_locals()` takes the frame of one call. See new_rule().

# For lm(), glm() and glm.nb(). `own` names our function for data that R's cannot take.
fit_locals <- function(own) {
  function(frame) {
    # The original is what a fit should keep.
    if (is.function(frame$method) && identical(frame$method, mirror_of("stats")$glm.fit)) {
      frame$method <- stats::glm.fit
    }
    is_design_private <- isFALSE(frame$x) && isTRUE(list(frame$method) %in% c("qr", "glm.fit"))
    evaluate <- function(expr, envir = parent.frame(), ...) {
      if (is.call(expr) && identical(expr[[1L]], quote(stats::model.frame))) {
        once(requested_frame(expr, envir, frame, own))
      } else {
        eval(expr, envir, ...)
      }
    }
    # The design and the list of levels would each code the same text.
    coded <- NULL
    as_coded <- function(data) {
      if (is_small_frame(data)) data else coded <<- coded %or% with_factors(data)
    }
    make_design <- design_maker(frame, is_design_private)
    list(
      eval = evaluate,
      eval.parent = function(expr) evaluate(expr, call_from(frame, parent.frame)),
      model.matrix = function(object, data, ...) make_design(object, as_coded(data), ...),
      .getXlevels = function(terms, data) stats::.getXlevels(terms, as_coded(data))
    )
  }
}

# The model frame that a fitting function asks for, with a faster copy of complete data than
# na.omit() makes. If only `own` can take the data, this returns from that function with its fit.
requested_frame <- function(request, caller, frame, own) {
  given <- intersect(c("formula", "data"), names(request))
  values <- lapply(as.list(request)[given], eval, caller)
  data <- values$data
  is_ours <- is_chunk_source(data) || (is.data.frame(data) && any(vapply(data, is_encoded, NA)))
  if (!is.null(own) && (is_ours || "useSingle" %in% call_from(frame, ...names))) {
    call <- direct <- call_from(frame, match.call)
    direct[c(1L, match(given, names(call)))] <- c(call("::", quote(gpurs), as.name(own)), values)
    fit <- eval(direct, caller)
    fit$call <- if (inherits(fit, "lm")) call else `[[<-`(call, 1L, direct[[1L]])
    reach$taken <- reach$taken + 1
    call_from(frame, "return", fit)
  }
  is_formula <- inherits(values$formula, "formula")
  # Nothing may be evaluated twice, and an error should quote no values.
  for (name in given[vapply(request[given], is.call, NA)]) {
    request[[name]] <- if (inherits(values[[name]], "formula")) values[[name]] else as.name(name)
  }
  values <- values[given[vapply(given, \(name) identical(request[[name]], as.name(name)), NA)]]
  # A formula that model.frame() makes from text would keep our function, in its environment.
  if (!"na.action" %in% names(request) && is_formula && !is_small_frame(data)) {
    values["na.action"] <- list(default_na_action(data))
    request$na.action <- quote(na.action)
    return(owned_frame(request, values, caller))
  }
  eval(request, values, caller)
}

is_small_frame <- function(data) is.data.frame(data) && is_small(2000 * nrow(data))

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
    variables <- function(terms) attr(terms, "variables")
    is_aligned <- inherits(object, "terms") &&
      identical(variables(object), variables(attr(data, "terms")))
    least <- if (is_small(0)) reach$least / 5 else 0
    design <- if (may_defer && is_aligned && !...length() && !is_small_frame(data)) {
      attempt(
        frame,
        frame_design(object, data, contrasts.arg, least, is_fitted),
        is_work = FALSE
      )$value
    }
    if (is.list(design) && ncol(design)) {
      return(deferred_design(list2env(list(design = design, fit = fit), parent = emptyenv())))
    }
    if (is.matrix(design)) design else stats::model.matrix(object, data, contrasts.arg, ...)
  }
}

# Whether model.matrix() would make the design of a fit anew, by its method for lm.
has_design_of_lm <- function(fit) {
  has_method <- function(class) !is.null(utils::getS3method("model.matrix", class, TRUE))
  inherits(fit, "lm") &&
    !"x" %in% names(fit) &&
    is.null(Find(has_method, setdiff(class(fit), c("lm", "glm", "aov"))))
}

# For functions that make a frame and a design from a fit.
refit_locals <- function(frame, may_defer = TRUE, is_fitted = TRUE) {
  c(
    model.frame = if (!is.null(reach$frames)) function(...) once(stats::model.frame(...)),
    model.matrix = design_maker(frame, may_defer, is_fitted)
  )
}

prediction_locals <- function(frame) {
  is_by_term <- isTRUE(pmatch(frame$type[1L], "terms") == 1L)
  q_of <- function(qr) {
    if (is_small_q(qr) || reach$is_suspended) qr.Q(qr) else deferred_q(qr)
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
    mirror_of("stats")$lm.fit(r[, x$picks, drop = FALSE], r[, ncol(r)])
  }
  fitters <- mirror_of("stats")
  c(
    refit_locals(frame),
    lm.fit = function(x, y, offset = NULL) {
      fit_to(x, y, NULL, offset, fitters$lm.fit(x, y, offset = offset))
    },
    lm.wfit = function(x, y, w, offset = NULL) {
      fit_to(x, y, w, offset, fitters$lm.wfit(x, y, w, offset = offset))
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
  call_from(frame, on.exit, as.call(list(native_parent_close, copy)), TRUE)
  fit_to <- function(x, y, ...) {
    found <- if (is_deferred(x)) {
      arguments <- list(x$design, y, ...)
      parent <- list(design = x$parent$design, columns = x$picks, copy = copy)
      attempt(frame, do.call(fit_glm, c(arguments, list(parent = parent))))$value
    }
    found %or% mirror_of("stats")$glm.fit(x, y, ...)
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
