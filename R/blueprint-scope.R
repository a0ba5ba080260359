# Where the user's code runs: among the replacements of schema-calls.R, and observed.
#
# The code sees its own variables through bindings that note each one that it reads, and that give
# the same treatment to each of the user's functions that it calls. A variable is known by its path:
# a root, which is "terms" or "transform", then the functions that led to it, and its name. An
# option has the root "options".

# `roots` has the formula's environment as `terms`, and the `transform` itself.
new_scope <- function(schema, env, transform = NULL, observes = FALSE) {
  scope <- list2env(list(schema = schema, observes = observes, reads = list(), run = new.env()))
  scope$enclosures <- list()
  scope$roots <- list(terms = env, transform = transform)
  option <- function(x, default = NULL) {
    note_read(scope, c("options", x))
    getOption(x, default)
  }
  scope$replacements <- c(call_replacements(schema, scope$run), getOption = option)
  scope
}

begin_run <- function(scope, stage, owner = "", term = NULL) {
  list2env(list(stage = stage, owner = owner, term = term, met = NULL, unseen = NULL), scope$run)
}

# The names of the user's variables that code in `env` can see.
visible_names <- function(env) {
  if (!isNamespace(env) && !identical(env, baseenv()) && !identical(env, emptyenv())) {
    union(names(env), if (!identical(env, globalenv())) visible_names(parent.env(env)))
  }
}

# The environment in front of `env`, to which `path` leads.
enclosure <- function(scope, env, path) {
  for (inner in scope$enclosures[[path[1]]]) {
    if (identical(parent.env(inner), env)) return(inner)
  }
  inner <- new.env(parent = env)
  bind <- function(name) {
    access <- function(value) {
      if (!missing(value)) {
        return(eval(call("<<-", name, call("quote", value)), new.env(parent = env)))
      }
      value <- get(name, env)
      note_read(scope, c(path, name))
      enclosed(scope, value, c(path, name))
    }
    makeActiveBinding(name, access, inner)
  }
  lapply(setdiff(visible_names(env), c("...", ".packageName")), bind)
  is_own <- function(name) {
    !name %in% names(inner) && identical(get0(name, env), get(name, baseenv()))
  }
  list2env(scope$replacements[Filter(is_own, names(scope$replacements))], inner)
  scope$enclosures[[path[1]]] <- c(scope$enclosures[[path[1]]], inner)
  inner
}

enclosed <- function(scope, f, path) {
  if (typeof(f) == "closure" && !is.object(f) && !isNamespace(environment(f))) {
    environment(f) <- enclosure(scope, environment(f), path)
  }
  f
}

note_read <- function(scope, path) {
  key <- if (scope$observes) paste(c(scope$run$owner, path), collapse = "\r")
  if (length(key) && is.null(scope$reads[[key]])) {
    scope$reads[[key]] <- c(list(owner = scope$run$owner, path = path), snapshot(path, scope$roots))
  }
}

# The `digest` of the value at a path, if there is one. A value `is_opaque` if it holds a function
# or an environment, whose own variables cannot be observed.
snapshot <- function(path, roots) {
  follow <- function(x, name) get(name, if (is.environment(x)) x else environment(x))
  is_opaque <- FALSE
  plain <- function(x, depth = 0L) {
    is_opaque <<- is_opaque || is.environment(x) || (is.function(x) && (depth > 0L || is.object(x)))
    if (is.function(x)) {
      deparse(x)
    } else if (is.environment(x)) {
      if (depth < 2L) plain(as.list.environment(x, sorted = TRUE), 2L)
    } else if (is.list(x)) {
      lapply(unclass(x), plain, depth + 1L)
    } else {
      x
    }
  }
  digest <- function() {
    x <- if (path[1] == "options") {
      getOption(path[2])
    } else {
      Reduce(follow, path[-1], roots[[path[1]]])
    }
    # The first bytes name the version of R.
    native_digest_bytes(
      serialize(plain(x), NULL, xdr = FALSE, version = 2L, refhook = \(x) ""),
      14L
    )
  }
  list(digest = unless_failing(digest(), function(error) NULL), is_opaque = is_opaque)
}

# What the code has read, without the digests of what it has changed itself, such as a counter.
constant_reads <- function(scope) {
  is_constant <- function(read) identical(snapshot(read$path, scope$roots)$digest, read$digest)
  lapply(scope$reads, function(read) if (is_constant(read)) read else `[[<-`(read, "digest", NULL))
}

# What a fit keeps of the values that its code encloses: the `reads` of all its workers, as this
# process has them, and the `home` of the transform.
enclosed_values <- function(reads, env, transform) {
  roots <- list(terms = env, transform = transform)
  renew <- function(read) c(read[c("owner", "path")], snapshot(read$path, roots))
  list(
    reads = unname(lapply(Filter(function(read) !is.null(read$digest), reads), renew)),
    is_opaque = any(vapply(reads, `[[`, NA, "is_opaque")),
    home = if (!is.null(transform)) environment(transform)
  )
}

# The names of the variables that have other values than a fit found. With `owners`, only those that
# these terms read, where "" is the transform.
changed_values <- function(fit, transform, owners = NULL) {
  roots <- list(terms = environment(fit$terms), transform = transform)
  has_changed <- function(read) {
    now <- if (read$owner %in% (owners %or% read$owner)) snapshot(read$path, roots)$digest
    !is.null(now) && !identical(now, read$digest)
  }
  unique(vapply(Filter(has_changed, fit$enclosed$reads), \(read) rev(read$path)[1], ""))
}

check_enclosed <- function(fit, transform, owners = NULL) {
  for (name in changed_values(fit, transform, owners)) {
    abort_input(
      sprintf(
        "the data has changed: `%s` has another value than when the model was fitted, ",
        name
      ),
      "and the formula or `transform` uses it. Give it that value, or fit the model again",
      fields = list(variable = name)
    )
  }
}
