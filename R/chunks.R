# Sources of chunks, and a model's variables in one chunk.

is_chunk_source <- function(data) inherits(data, "gpuCsv") || is.function(data)

# Calls `visit(chunk)` on each data frame of a source, or on the first only, and shows progress.
each_chunk <- function(source, wanted, visit, first_only = FALSE) {
  on.exit(end_progress())
  began <- Sys.time()
  rows <- 0
  counted <- function(chunk, fraction) {
    rows <<- rows + nrow(chunk)
    visit(chunk)
    show_rows(rows, began, fraction)
    !first_only
  }
  if (is.function(source)) {
    each_function_chunk(source, counted)
  } else {
    each_csv_chunk(source, wanted, counted)
  }
}

show_rows <- function(rows, began, fraction) {
  seconds <- as.double(Sys.time() - began, units = "secs")
  if (seconds > 2) {
    counts <- formatC(c(rows, rows / seconds), format = "f", digits = 0, big.mark = ",")
    show_progress(fraction, paste(counts[1], "rows,", counts[2], "a second"))
  }
}

each_function_chunk <- function(source, visit) {
  if (!"reset" %in% names(formals(source))) {
    abort_input("a function as `data` must have the argument `reset`")
  }
  source(reset = TRUE)
  number <- empty <- 0L
  while (!is.null(chunk <- source(reset = FALSE))) {
    number <- number + 1L
    empty <- if (NROW(chunk)) 0L else empty + 1L
    if (!is.data.frame(chunk) || empty > 1000L) {
      abort_input("the function in `data` must return data frames, and NULL after the last")
    }
    if (!empty && !at_place(paste("chunk", number), visit(chunk, NA))) break
  }
}

# The formula of a call, and its other expressions that have a value for each row.
chunk_model <- function(call, frame, caller) {
  formula <- as_input_error(stats::as.formula(get("formula", frame), caller))
  if (length(formula) != 3L) {
    abort_input("`formula` must have a response")
  }
  action <- if ("na.action" %in% names(call)) {
    get("na.action", frame)
  } else {
    getOption("na.action", "na.fail")
  }
  actions <- mget(c("na.fail", "na.omit", "na.exclude"), asNamespace("stats"))
  action <- if (is.character(action)) {
    match(action[1], names(actions))
  } else {
    Position(function(f) identical(f, action), actions)
  }
  if (is.na(action)) {
    abort_input("for data in chunks, `na.action` must be na.omit, na.exclude or na.fail")
  }
  extras <- as.list(call)[intersect(
    c("subset", "weights", "offset", "etastart", "mustart"),
    names(call)
  )]
  names(extras) <- sprintf("(%s)", names(extras))
  list(formula = formula, extras = extras, keeps_na = action == 1L, env = environment(formula))
}

used_names <- function(model) {
  names <- unique(unlist(lapply(c(list(model$formula), model$extras), all.vars)))
  if (!"." %in% names) names
}

# The model with its terms, which the first chunk settles.
bind_model <- function(model, chunk) {
  model$terms <- as_input_error(stats::terms(model$formula, data = chunk))
  variables <- as.list(attr(model$terms, "variables"))[-1]
  names(variables) <- vapply(variables, function(x) deparse1(x, backtick = !is.symbol(x)), "")
  model$expressions <- c(variables, model$extras)
  used <- unique(unlist(lapply(model$expressions, all.vars)))
  is_constant <- function(name) !is.function(get0(name, model$env, ifnotfound = identity))
  constants <- Filter(is_constant, setdiff(used, c(names(chunk), names(variables))))
  model$columns <- setdiff(used, constants)
  model
}

check_columns <- function(columns, chunk) {
  absent <- setdiff(columns, names(chunk))
  if (length(absent)) {
    abort_input(
      "there is no column ",
      toString(paste0("`", absent, "`"), 200),
      " among ",
      toString(encodeString(names(chunk)), 200)
    )
  }
}

