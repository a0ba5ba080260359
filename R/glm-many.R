#' Many generalised linear models at once
#'
#' `gpuGlmMany()` equals a loop of [glm()] over the columns of one matrix: a
#' regression for each gene, each genetic variant or each bootstrap sample. See
#' `vignette("many-models")`.
#'
#' Each fit has its own missing rows, rank, iterations, step-halving and
#' dispersion. It leaves out the rows in which its column is `NA`, besides those
#' that [glm()] would leave out for the formula's variables. If that takes away a
#' factor's first level, the next is the baseline, as it is for [glm()], and the
#' row of the new baseline is `NA`. If it leaves one level, the factor is aliased,
#' where [glm()] would fail.
#'
#' A fit that [glm()] would refuse gets `NA` and its reason, and spoils no other.
#' The call then gives one warning, which counts such fits and those that [glm()]
#' would warn of. Its class is `gpurs_warning_fits`.
#'
#' The families and links of `stats`, and `MASS::negative.binomial()`, are fitted
#' in batches. Other families are fitted one at a time, at about the speed of
#' [gpuGlm()]. So are models of over 1,024 coefficients, and a fit whose own rows or
#' predictor make columns collinear or nearly so, as when it lacks a baseline level.
#' A constant predictor, or the lack of another level, costs nothing. A perfect fit, such
#' as that of a constant response, is made by [glm.fit()] itself, since rounding decides
#' its tests.
#'
#' @param formula A formula, which is one-sided if `responses` is given.
#' @param family,data,subset,weights,offset,contrasts As for [glm()]. All the fits
#'   share them.
#' @param responses,predictors,resamples Give exactly one: a matrix with a row for
#'   each row of `data`, in the same order, and a column for each fit. The column is
#'   that fit's response; or a numeric predictor, added as its last term; or its
#'   weights, such as a bootstrap's counts or a fold's zeros and ones, which multiply
#'   `weights`. The matrix may be double, integer or logical, a [gpuMatrix()], or a
#'   sparse matrix of the Matrix package. It is read where it lies. Row names that are
#'   those of `data` in another order are refused. So are `resamples` that look like
#'   row numbers, unless they are wrapped in [I()]: `apply(rows, 2, tabulate, nrow(data))`
#'   turns row numbers into counts.
#' @param ... Elements of `control`.
#' @param start,etastart,mustart Starting values for every fit, as for [glm()].
#' @param control A list for [glm.control()], whose `trace` is disregarded.
#' @return A list of class `gpuGlmMany`, with [methods][gpuGlmMany-methods].
#'   These two have a row for each coefficient and a column for each fit:
#'
#'   * `coefficients`, which [coef()] gives. An aliased one is `NA`. With
#'     `predictors`, the last row is the added column's and is named `"predictor"`.
#'   * `se`, the standard errors of [summary.glm()].
#'
#'   These have an entry for each fit:
#'
#'   * `deviance`, `df.residual`, `rank`, `iter`, `converged` and `dispersion`, as
#'     [glm()] and its summary have them.
#'   * `failure`: why the fit has no estimates, or `NA` if it has them.
#'   * `warning`: what [glm()] would warn of, such as separation, or `NA`.
#'
#'   The others are the `family`, the `call`, and `varying`, which names the matrix.
#' @examples
#' outcomes <- as.matrix(mtcars[c("mpg", "qsec", "hp")])
#' fits <- gpuGlmMany(~ wt + factor(cyl), data = mtcars, responses = outcomes)
#' coef(fits)
#'
#' counts <- rmultinom(1000, nrow(infert), rep(1, nrow(infert)))
#' summary(gpuGlmMany(case ~ spontaneous + induced, binomial, infert, resamples = counts))
#' @export
gpuGlmMany <- function(
  formula,
  family = stats::gaussian,
  data,
  responses = NULL,
  predictors = NULL,
  resamples = NULL,
  ...,
  weights,
  subset,
  offset,
  start = NULL,
  etastart,
  mustart,
  control = list(),
  contrasts = NULL
) {
  entry_point({
    call <- match.call()
    family <- as_family(family, parent.frame())
    control <- irls_control(c(control, list(...)), FALSE)
    warn_disregarded(if (isTRUE(as.logical(control$trace))) "trace", "the fits run side by side")
    control$trace <- FALSE
    given <- list(responses = responses, predictors = predictors, resamples = resamples)
    model <- varying_matrix(given, if (!missing(data)) data)
    formula <- check_sides(if (!missing(formula)) formula, model$role, parent.frame())
    numbers <- stats::setNames(list(seq_len(nrow(model$values))), model$role)
    frame <- model_frame(call, environment(), parent.frame(), numbers)
    model <- c(model, shared_design(frame, model, contrasts))
    model[c("family", "control")] <- list(family, control)
    model$start <- check_start(start, new_design(0L, model$names, NULL, model$names))

    # Each fit has its estimates and errors, and some hundred numbers on their way to the result.
    checked(native_require(ncol(model$values) * (16 * length(model$names) + 800), 0L))
    fits <- fit_together(model)
    fits <- (if (all(fits$pending)) identity else unrecorded)(fit_each_alone(model, fits))
    warn_of_problems(fits)
    new_many_fits(fits, model, call)
  })
}

