# From a formula to a design, with one copy of the data on the way: the fit's own.

# The model frame of a call to a modelling function. `frame` is that function's own environment,
# so that its `formula`, `data` and `na.action` are evaluated once. `extras` are further columns.
model_frame <- function(call, frame, caller, extras = NULL) {
  in_call <- function(arguments) arguments[match(arguments, names(call), 0L) > 0L]
  given <- in_call(c("formula", "data", "na.action"))
  values <- lapply(`names<-`(given, given), get, envir = frame)
  if (is.character(values$formula)) {
    values$formula <- stats::as.formula(values$formula, caller)
  }
  if (is_gpu_matrix(values$data)) {
    values$data <- as.data.frame(as.matrix(values$data))
  }
  action <- if (any(given == "na.action")) values$na.action else default_na_action(values$data)
  expressions <- as.vector(call, "list")
  expressions <- expressions[in_call(c("subset", "weights", "etastart", "mustart", "offset"))]
  if (!length(expressions) && is.null(extras) && identical(action, "na.omit")) {
    plain <- as_input_error(frame_of_columns(values$formula, values$data))
    if (!is.null(plain)) {
      return(plain)
    }
  }
  values["na.action"] <- list(action)
  arguments <- c(lapply(`names<-`(names(values), names(values)), as.name), expressions, extras)
  request <- as.call(c(quote(stats::model.frame), arguments, drop.unused.levels = TRUE))
  data <- decoded_data(c(values$formula, expressions), values$data, values$formula)
  if (!is.null(data)) {
    values$data <- data
  }
  check_decoded(as_input_error(owned_frame(request, values, caller)))
}

# The model frame, if the formula only names ordinary columns of a data frame. Long ones are left to
# owned_frame(), which searches them faster.
frame_of_columns <- function(formula, data) {
  is_of_columns <- identical(oldClass(data), "data.frame") &&
    identical(oldClass(formula), "formula") &&
    .row_names_info(data, 2L) <= 1e4 &&
    all(match(all.names(formula), c("~", "+", "-", "*", ":", ".", names(data)), 0L))
  terms <- if (is_of_columns) stats::terms.formula(formula, data = data)
  if (is_of_columns && are_names(attr(terms, "variables"))) {
    values <- .subset(data, all.vars(attr(terms, "variables")))
    simple_frame(terms, values, NULL, .row_names_info(data, 0L), "na.omit", TRUE)
  }
}

# The levels of the categorical predictors, or NULL if there are no predictors of any kind.
frame_levels <- function(terms, frame) {
  places <- seq_len(length(attr(terms, "variables")) - 1L)
  predictors <- .subset(frame, places[places != attr(terms, "response")])
  is_categorical <- logical(length(predictors))
  for (k in seq_along(predictors)) {
    is_categorical[k] <- is.character(predictors[[k]]) || inherits(predictors[[k]], "factor")
  }
  if (length(predictors)) lapply(predictors[is_categorical], function(x) levels(as.factor(x)))
}

# The frame of a fit's predictors in new data, with a row for each of its rows.
prediction_frame <- function(fit, newdata) {
  terms <- stats::delete.response(fit$terms)
  newdata <- decoded_data(list(terms), newdata, terms)
  as_input_error({
    frame <- stats::model.frame(terms, newdata, na.action = stats::na.pass, xlev = fit$xlevels)
    stats::.checkMFClasses(attr(terms, "dataClasses"), frame)
    check_decoded(frame)
  })
}

default_na_action <- function(data) {
  action <- attr(data, "na.action")
  if (is.null(action) || is.numeric(action)) getOption("na.action", stats::na.fail) else action
}

# Evaluates a `request` for a model frame among `values`, which hold its `na.action`.
owned_frame <- function(request, values, caller) {
  copier <- frame_copier(values$na.action)
  if (is.null(copier)) {
    return(eval(request, values, caller))
  }
  values$na.action <- copier$action
  copier$finish(eval(request, values, caller))
}

