# Shorter ways to lme4's model frame and matrices, with the same results. Its own spend their time
# on the labels of rows and levels.

# eval() for lmer() and glmer(), which evaluate a call of lFormula() or glFormula().
quick_formula_eval <- function(expr, envir) {
  name <- sub("^lme4::", "", deparse1(expr[[1L]]))
  if (!name %in% c("lFormula", "glFormula")) {
    return(eval(expr, envir))
  }
  locals <- list(
    eval = quick_frame_eval,
    mkReTrms = function(...) quick_terms(get("mkReTrms", asNamespace("lme4")), ...),
    checkNlevels = with_locals(of_lme4("checkNlevels"), list(factor = used_levels)),
    checkScaleX = with_locals(of_lme4("checkScaleX"), list(apply = unlabelled_apply)),
    `::` = function(package, name) {
      found <- getExportedValue(substitute(package), as.character(substitute(name)))
      if (substitute(name) == "mkReTrms") function(...) quick_terms(found, ...) else found
    }
  )
  if (is.function(shared <- of_lme4("mkFormula"))) {
    locals <- list(mkFormula = with_locals(shared, locals))
  }
  made <- eval_as(expr, with_locals(of_lme4(name), locals), envir)
  rows <- row.names(made$fr)
  made$reTrms$Zt <- with_column_names(made$reTrms$Zt, rows)
  made$reTrms$Ztlist[] <- lapply(made$reTrms$Ztlist, with_column_names, rows)
  made
}

# For a sparse matrix. Matrix's own way would spell out the names of numbered rows.
with_column_names <- function(x, names) `attr<-`(x, "Dimnames", list(x@Dimnames[[1L]], names))

# eval() for those two, among whose expressions are calls of model.frame().
quick_frame_eval <- function(expr, envir = parent.frame(), ...) {
  data <- parent.frame()$data
  is_frame <- is.call(expr) && identical(expr[[1L]], quote(stats::model.frame))
  is_long <- is_frame && is.data.frame(data) && nrow(data) > 1e4 && !"na.action" %in% names(expr)
  copier <- if (is_long) frame_copier(default_na_action(data))
  if (is.null(copier)) {
    return(eval(expr, envir, ...))
  }
  expr$na.action <- copier$action
  copier$finish(eval(expr, envir))
}

unlabelled_apply <- function(x, ...) apply(`dimnames<-`(x, list(NULL, colnames(x))), ...)

# factor(), which need not compare labels to drop the unused levels of a factor.
used_levels <- function(x, exclude = NA) {
  if (!is.factor(x) || anyNA(levels(x)) || !is.null(names(x))) {
    return(factor(x, exclude = exclude))
  }
  is_used <- tabulate(x, nlevels(x)) > 0L
  codes <- if (all(is_used)) as.integer(x) else cumsum(is_used)[x]
  structure(codes, levels = levels(x)[is_used], class = c("ordered"[is.ordered(x)], "factor"))
}

# The `original` mkReTrms(), but without the names of the rows.
quick_terms <- function(original, ...) {
  crossing <- get("%i%", environment(original))
  locals <- list(
    factor = used_levels,
    `%i%` = function(f1, f2, ...) of_distinct_pairs(crossing, f1, f2, ...),
    fac2sparse = function(from, ...) from,
    KhatriRao = level_products,
    rownames = function(x) NULL
  )
  block <- with_locals(get("mkBlist", environment(original)), locals)
  with_locals(original, list(mkBlist = block))(...)
}

# `combine(f1, f2)` for two factors, which gives each row a level that depends on its own pair.
of_distinct_pairs <- function(combine, f1, f2, ...) {
  if (!is.factor(f1) || !is.factor(f2) || anyNA(f1) || anyNA(f2)) {
    return(combine(f1, f2, ...))
  }
  pairs <- as.integer(f1) + nlevels(f1) * as.double(f2)
  firsts <- which(!duplicated(pairs))
  combine(f1[firsts], f2[firsts], ...)[match(pairs, pairs[firsts])]
}

# The sparse matrix that has each column of `values` in the rows of that column's level.
level_products <- function(group, values) {
  if (!is.matrix(values) || anyNA(group) || anyNA(values)) {
    return(Matrix::KhatriRao(Matrix::fac2sparse(group, "d", FALSE), values))
  }
  size <- nrow(values)
  rows <- rep((as.integer(group) - 1L) * size, each = size) + (seq_len(size) - 1L)
  starts <- seq.int(0L, by = size, length.out = length(group) + 1L)
  values <- c(values)
  if (!all(is_kept <- values != 0)) {
    starts <- c(0L, cumsum(is_kept))[starts + 1L]
    rows <- rows[is_kept]
    values <- values[is_kept]
  }
  products <- methods::new(methods::getClass("dgCMatrix", where = asNamespace("Matrix")))
  shape <- c(size * nlevels(group), length(group))
  attributes(products)[c("i", "p", "Dim", "x")] <- list(rows, starts, shape, values)
  products
}