# The `role` and the `values` of the one matrix that is given.
varying_matrix <- function(given, data) {
  role <- names(given)[!vapply(given, is.null, NA)]
  if (length(role) != 1L) {
    abort_input(
      "give exactly one of `responses`, `predictors` and `resamples`",
      if (length(role)) paste0(", not ", paste0("`", role, "`", collapse = " and "))
    )
  }
  values <- given[[role]]
  if (is_source(data)) {
    abort_argument("data", "must be in memory, not files or chunks")
  }
  if (length(dim(data)) == 2L && NROW(values) != nrow(data)) {
    abort_argument(
      role,
      sprintf("must have a row for each of the %d rows of `data`, but is ", nrow(data)),
      describe_shape(values),
      if (NCOL(values) == nrow(data)) ". Transpose it with t()"
    )
  }
  is_meant <- inherits(values, "AsIs")
  values <- if (is_sparse(values)) {
    as_sparse(on_host(values))
  } else {
    as_number_matrix(with_declared_na(values), role)
  }
  check_not_empty(values, role)
  check_row_order(if (length(dim(data)) == 2L) data, rownames(values), role)
  if (role == "resamples" && !is_meant && are_row_numbers(values)) {
    abort_argument(
      role,
      "must have each row's weight or count, but looks like the numbers of rows. Count those with ",
      "apply(resamples, 2, tabulate, nrow(data)), or wrap true weights in I()"
    )
  }
  list(role = role, values = values)
}

# Names that are numbers may be places in some other table, so they count only if all are shared.
check_row_order <- function(data, names, role) {
  places <- if (!is.null(names)) match(names, rownames(data))
  has_text <- is.character(attr(data, "row.names") %or% rownames(data))
  is_moved <- names[!is.na(places)] != rownames(data)[!is.na(places)]
  are_shared <- \() setequal(names, rownames(data)) || (has_text && mean(is.na(places)) < 0.5)
  if (any(is_moved) && are_shared()) {
    abort_argument(role, "has the row names of `data` in another order. Put its rows in theirs")
  }
}

# Whether all values are whole numbers from 1 to the number of rows, and spread over that range.
are_row_numbers <- function(values) {
  n <- nrow(values)
  # Nearly every matrix of weights is told from them by its first column.
  is_like <- function(x) {
    x <- as_dense(x)
    !anyNA(x) && min(x) >= 1 && max(x) <= n && all(x == round(x))
  }
  n >= 8L && is_like(values[, 1L, drop = FALSE]) && is_like(values) && mean(values) > max(n / 4, 3)
}

check_sides <- function(formula, role, caller) {
  if (is.character(formula)) {
    formula <- as_input_error(stats::as.formula(formula, caller))
  }
  if (!inherits(formula, "formula")) {
    abort_argument("formula", "must be a formula")
  }
  if (role != "responses") {
    check_has_response(formula)
  } else if (length(formula) != 2L) {
    abort_argument("formula", "must be one-sided, such as `~ x`, since `responses` is given")
  }
  formula
}

# The `frame` with its design `x`, the matrix's `rows` that it has unless that is all of them, and
# the `names` of the coefficients.
shared_design <- function(frame, model, contrasts) {
  if (!nrow(frame)) {
    abort_no_rows()
  }
  rows <- frame[[paste0("(", model$role, ")")]]
  frame <- with_factors(frame)
  x <- frame_design(attr(frame, "terms"), frame, contrasts)
  names <- make.unique(as.character(c(colnames(x), if (model$role == "predictors") "predictor")))
  if (!length(names)) {
    abort_argument("formula", "leaves no coefficient to estimate")
  }
  check_finite(x, "a variable of the formula")
  rows <- if (!identical(rows, seq_len(nrow(model$values)))) rows
  list(frame = frame, x = x, contrasts = contrasts, rows = rows, names = names)
}

# What a frame has for each row besides the design, and beside that the response if it has one.
frame_inputs <- function(frame) {
  y <- if (attr(attr(frame, "terms"), "response")) frame[[1]]
  y <- if (is.null(y) || is.factor(y)) y else unname(check_response(y, frame))
  weights <- stats::model.weights(frame)
  offset <- stats::model.offset(frame)
  row_inputs(y, nrow(frame), weights, offset, frame[["(etastart)"]], frame[["(mustart)"]])
}

new_many_fits <- function(fits, model, call) {
  labels <- colnames(model$values) %or% as.character(seq_len(ncol(model$values)))
  by_term <- lapply(fits[c("coefficients", "se")], `dimnames<-`, list(model$names, labels))
  by_fit <- list(
    deviance = fits$deviance,
    df.residual = as.integer(fits$df.residual),
    rank = as.integer(fits$rank),
    iter = as.integer(fits$iter),
    converged = fits$converged %in% 1,
    dispersion = fits$dispersion,
    failure = fits$failure,
    warning = fits$warning
  )
  shared <- list(family = model$family, call = call, varying = model$role)
  structure(c(by_term, lapply(by_fit, `names<-`, labels), shared), class = "gpuGlmMany")
}

# Lines that count the fits by what went wrong, the commonest first. None if nothing did.
describe_problems <- function(fits, most = 5L) {
  describe <- function(messages, heading, field, split) {
    distinct <- table(messages)
    if (!length(distinct)) {
      return(NULL)
    }
    parts <- split(names(distinct))
    counts <- sort(tapply(rep(distinct, lengths(parts)), unlist(parts), sum), decreasing = TRUE)
    c(
      sprintf("%d of %d fits %s. See `$%s`:", sum(distinct), length(messages), heading, field),
      sprintf("  %d: %s", counts, names(counts))[seq_len(min(most, length(counts)))],
      if (length(counts) > most) sprintf("  and %d other messages", length(counts) - most)
    )
  }
  c(
    describe(fits$failure, "failed", "failure", as.list),
    describe(fits$warning, "gave warnings", "warning", function(x) strsplit(x, "; ", fixed = TRUE))
  )
}

warn_of_problems <- function(fits) {
  lines <- describe_problems(fits)
  if (length(lines)) warn(paste(lines, collapse = "\n"), class = "gpurs_warning_fits")
}
