# The frame and the design of the simplest models, whose variables are vectors of numbers or plain
# factors. R's own functions take longer over them than a small fit does. Each gives NULL for any
# other model.

# As model.frame(), if the variables are complete columns of `data`.
simple_frame <- function(formula, data) {
  if (!identical(oldClass(data), "data.frame") || !identical(oldClass(formula), "formula")) {
    return(NULL)
  }
  if (!all(match(all.names(formula), c("~", "+", "-", "*", ":", ".", names(data)), 0L))) {
    return(NULL)
  }
  terms <- stats::terms.formula(formula, data = data)
  variables <- attr(terms, "variables")
  frame <- .subset(data, match(all.vars(variables), names(data)))
  if (!length(frame) || !identical(all.names(variables), c("list", names(frame)))) {
    return(NULL)
  }
  classes <- vapply(frame, class_if_complete, "")
  if (anyNA(classes)) {
    return(NULL)
  }
  attr(terms, "predvars") <- variables
  attr(terms, "dataClasses") <- classes
  rows <- .row_names_info(data, 0L)
  `attributes<-`(
    frame,
    list(names = names(frame), terms = terms, row.names = rows, class = "data.frame")
  )
}

# NA for a column that model.frame() might change. Long ones are left to it too, since
# unless_complete() searches them faster.
class_if_complete <- function(x) {
  if (length(x) > 1e4) {
    NA_character_
  } else if (is.null(attributes(x))) {
    if (is.numeric(x) && !anyNA(x)) "numeric" else NA_character_
  } else {
    is_whole <- is_plain_factor(x) && !anyNA(x) && all(tabulate(x, nlevels(x)) > 0L)
    if (is_whole) "factor" else NA_character_
  }
}

is_plain_factor <- function(x) identical(oldClass(x), "factor") && length(attributes(x)) == 2L

# As model.matrix(), if each term is one of the variables.
simple_design <- function(terms, frame) {
  labels <- attr(terms, "term.labels")
  variables <- dimnames(attr(terms, "factors"))[[1L]]
  places <- match(labels, variables)
  is_factor <- attr(terms, "dataClasses")[names(frame)[seq_along(variables)]] != "numeric"
  is_factor[attr(terms, "response")] <- FALSE
  is_simple <- length(places) &&
    !anyNA(c(places, is_factor)) &&
    all(places != attr(terms, "response")) &&
    sum(is_factor) == sum(is_factor[places])
  if (!is_simple) {
    return(NULL)
  }
  has_intercept <- attr(terms, "intercept") == 1L
  columns <- .subset(frame, places)
  names <- as.vector(labels, "list")
  for (k in which(is_factor[places], useNames = FALSE)) {
    if (!has_intercept || !has_treatment_coding(columns[[k]])) {
      return(NULL)
    }
    others <- attr(columns[[k]], "levels")[-1L]
    names[[k]] <- paste0(labels[k], others)
    columns[[k]] <- as.integer(columns[[k]]) ==
      rep(seq_along(others) + 1L, each = length(columns[[k]]))
  }
  rows <- as.character(attr(frame, "row.names"))
  assign <- c(if (has_intercept) 0L, rep.int(seq_along(names), lengths(names)))
  layout <- list(
    dim = c(length(rows), length(assign)),
    dimnames = list(rows, c(if (has_intercept) "(Intercept)", unlist(names))),
    assign = assign,
    contrasts = if (any(is_factor)) lapply(is_factor[is_factor], function(factor) "contr.treatment")
  )
  ones <- rep.int(1, has_intercept * length(rows))
  `attributes<-`(unlist(c(list(ones), columns), FALSE, FALSE), layout)
}

has_treatment_coding <- function(x) {
  is_plain_factor(x) &&
    length(attr(x, "levels")) > 1L &&
    identical(as.character(getOption("contrasts"))[1L], "contr.treatment")
}
