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
  layout <- list(names = names(frame), terms = terms, row.names = .row_names_info(data, 0L))
  `attributes<-`(frame, c(layout, class = "data.frame"))
}

# NA for a column that model.frame() might change. Long ones are left to it too, since
# owned_frame() searches them faster.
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

# As model.matrix(), if each term is a factor or a product of numbers.
simple_design <- function(terms, frame) {
  is_in <- attr(terms, "factors") > 0L
  if (!length(is_in) || any(is_in[attr(terms, "response"), ])) {
    return(NULL)
  }
  is_factor <- attr(terms, "dataClasses")[names(frame)[seq_len(nrow(is_in))]] != "numeric"
  is_factor[attr(terms, "response")] <- FALSE
  has_intercept <- attr(terms, "intercept") == 1L
  rows <- as.character(attr(frame, "row.names"))
  labels <- attr(terms, "term.labels")
  columns <- names <- as.vector(labels, "list")
  coded <- 0L
  for (k in seq_along(labels)) {
    variables <- .subset(frame, seq_along(is_factor)[is_in[, k]])
    if (isFALSE(any(is_factor[is_in[, k]]))) {
      columns[[k]] <- 1
      for (values in variables) {
        columns[[k]] <- columns[[k]] * as.double(values)
      }
    } else if (has_intercept && length(variables) == 1L && has_treatment_coding(variables[[1L]])) {
      others <- attr(variables[[1L]], "levels")[-1L]
      names[[k]] <- paste0(labels[k], others)
      columns[[k]] <- as.integer(variables[[1L]]) ==
        rep(seq_along(others) + 1L, each = length(rows))
      coded <- coded + 1L
    } else {
      return(NULL)
    }
  }
  # R also records the contrasts of a factor that is in no term.
  if (!identical(coded, sum(is_factor))) {
    return(NULL)
  }
  assign <- c(if (has_intercept) 0L, rep.int(seq_along(names), lengths(names)))
  layout <- list(
    dim = c(length(rows), length(assign)),
    dimnames = list(rows, c(if (has_intercept) "(Intercept)", unlist(names))),
    assign = assign,
    contrasts = if (coded) lapply(is_factor[is_factor], function(factor) "contr.treatment")
  )
  ones <- rep.int(1, has_intercept * length(rows))
  `attributes<-`(unlist(c(list(ones), columns), FALSE, FALSE), layout)
}

has_treatment_coding <- function(x) {
  is_plain_factor(x) &&
    length(attr(x, "levels")) > 1L &&
    identical(as.character(getOption("contrasts"))[1L], "contr.treatment")
}
