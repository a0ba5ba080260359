# The constants of scale() and poly(), from one pass.
#
# The moments of a column are the `count` of its known values, a `centre` near their mean, and the
# triangular factor `r` of the powers of their distances from it. They also have the number of
# `gaps`, and a few `distinct` values.

# For poly(), which `is_orthogonal`, no value may be missing and enough must differ.
moment_question <- function(degree, is_orthogonal) {
  list(
    degree = degree,
    is_orthogonal = is_orthogonal,
    add = add_moments,
    merge = merge_column_moments,
    conclude = conclude_moments
  )
}

# The total has the moments of each column, and names only if `x` is a matrix.
add_moments <- function(total, x, question) {
  columns <- if (is.matrix(x)) {
    lapply(stats::setNames(nm = seq_len(ncol(x))), \(k) x[, k])
  } else {
    list(x)
  }
  own <- lapply(columns, moments_of, question$degree)
  merge_either(total, own, merge_column_moments, question)
}

moments_of <- function(x, degree) {
  known <- if (anyNA(x)) x[!is.na(x)] else x
  moments <- list(count = as.double(length(known)), gaps = as.double(length(x) - length(known)))
  if (length(known)) {
    distinct <- unique(utils::head(known, 100L * degree))
    distinct <- if (length(distinct) > degree) distinct else unique(known)
    moments$distinct <- utils::head(distinct, degree + 1L)
    moments$centre <- mean(known)
    distance <- list(list(known - moments$centre, 1L))
    powers <- new_design(length(known), lapply(0:degree, rep, x = distance), NULL, NULL)
    moments$r <- unrecorded(checked(native_reduce(powers, NULL, NULL)))
  }
  moments
}

merge_column_moments <- function(a, b, question) Map(merge_moments, a, b)

merge_moments <- function(a, b) {
  gaps <- a$gaps + b$gaps
  if (a$count == 0 || b$count == 0) {
    return(`[[<-`(if (a$count == 0) b else a, "gaps", gaps))
  }
  count <- a$count + b$count
  centre <- a$centre + (b$centre - a$centre) * (b$count / count)
  powers <- seq_len(ncol(a$r)) - 1L
  # By the binomial theorem, powers about one centre give those about another.
  moved <- function(one) {
    one$r %*% outer(powers, powers, \(i, j) choose(j, i) * (one$centre - centre)^pmax(j - i, 0L))
  }
  list(
    count = count,
    gaps = gaps,
    distinct = utils::head(union(a$distinct, b$distinct), length(powers)),
    centre = centre,
    r = unrecorded(checked(native_reduce(rbind(moved(a), moved(b)), NULL, NULL)))
  )
}

conclude_moments <- function(total, question) {
  for (moments in total) {
    if (question$is_orthogonal && moments$gaps > 0) {
      abort_input("poly() allows no missing values, and there are ", format_count(moments$gaps))
    }
    if (moments$count == 0) {
      abort_input("it has no value")
    }
    if (question$is_orthogonal && length(moments$distinct) <= question$degree) {
      abort_input("`degree` must be less than the number of distinct values")
    }
  }
  list(answer = total)
}

# The arguments of scale(), with numbers in the place of TRUE.
scale_constants <- function(columns, center = TRUE, scale = TRUE) {
  of_each <- function(f) vapply(unname(columns), f, 1)
  means <- of_each(function(one) one$centre + one$r[1, 2] / one$r[1, 1])
  center <- if (isTRUE(center)) means else center
  counts <- of_each(function(one) one$count)
  squares <- of_each(function(one) one$r[2, 2]^2) + counts * (means - as.double(center))^2
  list(center, if (isTRUE(scale)) sqrt(squares / pmax(1, counts - 1)) else scale)
}

# The recurrence of a column's orthogonal polynomials. The factor has their norms on its diagonal,
# and above that the second coefficient of each.
poly_constants <- function(moments) {
  r <- moments$r
  k <- seq_len(ncol(r) - 1L)
  seconds <- r[cbind(k, k + 1L)] / diag(r)[k]
  list(alpha = moments$centre + diff(c(0, seconds)), norm2 = c(1, diag(r)^2))
}
