# Finds which of R's functions took the time outside the replaced calls, from Rprof()'s samples.

sample_seconds <- 0.01

start_sampling <- function(file) {
  event <- if ("event" %in% names(formals(utils::Rprof))) list(event = "elapsed")
  do.call(utils::Rprof, c(list(file, interval = sample_seconds), event))
}

# Marks where the user's code begins, in a sampled stack.
profiled_code <- function(expr) expr

# Functions that only run other code.
is_passage <- function(names) {
  stems <- "try.*|doTryCatch|eval.*|with[A-Z].*|accelerated|suppress.*|.?apply|mc.*apply|source"
  others <- "sys.source|system.time|replicate|do.call|Map|FUN|<Anonymous>|local|invisible|force|"
  grepl(paste0("^(", stems, "|", others, ")$"), names)
}

# Whose function a name in a stack is. One that `caller` cannot see is an argument's or a local one.
owner_of <- function(name, bare, caller) {
  f <- get0(bare, caller, mode = "function")
  if (name != bare || is.primitive(f)) {
    return("package")
  }
  if (is.null(f)) {
    "unknown"
  } else if (isNamespace(environment(f))) {
    "package"
  } else {
    "user"
  }
}

# For one sample: the first function of a package, or else the last of the user's, and the one that
# called it. Both are NA within a replaced call.
sampled_place <- function(line, caller) {
  stack <- strsplit(gsub("^\"|\" $", "", line), "\" \"", fixed = TRUE)[[1L]]
  stack <- rev(stack[seq_len(match("profiled_code", stack, 1L) - 1L)])
  is_taken <- "take_over" %in% stack
  stack <- stack[!is_passage(sub("^.*::", "", stack))]
  owners <- vapply(stack, function(name) owner_of(name, sub("^.*::", "", name), caller), "")
  stack <- stack[owners != "unknown"]
  owners <- owners[owners != "unknown"]
  first <- match(FALSE, owners == "user", length(stack))
  # The first may be a generic, whose method follows it.
  bare <- sub("^.*::", "", c(stack, "")[first + 0:1])
  own <- bare[c(TRUE, startsWith(bare[2L], paste0(bare[1L], ".")))]
  is_recorded <- function(name) isTRUE(replacements[[name]]$role != "step")
  is_outside <- first && !is_taken && !any(vapply(own[nzchar(own)], is_recorded, NA))
  if (is_outside) c(stack[first], c(NA, stack)[first]) else c(NA_character_, NA)
}

# Divides `rest` seconds among the places of the samples in `file`.
sampled_calls <- function(file, caller, rest) {
  counts <- table(readLines(file)[-1L])
  places <- vapply(as.character(names(counts)), sampled_place, character(2L), caller)
  found <- data.frame(call = places[1L, ], within = places[2L, ])
  found$seconds <- sample_seconds * c(counts)
  found <- found[!is.na(found$call), ]
  # The clock of older versions of R counts the time of every thread.
  found$seconds <- found$seconds * min(1, rest / max(sum(found$seconds), sample_seconds))
  key <- paste(found$call, found$within)
  found$seconds <- as.double(tapply(found$seconds, key, sum)[key])
  found <- found[!duplicated(key), ]
  found <- found[order(-found$seconds), ]
  other <- data.frame(call = "(other)", within = NA, seconds = max(0, rest - sum(found$seconds)))
  `rownames<-`(rbind(found, other), NULL)
}