# The function, if `action` is na.omit or na.exclude or names one of them.
omitting_action <- function(action) {
  if (is.character(action)) {
    action <- get0(action[1], asNamespace("stats"), mode = "function")
  }
  if (identical(action, stats::na.omit) || identical(action, stats::na.exclude)) action
}

# na.omit and na.exclude copy a frame even if it has no NA, and so keep a fit from changing when
# data.table sorts or assigns in place. For those two, this gives an `action` that makes the copy
# many times sooner. It goes into the frame at the `finish`, since model.frame() would copy again
# whatever an action has changed.
frame_copier <- function(action) {
  action <- omitting_action(action)
  if (is.null(action)) {
    return(NULL)
  }
  shared <- copies <- NULL
  copying <- function(object) {
    own <- checked(native_copy_columns(object))
    unknown <- unclass(object)[!own$known | vapply(object, is.object, NA)]
    if (!all(vapply(unknown, is_complete_column, NA))) {
      return(action(object))
    }
    copies <<- unclass(own$copy)
    shared <<- object
  }
  finish <- function(frame) {
    columns <- unclass(frame)
    # A factor that has lost levels is a copy already.
    for (k in seq_len(min(length(copies), length(columns)))) {
      if (identical(columns[[k]], .subset2(shared, k))) {
        columns[[k]] <- copies[[k]]
      }
    }
    `oldClass<-`(columns, oldClass(frame))
  }
  list(action = copying, finish = finish)
}

# Whether na.omit() would leave a column as it is. It strips a time series of its times, which fits
# rely on.
is_complete_column <- function(column) {
  is_classed <- is.object(column) && !inherits(column, c("factor", "Surv", "basis"))
  !inherits(column, "ts") && !anyNA(unclass(column)) && !(is_classed && any(is.na(column)))
}

