# Work in place of R's functions that sort. Each gives R's result, whatever the ties.

ranks_of <- function(x, na.last = TRUE, ties.method = "average") {
  ties <- c("average", "first", "last", "max", "min")
  if (!is_one_of(ties.method, ties) || !(isTRUE(na.last) || identical(na.last, "keep"))) {
    decline(arguments_reason)
  }
  known <- if (anyNA(check_ordinary(x))) which(!is.na(x))
  found <- checked(native_rank(
    as.double(check_ordinary(if (is.null(known)) x else x[known])),
    ties.method
  ))
  if (ties.method != "average") {
    found <- as.integer(found)
  }
  if (!is.null(known)) {
    found <- replace(rep(NA, length(x)), known, found)
    found[-known] <- if (isTRUE(na.last)) (length(known) + 1L):length(x) else NA
  }
  `names<-`(found, names(x))
}

is_one_of <- function(x, choices) is.character(x) && isTRUE(x %in% choices)

order_of <- function(dots, na.last = TRUE, decreasing = FALSE, method = "auto") {
  is_covered <- is.logical(na.last) && length(na.last) == 1L && is_flag(decreasing)
  x <- if (is_covered && length(dots) == 1L && !is.object(dots[[1L]])) dots[[1L]]
  if (is.character(x) && is_one_of(method, c("auto", "shell"))) {
    text_order(x, decreasing)
  } else if (is.double(x) && is_one_of(method, c("auto", "radix"))) {
    number_order(x, na.last, decreasing)
  } else {
    decline("it is not one vector of doubles or of text")
  }
}

number_order <- function(x, na.last, decreasing) {
  if (!has_missing(check_ordinary(x))) {
    return(checked(native_order(x, decreasing)))
  }
  gaps <- unname(which(is.na(x)))
  if (length(unique(is.nan(x[gaps]))) > 1L) {
    decline("it has both NA and NaN")
  }
  known <- seq_along(x)[-gaps]
  found <- known[checked(native_order(check_ordinary(x[known]), decreasing))]
  c(if (isFALSE(na.last)) gaps, found, if (isTRUE(na.last)) gaps)
}

# A locale compares text slowly. Only distinct strings need it, and an order that is guessed from
# their bytes takes just one comparison each to prove.
text_order <- function(x, decreasing) {
  distinct <- unique(enc2utf8(as.vector(x)))
  if (anyNA(distinct) || !all(validUTF8(distinct)) || "bytes" %in% Encoding(distinct)) {
    decline("some text is missing or not valid")
  }
  guesses <- list(
    function() order(distinct, method = "radix"),
    function() order(tolower(distinct), distinct, decreasing = c(FALSE, TRUE), method = "radix"),
    function() order(distinct)
  )
  for (guess in guesses) {
    sorted <- distinct[guess()]
    if (!is.unsorted(sorted, strictly = TRUE)) {
      return(order(match(x, sorted), decreasing = decreasing))
    }
  }
  decline("the locale takes different text as equal")
}

sorted_text <- function(x, na.last = NA, decreasing = FALSE, method = "auto") {
  is_by_locale <- is_one_of(method, c("auto", "shell", "quick"))
  is_bare <- all(names(attributes(x)) == "names") && is.logical(na.last) && length(na.last) == 1L
  if (!is.character(x) || !is_by_locale || !is_bare || !is_flag(decreasing)) {
    decline("it is not plain text")
  }
  x[text_order(x, decreasing)]
}

# quantile() and median() read only the places that they ask a partial sort for.
selection_locals <- function(frame) {
  select <- function(x, partial) {
    places <- as.double(sort(partial))
    term <- constant_term(check_ordinary(x))
    is_within <- length(places) && all(places >= 1 & places <= length(x))
    if (has_missing(x) || !is_within || !is_ordinary(term)) {
      decline("it has missing values or unusual attributes")
    }
    found <- checked(native_select(as.double(x), places)) %or% decline("it has unusual values")
    sorted <- fused_value(spread_term(term, length(x)))
    sorted[places] <- as.vector(found, typeof(x))
    sorted
  }
  list(sort = function(x, partial) {
    attempt(frame, select(x, partial))$value %or% sort(x, partial = partial)
  })
}

# The `distinct` values in order, and the `codes` of all. Matching is quicker where there are few,
# and sorting where there are many.
coded_numbers <- function(x) {
  first <- x[seq_len(min(length(x), 500L))]
  if (is.double(x) && !anyNA(x) && length(unique(first)) > 0.1 * length(first)) {
    codes <- as.integer(checked(native_rank(x, "dense")))
    return(list(distinct = replace(numeric(max(codes)), codes, x), codes = codes))
  }
  distinct <- sort(unique(x))
  list(distinct = distinct, codes = match(x, distinct))
}

# R would spell out each number to match it with the levels. Here not even the levels are spelled
# out until they are read, unless two are so close that they may be spelled alike.
number_factor <- function(x, exclude) {
  is_nan <- is.double(check_ordinary(x)) && anyNA(x) && any(is.nan(x))
  excludes_na <- identical(exclude, NA) || identical(exclude, c(NA, NaN))
  if (is.logical(x) || !excludes_na || (is_nan && length(exclude) == 1L) || !is.null(dim(x))) {
    decline("it has levels that are not numbers")
  }
  coded <- coded_numbers(x)
  distinct <- coded$distinct
  codes <- coded$codes
  levels <- native_labels(as.character(distinct))
  later <- distinct[-1L]
  if (is.double(x) && !isTRUE(all(later - distinct[-length(distinct)] > 1e-13 * abs(later)))) {
    codes <- match(levels, unique(levels))[codes]
    levels <- unique(levels)
  }
  list(codes = codes, levels = levels)
}

# A factor's codes among those of its levels that occur, or among other `levels`.
recoded_factor <- function(x, levels, exclude) {
  own <- attr(x, "levels")
  is_set <- function(text) is.character(text) && !anyNA(text) && !anyDuplicated(text)
  codes <- if (is.integer(unclass(x)) && is.null(dim(x)) && is_set(own)) as.integer(x)
  counts <- tabulate(codes %or% 0L, length(own))
  gaps <- sum(is.na(codes))
  # Without `exclude`, missing values would become a level.
  keeps_gaps <- identical(exclude, NA) || (is.null(exclude) && (!gaps || !is.null(levels)))
  levels <- levels %or% own[counts > 0L]
  if (sum(counts) + gaps != length(x) || !keeps_gaps || !is_set(levels)) {
    decline("its levels are unusual")
  }
  list(codes = match(own, levels)[codes], levels = as.vector(levels))
}

factor_of <- function(x = NULL, levels = NULL, labels = NULL, exclude = NA) {
  if (!missing(levels) && (is.null(levels) || !is.factor(x))) {
    decline(arguments_reason)
  }
  coded <- if (is.factor(x)) recoded_factor(x, levels, exclude) else number_factor(x, exclude)
  levels <- if (missing(labels)) coded$levels else one_label_each(labels, coded$levels)
  class <- c(if (is.ordered(x)) "ordered", "factor")
  `attributes<-`(coded$codes, list(names = names(x), levels = levels, class = class))
}

one_label_each <- function(labels, levels) {
  if (!is.character(labels) || length(labels) != length(levels) || anyDuplicated(labels)) {
    decline("it does not have a label for each level")
  }
  as.character(labels)
}
