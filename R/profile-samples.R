# Reads Rprof()'s samples, and finds which of R's functions took the time outside the replaced
# calls.

sample_seconds <- 0.01

# Gives a function that ends the sampling.
start_sampling <- function(file) {
  utils::Rprof(file, interval = sample_seconds, line.profiling = TRUE)
  native_tick(sample_seconds)
  function() {
    native_tick(0)
    utils::Rprof(NULL)
  }
}

# Marks where the user's code begins, in a sampled stack.
profiled_code <- function(expr) expr

# The distinct `stacks` within the user's code, each from the innermost call, and `which` of them
# each sample had. A stack also has lines, such as "2#14", of the `files` that are numbered so.
read_samples <- function(file) {
  lines <- readLines(file)[-1L]
  is_file <- startsWith(lines, "#File ")
  samples <- lines[!is_file & grepl("\"profiled_code\"", lines, fixed = TRUE)]
  distinct <- unique(samples)
  stacks <- lapply(
    regmatches(distinct, gregexpr("\"[^\"]*\"|[0-9]+#[0-9]+", distinct)),
    function(x) {
      gsub("\"", "", x[seq_len(match("\"profiled_code\"", x) - 1L)], fixed = TRUE)
    }
  )
  list(
    stacks = stacks,
    which = match(samples, distinct),
    files = sub("^[^:]*: ?", "", lines[is_file])
  )
}

is_line <- function(names) grepl("^[0-9]+#[0-9]+$", names)

bare_names <- function(names) sub("^.*::", "", names)

# Functions that only run other code.
is_passage <- function(names) {
  stems <- "try.*|doTryCatch|eval.*|with[A-Z].*|suppress.*|.?apply|mc.*apply|(sys.)?source"
  ours <- "accelerated|run_script|awaiting|first_of_round|forceAndCall"
  others <- "system.time|replicate|do.call|Map|FUN|<Anonymous>|local|invisible|force|"
  grepl(paste0("^(", stems, "|", ours, "|", others, ")$"), names)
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
# called it. Both are NA within a call of a function that is always `recorded`.
sampled_place <- function(stack, caller, recorded) {
  stack <- rev(stack[!is_line(stack)])
  is_taken <- "take_over" %in% stack
  fused <- match("advance", stack, 0L)
  if (fused) {
    stack <- c(stack[seq_len(fused - 1L)], "gpurs::(arithmetic)")
  }
  stack <- stack[!is_passage(bare_names(stack))]
  owners <- vapply(stack, function(name) owner_of(name, bare_names(name), caller), "")
  stack <- stack[owners != "unknown"]
  owners <- owners[owners != "unknown"]
  first <- match(FALSE, owners == "user", length(stack))
  # The first may be a generic, whose method follows it.
  bare <- bare_names(c(stack, "")[first + 0:1])
  own <- bare[c(TRUE, startsWith(bare[2L], paste0(bare[1L], ".")))]
  is_recorded <- function(name) name %in% recorded
  is_outside <- first && !is_taken && !any(vapply(own[nzchar(own)], is_recorded, NA))
  if (is_outside) {
    c(sub("^gpurs::[(]", "(", stack[first]), c(NA, stack)[first])
  } else {
    c(NA_character_, NA)
  }
}

# Divides `rest` seconds among the places of the samples.
sampled_calls <- function(samples, caller, recorded, rest) {
  places <- vapply(samples$stacks, sampled_place, character(2L), caller, recorded)
  found <- data.frame(call = places[1L, ], within = places[2L, ])
  found$seconds <- sample_seconds * tabulate(samples$which, nrow(found))
  found <- found[!is.na(found$call), ]
  found$seconds <- found$seconds * min(1, rest / max(sum(found$seconds), sample_seconds))
  key <- paste(found$call, found$within)
  found$seconds <- as.double(tapply(found$seconds, key, sum)[key])
  found <- found[!duplicated(key), ]
  found <- found[order(-found$seconds), ]
  other <- data.frame(call = "(other)", within = NA, seconds = max(0, rest - sum(found$seconds)))
  `rownames<-`(rbind(found, other), NULL)
}
