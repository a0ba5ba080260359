# Finds text among numbers over a whole source, and refuses it where the model would be affected.

# A reading of one partition `is_partial`.
add_tallies <- function(reading, tallies, frame, scope, is_partial) {
  fixed <- scope$schema$fixed
  was_text <- names(types_of_kind(c(fixed$file, fixed$data), "text"))
  reading$tallies <- merge_tallies(reading$tallies, tallies[!names(tallies) %in% was_text])
  text <- setdiff(make.unique(names(frame))[vapply(frame, is.character, NA)], reading$consequential)
  open <- Filter(
    \(x) is_numeric_tally(x, is_partial),
    reading$tallies[names(reading$tallies) %in% text]
  )
  found <- consequential(names(open), frame, reading$blueprint, scope)
  reading$consequential <- c(reading$consequential, found)
}

# Those of the columns named that give the model other data as text than they would as numbers.
consequential <- function(names, frame, blueprint, scope) {
  if (!length(names) || is.null(scope$roots$transform)) {
    return(names)
  }
  used <- blueprint$columns %or% free_names(unbound_expressions(blueprint))
  outcome <- function(numbers) {
    frame <- copied(frame)
    places <- match(numbers, make.unique(names(frame)), 0L)
    frame[places] <- lapply(frame[places], as.double)
    result <- function() as.list(tentatively(scope$schema, transformed(scope, frame)))
    found <- keeping_seed(unless_failing(result(), conditionMessage))
    if (is.list(found) && !"." %in% used) found[intersect(used, names(found))] else found
  }
  suppressWarnings({
    expected <- outcome(names)
    Filter(function(name) !identical(outcome(setdiff(names, name)), expected), names)
  })
}

check_tallies <- function(readings) {
  doubtful <- doubtful_tallies(Reduce(merge_tallies, lapply(readings, `[[`, "tallies"), NULL))
  for (name in intersect(names(doubtful), unlist(lapply(readings, `[[`, "consequential")))) {
    abort_offence(name, doubtful[[name]]$offence)
  }
}
