# A function that gives one data frame after another.

#' @rawNamespace S3method(each_chunk, function_source, each_function_chunk)
each_function_chunk <- function(source, request, visit) {
  if (!"reset" %in% names(formals(source$next_chunk))) {
    abort_input("a function as `data` must have the argument `reset`")
  }
  source$next_chunk(reset = TRUE)
  number <- empty <- 0L
  while (!is.null(frame <- source$next_chunk(reset = FALSE))) {
    number <- number + 1L
    empty <- if (NROW(frame)) 0L else empty + 1L
    if (!is.data.frame(frame) || empty > 1000L) {
      abort_input("the function in `data` must return data frames, and NULL after the last")
    }
    # The function may make its next chunk by changing this one in place.
    data <- c(copied(as.list(frame)[needed_columns(names(frame), request)]))
    chunk <- list(data = data, names = names(frame), position = c(1, number))
    if (!empty && !visit(c(chunk, place = paste("chunk", number)))) break
  }
}
