# gpurs's search within nlme's lme(), which makes the rest of its fit from the estimates.

# For lme(). Its variances begin at our optimum, and its own iterations are left out.
nlme_locals <- function(attempt) {
  found <- NULL
  list(
    Initialize = function(object, data, groups, control) {
      if (inherits(object, "lmeStruct")) {
        shape <- attr(object, "conLin")$dims
        count <- sum(choose(shape$qvec[seq_len(shape$Q)] + 1L, 2L))
        operations <- mixed_operations(shape$N, count, TRUE) / 2
        found <<- attempt(nlme_optimum(object, groups, control), operations)
      }
      if (!is.null(found)) {
        object <- found$object
        control$niterEM <- 0L
      }
      nlme::Initialize(object, data, groups, control = control)
    },
    nlminb = function(start, objective, ...) {
      if (is.null(found) || !is_same_criterion(found$absent + 2 * objective(start), found$value)) {
        return(stats::nlminb(start, objective, ...))
      }
      list(par = start, convergence = 0L)
    }
  )
}

# The `object` with the estimated covariances, its criterion's `value`, and the constant
# of that which is `absent` from nlme's objective.
nlme_optimum <- function(object, groups, control) {
  check_nlme_model(object, control)
  all <- `dimnames<-`(attr(object, "conLin")$Xy, NULL)
  blocks <- lapply(object$reStruct, term_sizes)
  sizes <- unlist(blocks, use.names = FALSE)
  # The structures go from the innermost factor outwards, and the groups inwards.
  factors <- rep(lapply(rev(groups), as.factor), lengths(blocks))
  levels <- vapply(factors, nlevels, 1L, USE.NAMES = FALSE)
  firsts <- Map(
    function(group, size, before) {
      outer(seq_len(size) - 1L, (as.integer(group) - 1L) * size + before, `+`)
    },
    factors,
    sizes,
    cumsum(sizes * levels) - sizes * levels
  )
  random <- seq_len(sum(sizes))
  rows <- nrow(all)
  reml <- attr(object$reStruct, "settings")[[1L]] * (ncol(all) - sum(sizes) - 1)
  model <- open_model(
    sizes = sizes,
    levels = levels,
    starts = seq.int(0L, by = sum(sizes), length.out = rows + 1L),
    effects = c(do.call(rbind, firsts)),
    values = c(t(all[, random])),
    x = all[, -c(random, ncol(all)), drop = FALSE],
    y = all[, ncol(all)],
    weights = rep(1, rows),
    offset = numeric(rows),
    reml = reml
  )
  on.exit(native_mixed_close(model))
  found <- search_mixed(model, numeric(sum(choose(sizes + 1L, 2L))), list())
  object$reStruct <- with_covariances(object$reStruct, blocks, found$par)
  check_identified(matrix(found$hessian, length(found$par)))
  freedom <- rows - reml
  list(object = object, value = found$value, absent = freedom * (1 + log(2 * pi / freedom)))
}

check_nlme_model <- function(object, control) {
  if (length(object) > 1L) {
    decline("its errors are correlated or have several variances")
  }
  usual <- nlme::lmeControl()
  settings <- setdiff(names(control), c("apVar", "returnObject", "allow.n.lt.q"))
  limits <- c("maxIter", "msMaxIter", "msMaxEval", "niterEM")
  is_usual <- function(name) {
    if (name %in% limits) {
      control[[name]] >= usual[[name]]
    } else {
      identical(control[name], usual[name])
    }
  }
  if (!all(vapply(settings, is_usual, NA))) {
    decline("`control` has settings for its optimiser")
  }
  if (!all(is.finite(attr(object, "conLin")$Xy))) {
    decline("some values are not finite")
  }
}

# nlme fits models that lme4 refuses, such as one with a level for each row. Its answer is then the
# point of a ridge at which its own steps end.
check_identified <- function(hessian) {
  scale <- sqrt(pmax(diag(hessian), 0))
  if (!all(scale > 1e-3) || rcond(hessian / outer(scale, scale)) < 1e-6) {
    decline("the data do not determine each variance")
  }
}

# The sizes of the independent terms that make up one factor's covariance structure.
term_sizes <- function(structure) {
  size <- length(nlme::Names(structure))
  if (class(structure)[[1L]] %in% c("pdLogChol", "pdSymm", "pdNatural")) {
    return(size)
  }
  if (class(structure)[[1L]] != "pdDiag") {
    decline("its covariances are structured")
  }
  rep(1L, size)
}

with_covariances <- function(structures, blocks, theta) {
  for (k in seq_along(blocks)) {
    term <- rep(seq_along(blocks[[k]]), blocks[[k]])
    cells <- outer(term, term, `==`) & lower.tri(diag(length(term)), diag = TRUE)
    lambda <- replace(0 * cells, cells, theta[seq_len(sum(cells))])
    theta <- theta[-seq_len(sum(cells))]
    # nlme's parameters are logarithms, so where it stops on its way to zero is its own affair.
    if (any(diag(lambda) <= 1e-4 * sqrt(rowSums(lambda^2)))) {
      decline("the fit is singular")
    }
    names <- nlme::Names(structures[[k]])
    covariance <- `dimnames<-`(tcrossprod(lambda), list(names, names))
    structures[[k]] <- nlme::`matrix<-`(structures[[k]], covariance)
  }
  structures
}