rows_of <- function(x, rows) if (length(dim(x)) == 2L) x[rows, , drop = FALSE] else x[rows]

# The `values` of the model's expressions in the rows to be fitted, the number of rows `dropped` for
# missing values, and a `probe`: a few rows with the values that they had among all the others.
chunk_variables <- function(model, chunk) {
  check_columns(model$columns, chunk)
  values <- lapply(stats::setNames(nm = names(model$expressions)), function(name) {
    value <- withCallingHandlers(
      eval(model$expressions[[name]], chunk, model$env),
      error = function(error) {
        abort_input("cannot compute `", name, "`: ", conditionMessage(error))
      }
    )
    if (!is.null(value) && (!is.atomic(value) || NROW(value) != nrow(chunk))) {
      abort_input("`", name, "` must have a value for each row")
    }
    value
  })
  values <- Filter(Negate(is.null), values)
  picks <- unique(round(seq(1, nrow(chunk), length.out = min(12, ceiling(nrow(chunk) / 2)))))
  probe <- list(
    rows = lapply(as.list(chunk)[model$columns], rows_of, picks),
    values = lapply(values, rows_of, picks)
  )
  check_row_wise(model, list(probe))

  keep <- values[["(subset)"]]
  values[["(subset)"]] <- NULL
  if (!is.null(keep)) {
    if (!is.logical(keep)) {
      abort_input("for data in chunks, `subset` must be TRUE or FALSE for each row")
    }
    values <- lapply(values, rows_of, seq_along(keep)[keep])
  }
  gapped <- Filter(anyNA, values)
  if (length(gapped) && model$keeps_na) {
    abort_input("`", names(gapped)[1], "` has missing values")
  }
  complete <- if (length(gapped)) do.call(stats::complete.cases, unname(gapped)) else TRUE
  if (length(gapped)) {
    values <- lapply(values, rows_of, which(complete))
  }
  list(values = values, dropped = sum(!complete), probe = probe)
}

# Refuses an expression whose value in a row depends on the other rows, as poly() and scale() do:
# on the rows of the probes together, it must give what it gave in their own chunks.
check_row_wise <- function(model, probes) {
  plain <- function(x) if (is.factor(x)) as.character(x) else x
  stacked <- function(parts) {
    do.call(rbind, lapply(parts, function(x) unname(as.matrix(unclass(plain(x))))))
  }
  join <- function(...) if (length(dim(..1)) == 2L) rbind(...) else c(...)
  rows <- tryCatch(do.call(Map, c(join, lapply(probes, `[[`, "rows"))), error = function(error) {
    probes[[1]]$rows
  })
  for (name in names(Filter(is.call, model$expressions))) {
    expected <- lapply(probes, function(probe) probe$values[[name]])
    if (is.null(expected[[1]])) {
      next
    }
    # A factor may need a level that these few rows lack.
    same <- tryCatch(
      isTRUE(all.equal(
        stacked(list(suppressWarnings(eval(model$expressions[[name]], rows, model$env)))),
        stacked(expected),
        tolerance = 1e-12,
        check.attributes = FALSE
      )),
      error = function(error) is.factor(expected[[1]])
    )
    if (!same) {
      abort_input(
        "`",
        name,
        "` depends on all the rows at once, so it cannot be computed in chunks. ",
        "Fix its constants, as in poly(x, 2, raw = TRUE), scale(x, center = 10, scale = 2) or ",
        "ns(x, knots = 5, Boundary.knots = c(0, 10))"
      )
    }
  }
}

# The sum of a chunk's offsets, or NULL.
chunk_offset <- function(model, values) {
  names <- c(
    names(model$expressions)[attr(model$terms, "offset")],
    intersect("(offset)", names(values))
  )
  check_per_row(as.vector(Reduce(`+`, values[names])), "offset", NROW(values[[1]]))
}
