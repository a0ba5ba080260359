# From a formula to a design, without copying the data on the way.

# The model frame of a call to a modelling function. `frame` is that function's own environment,
# so that its `formula`, `data` and `na.action` are evaluated once.
model_frame <- function(call, frame, caller) {
  in_call <- function(arguments) arguments[arguments %in% names(call)]
  given <- in_call(c("formula", "data", "na.action"))
  values <- lapply(stats::setNames(nm = given), get, envir = frame)
  if (is.character(values$formula)) {
    values$formula <- stats::as.formula(values$formula, caller)
  }
  if (is_gpu_matrix(values$data)) {
    values$data <- as.data.frame(as.matrix(values$data))
  }
  values["na.action"] <- list(unless_complete(
    if ("na.action" %in% given) {
      values$na.action
    } else {
      default_na_action(values$data)
    }
  ))
  by_expression <- in_call(c("subset", "weights", "etastart", "mustart", "offset"))
  arguments <- c(lapply(stats::setNames(nm = names(values)), as.name), as.list(call)[by_expression])
  request <- as.call(c(quote(stats::model.frame), arguments, drop.unused.levels = TRUE))
  as_input_error(eval(request, values, caller))
}

# The levels of the categorical predictors. Looking for them takes longer than a small fit.
frame_levels <- function(terms, frame) {
  if (length(attr(terms, "term.labels")) && all(attr(terms, "dataClasses") == "numeric")) {
    return(`names<-`(list(), character()))
  }
  stats::.getXlevels(terms, frame)
}

# The frame of a fit's predictors in new data, with a row for each of its rows.
prediction_frame <- function(fit, newdata) {
  terms <- stats::delete.response(fit$terms)
  as_input_error({
    frame <- stats::model.frame(terms, newdata, na.action = stats::na.pass, xlev = fit$xlevels)
    stats::.checkMFClasses(attr(terms, "dataClasses"), frame)
    frame
  })
}

# Gives the errors of R's formula machinery and of families our class.
as_input_error <- function(expr) {
  withCallingHandlers(expr, error = function(error) {
    if (inherits(error, c("simpleError", "subscriptOutOfBoundsError"))) {
      abort_input(conditionMessage(error))
    }
  })
}

default_na_action <- function(data) {
  action <- attr(data, "na.action")
  if (is.null(action) || is.numeric(action)) getOption("na.action", stats::na.fail) else action
}

# na.omit and na.exclude copy a frame even if it has no NA. This spares them the call.
unless_complete <- function(action) {
  resolved <- if (is.character(action)) {
    get0(action[1], asNamespace("stats"), mode = "function")
  } else {
    action
  }
  if (!identical(resolved, stats::na.omit) && !identical(resolved, stats::na.exclude)) {
    return(action)
  }
  # Subsetting also strips a time series of its times, which fits rely on.
  is_complete <- function(column) {
    is_long <- is.double(column) && length(column) > 1e4
    !inherits(column, "ts") && ((is_long && is_finite_throughout(column)) || !anyNA(column))
  }
  function(object) if (all(vapply(object, is_complete, NA))) object else resolved(object)
}

# The model matrix, or for a large frame a description of it that the native code assembles as it
# goes. The description is used only if it reproduces R's own matrix on a sample of rows.
frame_design <- function(terms, frame, contrasts = NULL, least_cells = 2e5) {
  n <- nrow(frame)
  in_full <- function() as_input_error(stats::model.matrix(terms, frame, contrasts))
  if (as.double(n) * ncol(frame) < least_cells) {
    return(in_full())
  }
  for (name in names(Filter(is.character, frame))) {
    frame[[name]] <- factor(frame[[name]])
  }
  rows <- unique(round(seq(1, n, length.out = 50)))
  reference <- as_input_error(stats::model.matrix(terms, frame[rows, , drop = FALSE], contrasts))
  columns <- design_columns(terms, frame, attr(reference, "contrasts"))
  sample <- vapply(columns, design_values, numeric(length(rows)), rows, n)
  if (!identical(as.vector(sample), as.vector(reference))) {
    return(suppressWarnings(in_full()))
  }
  structure(
    new_design(n, columns, row.names(frame), colnames(reference)),
    assign = attr(reference, "assign"),
    contrasts = attr(reference, "contrasts")
  )
}

new_design <- function(rows, columns, row_names, column_names) {
  structure(
    list(rows = rows, columns = columns, names = list(row_names, column_names)),
    class = "gpurs_design"
  )
}

#' @export
dim.gpurs_design <- function(x) c(x$rows, length(x$columns))

#' @export
dimnames.gpurs_design <- function(x) x$names

# Each column is a list of things to multiply: `list(values, which column of them)` for a number,
# and `list(codes, value of each level)` for a factor.
design_columns <- function(terms, frame, contrasts) {
  codings <- attr(terms, "factors")
  has_intercept <- attr(terms, "intercept") == 1L
  columns <- if (has_intercept) list(list()) else list()
  for (term in seq_along(attr(terms, "term.labels"))) {
    products <- list(list())
    for (variable in which(codings[, term] > 0L)) {
      contrast <- contrasts[[names(frame)[variable]]]
      # Without an intercept, the first factor stands in for one.
      in_full <- codings[variable, term] == 2L || !has_intercept
      has_intercept <- has_intercept || !is.null(contrast)
      parts <- variable_columns(frame[[variable]], contrast, in_full)
      products <- unlist(lapply(parts, function(part) lapply(products, c, list(part))), FALSE)
    }
    columns <- c(columns, products)
  }
  columns
}

variable_columns <- function(values, contrast, in_full) {
  if (is.null(contrast)) {
    return(lapply(seq_len(NCOL(values)), function(column) list(values, column)))
  }
  levels <- if (is.logical(values)) c("FALSE", "TRUE") else levels(values)
  codes <- if (is.logical(values)) values + 1L else values
  template <- structure(factor(levels, levels, exclude = NULL), contrasts = contrast)
  coding <- as.matrix(stats::contrasts(template, contrasts = !in_full))
  lapply(seq_len(ncol(coding)), function(column) list(codes, as.double(coding[, column])))
}

design_values <- function(column, rows, n) {
  value <- function(part) {
    if (is.double(part[[2]])) {
      part[[2]][.subset(part[[1]], rows)]
    } else {
      .subset(part[[1]], rows + (part[[2]] - 1) * n)
    }
  }
  Reduce(`*`, lapply(column, value), rep(1, length(rows)))
}

as_design <- function(x) if (inherits(x, "gpurs_design")) x else as_number_matrix(x, "x")

# The design times coefficients, in which NA marks an aliased column.
linear_predictor <- function(x, coefficients) {
  checked(native_linear_predictor(
    payload(x),
    as.double(replace(coefficients, is.na(coefficients), 0))
  ))
}

# Weights or an offset: NULL, or a finite number for each of `n` rows.
check_per_row <- function(x, name, n, columns = 1L) {
  if (is.null(x)) {
    return(NULL)
  }
  if (!is.numeric(x) || NROW(x) != n || !NCOL(x) %in% c(1L, columns)) {
    abort_input("`", name, "` must be numeric, with a value for each of the ", n, " rows")
  }
  check_finite(x, paste0("`", name, "`"))
  x
}

check_weights <- function(weights, name, n) {
  weights <- as.vector(check_per_row(weights, name, n))
  if (length(weights) && min(weights) < 0) {
    abort_input("`", name, "` must not be negative")
  }
  weights
}
