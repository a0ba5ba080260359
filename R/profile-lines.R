# Ranks the lines of the user's code by their samples, and tells what ran at each and where.

# A row for each line, with the longest first. The samples are spread evenly over the time.
sampled_lines <- function(samples, record, calls) {
  seconds <- record$seconds
  count <- length(samples$which)
  starts <- vapply(record$statements, `[[`, 0, "start") - record$began
  times <- (seq_len(count) - 0.5) * seconds / count
  statement <- pmax(1L, findInterval(times, starts))
  obstacles <- loop_obstacles(record, times, starts)
  key <- paste(samples$which, statement, obstacles)
  is_first <- !duplicated(key)
  texts <- lapply(samples$files, function(path) {
    if (utils::file_test("-f", path)) readLines(path, warn = FALSE)
  })
  routines <- statement_routines(record)
  # The deepest and longest of each statement's calls come first.
  calls <- calls[order(-calls$depth, -calls$total), ]
  calls <- lapply(calls, split, factor(findInterval(calls$start, starts), seq_along(starts)))
  parts <- Map(
    samples$stacks[samples$which[is_first]],
    statement[is_first],
    f = function(stack, k) {
      place <- sampled_line(stack, record$statements[[k]], samples$files, texts)
      c(
        place[1:3],
        sampled_work(place$stack, place$code, lapply(calls, `[[`, k), routines[[k]])
      )
    }
  )
  column <- function(name, type) vapply(parts, `[[`, type, name)
  parts <- data.frame(
    file = column("file", ""),
    line = column("line", 0L),
    code = column("code", ""),
    seconds = tabulate(match(key, key[is_first]), sum(is_first)) * seconds / count,
    ran = column("ran", ""),
    device = column("device", ""),
    reason = column("reason", ""),
    obstacle = obstacles[is_first]
  )
  is_shared <- parts$obstacle %in% "none" & parts$device != "gpu"
  parts$device[is_shared] <- "cpu"
  parts$reason[is_shared] <- shared_reason
  lines <- lapply(split(parts, paste(parts$file, parts$line, parts$code)), line_summary)
  lines <- do.call(rbind, c(list(cbind(parts[0L, ], advice = character())), lines))
  `rownames<-`(lines[order(-lines$seconds), names(lines) != "obstacle"], NULL)
}

# For each of some `times`: "none" if forks then shared a loop, or else what they met in its
# statement, or NA.
loop_obstacles <- function(record, times, starts) {
  found <- rep(NA_character_, length(times))
  for (round in record$rounds) {
    span <- c(round$start, round$end) - record$began
    if (round$is_shared) {
      found[times >= span[1L] & times <= span[2L]] <- "none"
    } else if (round$obstacle %in% names(obstacle_advice)) {
      is_near <- findInterval(times, starts) == findInterval(span[1L], starts)
      found[is_near & is.na(found)] <- round$obstacle
    }
  }
  found
}

# The innermost line of a file in a stack, or else the `statement` that was running. Also gives the
# part of the stack that lies within it.
sampled_line <- function(stack, statement, files, texts) {
  places <- which(is_line(stack))
  file <- as.integer(sub("#.*", "", stack[places]))
  first <- match(TRUE, lengths(texts)[file] > 0L)
  if (is.na(first)) {
    code <- deparse(statement$code, nlines = 3L)
    code <- paste0(trimws(code), collapse = " ")
    return(list(
      file = NA_character_,
      line = statement$line,
      code = code,
      stack = stack[!is_line(stack)]
    ))
  }
  line <- as.integer(sub(".*#", "", stack[places[first]]))
  inner <- stack[seq_len(places[first])]
  code <- trimws(texts[[file[first]]][line])
  list(file = files[file[first]], line = line, code = code, stack = inner[!is_line(inner)])
}

# What a `stack` within a line was doing: what `ran`, on which `device`, and the `reason`. `calls`
# and `routines` are those that were recorded during its statement.
sampled_work <- function(stack, code, calls, routines) {
  stack <- if ("finite_product" %in% stack) "%*%" else bare_names(stack)
  work <- function(ran, device, reason) list(ran = ran, device = device, reason = reason)
  if ("on_card" %in% stack) {
    return(work("arithmetic", "gpu", "its result is factored there"))
  }
  if (any(c("advance", "begin_drive") %in% stack)) {
    ran <- if ("native_submatrix" %in% stack) "subscripts" else "arithmetic"
    return(work(ran, "cpu", fused_reason))
  }
  if (any(c("look", "begin_round") %in% stack)) {
    return(work("forks", "cpu", shared_reason))
  }
  if (any(c("genCode", "handed") %in% stack)) {
    return(work("compiling", "R", "R compiles code before it runs it often"))
  }
  written <- c(regmatches(code, gregexpr("[[:alnum:]._]+|%[^%]*%", code))[[1L]], "[", "[<-")
  named <- stack[!is_passage(stack) | stack == "apply"]
  ran <- c(named[named %in% written], rev(named))[1L]
  if (
    is.na(ran) || ran %in% c(arithmetic_operators, logical_operators, "c", "length", "[", "[<-")
  ) {
    return(work("R's own steps", "R", interpreted_reason))
  }
  call <- lapply(calls, `[`, match(TRUE, calls$call %in% sub("[.](default|matrix)$", "", stack)))
  routine <- match(TRUE, routines$routine %in% unlist(routines_of(stack[1:2], routines$routine)))
  if (!is.na(routine) && !"take_over" %in% stack) {
    work(ran, routines$device[routine], routines$reason[routine])
  } else if (ran %in% c("lm", "glm") && is.na(match(TRUE, call$device != "R"))) {
    work(ran, "cpu", small_fit_reason)
  } else if (ran == "%*%") {
    work(ran, "cpu", fused_reason)
  } else if (is.na(call$call)) {
    work(ran, "R", "gpurs has nothing for this work")
  } else {
    work(ran, call$device, call$reason)
  }
}

