# Finds the constants of scale(), poly(), ns() and bs(), by passes over the source before the fit.
#
# As in model.frame(), they come from all the rows, before `subset` and missing values take any.
# Each call is then written with its constants, and so treats every row by itself.
#
# A request has a `call`, the `name` of its function, its `data` arguments and the values of its
# other `settings`. It asks a question of each data argument: see scan-moments.R and
# scan-quantiles.R.

has_all_knots <- function(df = NULL, knots = NULL, ...) {
  (is.null(df) || !is.null(knots)) && "Boundary.knots" %in% ...names()
}

# Whether the settings of each function leave nothing to be found.
has_constants <- list(
  poly = function(..., coefs = NULL, raw = FALSE) isTRUE(raw) || !is.null(coefs),
  scale = function(center = TRUE, scale = TRUE) !isTRUE(center) && !isTRUE(scale),
  ns = has_all_knots,
  bs = has_all_knots
)

standard_function <- function(name) {
  get(name, asNamespace(if (name %in% c("ns", "bs")) "splines" else "stats"), mode = "function")
}

needs_constants <- function(blueprint) {
  length(open_requests(unbound_expressions(blueprint), blueprint)) > 0L
}

# The blueprint with the constants in its expressions. It is bound if it needed any.
with_constants <- function(source, blueprint) {
  if (!needs_constants(blueprint)) {
    return(blueprint)
  }
  blueprint <- first_blueprint(source, blueprint)
  # A call within another must be settled first.
  while (length(requests <- unique(open_requests(blueprint$expressions, blueprint)))) {
    questions <- lapply(requests, questions_of)
    asked <- answer_questions(source, blueprint, unlist(questions, FALSE))
    answers <- split(asked$answers, rep(seq_along(requests), lengths(questions)))
    fixed <- Map(fixed_call, requests, answers)
    expressions <- lapply(blueprint$expressions, with_calls, lapply(requests, `[[`, "call"), fixed)
    blueprint <- asked$blueprint
    blueprint$formula <- with_expressions(blueprint$terms, expressions)
    blueprint$extras[] <- expressions[names(blueprint$extras)]
    blueprint <- bind_blueprint(blueprint, blueprint$columns)
  }
  blueprint
}

# For a fit that keeps its rows: the `source` to read, the `blueprint` with its constants, and a
# function to `close()` the source. Text is parsed once for all the passes.
with_kept_constants <- function(source, blueprint) {
  found <- list(source = source, blueprint = blueprint, close = function() NULL)
  if (describe_source(source)$is_text && needs_constants(blueprint)) {
    found <- kept_source(source, first_blueprint(source, blueprint))
  }
  on.exit(found$close())
  found$blueprint <- with_constants(found$source, found$blueprint)
  on.exit()
  found
}

# Whether the arguments of a call are expressions among the columns.
is_open_call <- function(expr) {
  is.call(expr) && !called_name(expr) %in% c("function", "~", "quote", "with")
}

# Those of the innermost calls that lack their constants.
open_requests <- function(expressions, blueprint) {
  of <- function(expr) {
    inner <- open_requests(as.list(expr)[-1], blueprint)
    if (length(inner) || !called_name(expr) %in% names(has_constants)) {
      return(inner)
    }
    # A call that fails is left to fail on the data, where the error can name it.
    unless_failing(suppressWarnings(request_of(expr, blueprint)), function(error) NULL)
  }
  unlist(lapply(unname(Filter(is_open_call, expressions)), of), FALSE)
}

# In a list, the request of a call, unless it needs none or has settings that depend on the data.
request_of <- function(call, blueprint) {
  name <- called_name(call)
  called <- if (is.symbol(call[[1]])) {
    get0(name, blueprint$env, "function")
  } else {
    eval(call[[1]], blueprint$env)
  }
  if (!identical(called, standard_function(name))) {
    return(NULL)
  }
  values <- function(expressions) {
    if (!any(free_names(expressions) %in% blueprint$columns)) {
      list(lapply(expressions, eval, blueprint$env))
    }
  }
  matched <- match.call(standard_function(name), call)
  arguments <- as.list(matched)[-1]
  is_degree <- function(expr) {
    unless_failing(length(values(list(expr))[[1]][[1]]) == 1L, \(error) FALSE)
  }
  is_data <- names(arguments) == "x"
  is_data[names(arguments) == ""] <- !vapply(arguments[names(arguments) == ""], is_degree, NA)
  settings <- values(arguments[!is_data])
  if (any(is_data) && length(settings) && !do.call(has_constants[[name]], settings[[1]])) {
    names(matched)[names(matched) == "x"] <- ""
    data <- unname(arguments[is_data])
    list(list(call = call, matched = matched, name = name, data = data, settings = settings[[1]]))
  }
}