# The model matrix, or for a large frame a description of it that the native code assembles as it
# goes. The description is used only if it reproduces R's own matrix on a sample of rows.
frame_design <- function(terms, frame, contrasts = NULL, least_cells = 2e5, is_fitted = TRUE) {
  n <- nrow(frame)
  in_full <- function() {
    plain <- if (is.null(contrasts) && n) simple_design(terms, frame)
    plain %or% as_input_error(stats::model.matrix(terms, frame, contrasts))
  }
  if (n < 100L && as.double(n) * ncol(frame) < least_cells) {
    return(in_full())
  }
  frame <- with_factors(frame)
  if (n * design_width(terms, frame, contrasts, is_fitted) < least_cells) {
    return(in_full())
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

# The same for terms that have only some of the frame's variables. NULL if they have others.
terms_design <- function(terms, frame, contrasts = NULL, is_fitted = TRUE) {
  names <- variable_names(terms)
  if (!all(names %in% names(frame))) {
    return(NULL)
  }
  layout <- list(names = names, terms = terms, row.names = .row_names_info(frame, 0L))
  frame <- `attributes<-`(.subset(frame, names), c(layout, class = "data.frame"))
  frame_design(terms, frame, contrasts, is_fitted = is_fitted)
}

# The frame with its text as factors, which is how models read it.
with_factors <- function(frame) {
  for (name in names(frame)[vapply(frame, is.character, NA)]) {
    frame[[name]] <- factor(frame[[name]])
  }
  frame
}

many_levels_advice <- "Merge its rare levels, make it numeric if it is a number, or leave it out"

# At least the number of columns of a design. One that is to be fitted and cannot be held is refused
# here, before R makes a table of any factor's contrasts.
design_width <- function(terms, frame, contrasts, is_fitted) {
  width_of <- function(values, name) {
    given <- if (is.list(contrasts) && name %in% names(contrasts)) contrasts[[name]]
    coding <- Find(is.matrix, list(given, attr(values, "contrasts")))
    if (!is.null(coding)) ncol(coding) + 1 else max(nlevels(values), NCOL(values))
  }
  each <- unlist(Map(width_of, frame, names(frame)))
  codings <- attr(terms, "factors")
  widths <- if (length(codings)) exp(colSums((codings > 0L) * log(each[seq_len(nrow(codings))])))
  width <- 1 + round(sum(widths))
  if (is_fitted && max(widths, 0) > 100) {
    widest <- names(which.max(widths))
    bytes <- 8 * width * (nrow(frame) + min(width, nrow(frame)))
    withCallingHandlers(checked(native_require(bytes, 0L)), gpurs_error_memory = function(error) {
      abort(
        "memory",
        sprintf("the term `%s` has %.0f levels or columns, ", widest, max(widths)),
        sprintf("so the design of %d rows needs %.1f GB, ", nrow(frame), bytes / 1e9),
        "more than is free. ",
        many_levels_advice,
        fields = list(term = widest, bytes = bytes)
      )
    })
  }
  width
}

new_design <- function(rows, columns, row_names, column_names) {
  design <- list(rows = rows, columns = columns, names = list(row_names, column_names))
  `class<-`(design, "gpurs_design")
}

#' @export
dim.gpurs_design <- function(x) c(x$rows, length(x$columns))

#' @export
dimnames.gpurs_design <- function(x) x$names

# Each column is a list of things to multiply: `list(values, which column of them)` for a number,
# `list(codes, value of each level)` for a factor, and what `indicator()` gives.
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

# One in the rows that have this code, and otherwise zero.
indicator <- function(code, codes) list(codes, 1, code)

variable_columns <- function(values, contrast, in_full) {
  if (is.null(contrast)) {
    return(lapply(seq_len(NCOL(values)), function(column) list(values, column)))
  }
  levels <- if (is.logical(values)) c("FALSE", "TRUE") else levels(values)
  codes <- if (is.logical(values)) values + 1L else values
  if (in_full || identical(contrast, "contr.treatment")) {
    return(lapply(if (in_full) seq_along(levels) else seq_along(levels)[-1], indicator, codes))
  }
  template <- structure(factor(levels, levels, exclude = NULL), contrasts = contrast)
  coding <- as.matrix(stats::contrasts(template))
  lapply(seq_len(ncol(coding)), function(column) list(codes, as.double(coding[, column])))
}

design_values <- function(column, rows, n) {
  value <- function(part) {
    if (length(part) == 3L) {
      as.double(.subset(part[[1]], rows) == part[[3]])
    } else if (is.double(part[[2]])) {
      part[[2]][.subset(part[[1]], rows)]
    } else {
      .subset(part[[1]], rows + (part[[2]] - 1) * n)
    }
  }
  Reduce(`*`, lapply(column, value), rep(1, length(rows)))
}

# The design times coefficients, in which NA marks an aliased column.
linear_predictor <- function(x, coefficients) {
  checked(native_linear_predictor(x, as.double(replace(coefficients, is.na(coefficients), 0))))
}

# Weights or an offset: NULL, or a finite number for each of `n` rows.
check_per_row <- function(x, name, n, columns = 1L) {
  if (is.null(x)) {
    return(NULL)
  }
  x <- decoded(x)
  if (!is.numeric(x) || NROW(x) != n || !NCOL(x) %in% c(1L, columns)) {
    abort_input("`", name, "` must be numeric, with a value for each of the ", n, " rows")
  }
  check_finite(x, paste0("`", name, "`"))
  x
}

# as.vector() would first spell out each row's name.
bare_values <- function(x) if (is.object(x)) as.vector(x) else c(x, use.names = FALSE)

check_weights <- function(weights, name, n) {
  weights <- bare_values(check_per_row(weights, name, n))
  if (length(weights) && min(weights) < 0) {
    abort_input("`", name, "` must not be negative")
  }
  weights
}