fused_reason <- "threads finish it before its values could reach a card"
shared_reason <- "forks shared the iterations of its loop"
interpreted_reason <- "R takes loops and subscripts a step at a time"
small_fit_reason <- "each fit is too small for a card"

# The routines that R's functions call. Compiled code may call any.
routines_of <- function(names, any) {
  products <- c("dgemm", "dsyrk")
  list(
    `%*%` = products,
    crossprod = products,
    tcrossprod = products,
    chol.default = "dpotrf",
    chol2inv = "dpotri",
    backsolve = "dtrsm",
    forwardsolve = "dtrsm",
    solve.default = "dgesv",
    determinant.matrix = "dgetrf",
    eigen = "dsyevr",
    La.svd = "dgesdd",
    .Call = any,
    .C = any,
    .Fortran = any
  )[names]
}

# For each statement, the routines that took a fiftieth of its time or more, with the longest first.
statement_routines <- function(record) {
  ends <- c(
    lapply(record$statements[-1L], `[`, c("start", "batches")),
    list(list(clock(), length(record$blas)))
  )
  Map(record$statements, ends, f = function(statement, end) {
    batches <- record$blas[setdiff(seq_len(end[[2L]]), seq_len(statement$batches))]
    column <- function(name) unlist(lapply(batches, `[[`, name))
    seconds <- as.double(column("seconds"))
    longest <- order(-seconds)[seq_len(sum(seconds >= 0.02 * (end[[1L]] - statement$start)))]
    lapply(c(routine = "routine", device = "device", reason = "reason"), \(name) {
      column(name)[longest]
    })
  })
}

# One row for the `parts` of a line. Its device is that of the part that took longest.
line_summary <- function(parts) {
  spent <- sort(tapply(parts$seconds, parts$ran, sum), decreasing = TRUE)
  own <- parts[parts$ran == names(spent)[1L], ]
  kinds <- paste(own$device, own$reason)
  line <- own[match(names(which.max(tapply(own$seconds, kinds, sum))), kinds), ]
  line$advice <- if (line$obstacle %in% names(obstacle_advice)) {
    paste("forks could share its loop, if no iteration", obstacle_advice[[line$obstacle]])
  } else {
    advice_for(line$ran, line$device, line$reason)
  }
  line$seconds <- sum(spent)
  line$ran <- toString(names(spent)[spent >= min(spent[1L], 0.15 * sum(spent))])
  line
}

function_advice <- c(
  lm = "gpuGlmMany() fits many responses, columns or resamples in one call",
  t.test = "gpuTtest() tests every column in one call",
  cor.test = "cor() of whole matrices gives all correlations in one call",
  multinom = "gpuMultinom() fits this model",
  gbm = "gpuBoost() fits boosted trees",
  read.csv = "gpuCsv() lets gpuLm(), gpuGlm() and gpuBoost() read a file faster, and in chunks",
  rbind = "if this is in a loop, collect the parts in a list and bind them once at the end",
  apply = "rowSums(), colMeans(), sweep() and arithmetic on the whole matrix are faster"
)

obstacle_advice <- c(
  change = "depended on an earlier one, or changed anything outside itself",
  condition = "gave a warning or a message for which a handler waits",
  connection = "used a connection that is open outside it",
  draws = "drew a varying amount of random numbers. A set.seed() at the start of each will do",
  library = "drew graphics, or used a package or an object whose compiled code keeps a state",
  pointer = "returned an object of compiled code, such as a whole fit of lme4",
  system = "used files, timers or other programs"
)

advice_for <- function(ran, device, reason) {
  alike <- c(glm = "lm", read.table = "read.csv", read.delim = "read.csv", cbind = "rbind")
  known <- unname(function_advice[c(alike[ran], ran)])
  known <- known[!is.na(known) & (reason == small_fit_reason || device == "R")]
  sharing <- if (.Platform$OS.type == "windows") "with parLapply()" else "with mclapply()"
  if (length(known)) {
    known[1L]
  } else if (reason == interpreted_reason) {
    "if it loops over single values, write it as arithmetic on whole vectors or matrices"
  } else if (reason == small_reason) {
    paste("make one call on all the data in place of many small ones, or share them out", sharing)
  } else if (device == "gpu") {
    NA_character_
  } else if (device == "cpu" && reason %in% c(fused_reason, host_reason, shared_reason)) {
    "more cores would shorten it"
  } else if (grepl("GPU|CUDA|driver|gpurs.device", reason)) {
    "a GPU would shorten it: see gpuInfo()"
  } else if (device == "R") {
    paste("if it repeats for separate groups, samples or starts, share those out", sharing)
  } else {
    NA_character_
  }
}
