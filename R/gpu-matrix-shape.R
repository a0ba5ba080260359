#' @include gpu-matrix.R
NULL

#' @export
dim.gpuMatrix <- function(x) if (has_slots(x)) dim(x@values) else attr(x, "dim")

#' @export
length.gpuMatrix <- function(x) if (has_slots(x)) length(x@values) else NextMethod()

#' @export
dimnames.gpuMatrix <- function(x) if (has_slots(x)) x@labels else attr(x, "dimnames")

# Gives `x` other attributes by R's own function, which leaves the values where they are.
reshaped <- function(x, change, ...) {
  values <- as_input_error(change(unwrapped(x), ...))
  rewrapped(if (is.matrix(values) || isS4(values)) values else fetched(values), is_single(x))
}

#' @export
`dim<-.gpuMatrix` <- function(x, value) reshaped(x, `dim<-`, value)

#' @export
`dimnames<-.gpuMatrix` <- function(x, value) {
  x <- reshaped(x, `dimnames<-`, value)
  # ts() names its data and then gives it a class. Still marked as S4's, the series would miss its
  # own methods, and arithmetic would not align it.
  if (is.null(frame_of("stats", "ts", sys.parent()))) x else on_host(x)
}

#' @rdname gpuMatrix-methods
#' @export
setMethod("drop", "gpuMatrix", function(x) {
  if (length(dim(x)) == 2L && all(dim(x) != 1L)) x else base::drop(as_dense(x))
})

#' @export
t.gpuMatrix <- function(x) {
  entry_point({
    values <- if (suits_kernels(x) && is.matrix(x)) checked(native_transpose(x))
    if (is.null(values)) {
      return(through_host("t", list(x)))
    }
    kept <- attributes(x)
    kept[c("dim", "dimnames", "names")] <- list(dim(values), rev(dimnames(x)), NULL)
    new_gpu_matrix(values, is_single(x), kept)
  })
}

#' @export
cbind.gpuMatrix <- function(..., deparse.level = 1) {
  entry_point({
    if (any(vapply(list(...), is.data.frame, NA))) {
      return(cbind.data.frame(..., deparse.level = deparse.level))
    }
    bind(labelled(list(...), substitute(list(...)), binding_level(deparse.level)), 2L)
  })
}

#' @export
rbind.gpuMatrix <- function(..., deparse.level = 1) {
  entry_point(bind(labelled(list(...), substitute(list(...)), binding_level(deparse.level)), 1L))
}

# Older versions of R keep `deparse.level` from the method, in the frame of the generic.
binding_level <- function(passed) {
  get0("deparse.level", parent.frame(2L), inherits = FALSE, ifnotfound = passed)
}

# The arguments of a binding function, with vectors named after their expressions as R names them.
labelled <- function(parts, expressions, level) {
  tags <- names(parts) %or% character(length(parts))
  for (k in which(!nzchar(tags) & !lengths(lapply(parts, dim)))) {
    expression <- expressions[[k + 1L]]
    if (level == 2 || (level == 1 && is.name(expression))) {
      tags[k] <- deparse1(expression)
    }
  }
  stats::setNames(parts, tags)
}

# Joins `parts` so that the result grows along `margin`.
bind <- function(parts, margin) {
  blocks <- as_blocks(Filter(Negate(is.null), parts), margin)
  is_logical <- all(vapply(blocks, is.logical, NA))
  values <- if (length(blocks) && (is_logical || any(vapply(blocks, is.double, NA)))) {
    checked(native_bind(blocks, margin == 1L, is_logical))
  }
  if (is.null(values)) {
    return(through_host(c("rbind", "cbind")[margin], c(parts, deparse.level = 0)))
  }
  along <- lapply(blocks, function(x) dimnames(x)[[margin]] %or% character(dim(x)[margin]))
  across <- Find(length, lapply(blocks, function(x) dimnames(x)[[3L - margin]]))
  is_named <- any(vapply(blocks, function(x) length(dimnames(x)[[margin]]) > 0L, NA))
  names <- list(if (is_named) unlist(along, use.names = FALSE), across)[c(margin, 3L - margin)]
  shape <- list(dim = dim(values), dimnames = if (any(lengths(names))) names)
  new_gpu_matrix(values, any(vapply(parts, is_single, NA)), shape)
}

# The parts as matrices that fit together, or NULL if binding them is left to R.
as_blocks <- function(parts, margin) {
  sizes <- unique(unlist(lapply(parts, function(x) dim(x)[3L - margin])))
  fits <- function(x) suits_kernels(x) && (is.matrix(x) || length(x) %in% c(1L, sizes))
  if (length(sizes) != 1L || !all(vapply(parts, fits, NA))) {
    return(NULL)
  }
  as_block <- function(x, tag) {
    if (is.matrix(x)) {
      return(x)
    }
    names <- list(if (nzchar(tag)) tag, if (length(x) == sizes) names(x))
    order <- c(margin, 3L - margin)
    array(x, c(1L, sizes)[order], names[order])
  }
  Map(as_block, parts, names(parts))
}