with_calls <- function(expr, old, new) {
  if (!is_open_call(expr)) {
    return(expr)
  }
  found <- Position(function(call) identical(call, expr), old)
  if (!is.na(found)) {
    return(new[[found]])
  }
  for (k in which(vapply(as.list(expr), is.call, NA))) {
    expr[[k]] <- with_calls(expr[[k]], old, new)
  }
  expr
}

# A question has the `expression` to ask of, the `label` of its call, and a function to `add` a
# chunk's values to a total. Others `merge` two totals, and `conclude` from the last: with an
# `answer`, or with the question for `another` pass.
questions_of <- function(request) {
  label <- deparse1(request$call, backtick = TRUE)
  question <- as_constants_error(label, {
    switch(
      request$name,
      scale = moment_question(1L, FALSE),
      poly = moment_question(poly_degree(request$settings), TRUE),
      quantile_question(spline_probs(request), request$settings$Boundary.knots)
    )
  })
  # Within a call, a column's units and codes count as they do for the function.
  lapply(request$data, function(x) {
    c(question, list(expression = as.call(c(quote(base::I), x)), label = label))
  })
}

as_constants_error <- function(label, expr) {
  unless_failing(expr, \(error) {
    abort_input("cannot compute `", label, "`: ", conditionMessage(error))
  })
}

# The `answers`, and the `model` with what the passes have learnt of the source.
answer_questions <- function(source, blueprint, questions) {
  answers <- vector("list", length(questions))
  open <- seq_along(questions)
  while (length(open)) {
    asked <- questions[open]
    probe <- list(formula = ~1, env = blueprint$env, is_tried = TRUE)
    probe[c("types", "seen")] <- list(blueprint$types, blueprint$seen)
    labels <- vapply(asked, `[[`, "", "label")
    probe$extras <- stats::setNames(lapply(asked, `[[`, "expression"), make.unique(labels, " "))
    read <- quietly_again(keeping_seed(fold_source(source, probe, add_to_questions, asked)))
    blueprint$types <- source_types(read$scope$schema$types)
    blueprint$seen <- read$seen
    totals <- merge_totals(read$totals, \(a, b) Map(\(q, a, b) q$merge(a, b, q), asked, a, b))
    if (is.null(totals)) {
      abort_no_rows()
    }
    found <- Map(\(q, total) as_constants_error(q$label, q$conclude(total, q)), asked, totals)
    answers[open] <- lapply(found, `[[`, "answer")
    questions[open] <- lapply(found, `[[`, "another")
    open <- which(lengths(questions) > 0L)
  }
  list(answers = answers, blueprint = blueprint)
}

add_to_questions <- function(totals, blueprint, values, questions) {
  add <- function(question, x, total) {
    x <- unclass(x)
    if (!is_number_storage(x) && !is_blank(x)) {
      abort_input("cannot compute `", question$label, "`: it needs numbers, not ", kind_of(x))
    }
    storage.mode(x) <- "double"
    if (!is_finite_throughout(x) && any(is.infinite(x))) {
      abort_input("cannot compute `", question$label, "`: it has infinite values")
    }
    question$add(total, x, question)
  }
  Map(add, questions, values, totals %or% list(NULL))
}

fixed_call <- function(request, answers) {
  call <- request$matched
  as_constants_error(deparse1(request$call, backtick = TRUE), {
    if (request$name == "scale") {
      call[c("center", "scale")] <- do.call(scale_constants, c(answers, request$settings))
    } else if (request$name == "poly") {
      coefs <- lapply(unlist(unname(answers), FALSE), poly_constants)
      is_vector <- length(coefs) == 1L && is.null(names(coefs))
      call$coefs <- if (is_vector) coefs[[1]] else unname(coefs)
      if (length(request$data) > 1L) {
        # In a single row, poly() would take the second variable for the degree.
        call[[1]] <- quote(stats::polym)
      }
    } else {
      # On these few values, R's function chooses the knots that it would on all of them.
      basis <- do.call(standard_function(request$name), c(unname(answers[1]), request$settings))
      call <- stats::makepredictcall(basis, call)
    }
    call
  })
}

poly_degree <- function(settings) {
  degree <- c(settings[names(settings) == ""], settings["degree"])[[1]] %or% 1
  check_count(degree, "degree")
}

# The quantiles at which a spline has its inner knots.
spline_probs <- function(request) {
  settings <- request$settings[names(request$settings) != "Boundary.knots"]
  basis <- function() {
    suppressWarnings(do.call(standard_function(request$name), c(list(0:1), settings)))
  }
  count <- if (is.null(settings[["knots"]])) length(attr(basis(), "knots")) else 0L
  seq(0, 1, length.out = count + 2L)[1L + seq_len(count)]
}
