# What stands in for survival's agsurv(), which gives one stratum's baseline hazard to survfit() and
# to predict().

# Its types are 2 for Breslow's hazard and 3 for Efron's.
baseline_hazard <- function(y, x, wt, risk, survtype, vartype) {
  if (!isTRUE(survtype %in% 2:3 & survtype == vartype)) {
    decline("the curve is Kalbfleisch and Prentice's")
  }
  model <- cox_model(x, y, NULL, wt, if (survtype == 3) "efron" else "breslow")
  stops <- bare_column(y, ncol(y) - 1L)
  risk <- per_row(risk, nrow(y))
  if (anyNA(stops) || !length(risk) || !length(wt) || !ncol(x)) {
    decline("some values are missing")
  }
  places <- as.integer(checked(native_rank(stops, "dense")))
  times <- replace(numeric(max(places)), places, stops)
  if (length(times) < 2L) {
    decline("there is only one time")
  }
  found <- cox_result(native_cox_curve(model, log(risk), places, length(times)))
  events <- bare_column(y, ncol(y))
  counts <- group_sums(cbind(model$weights * events, model$weights * (1 - events), events), places)
  hazard <- found$steps[, 1L]
  list(
    n = nrow(y),
    time = times,
    n.event = counts[, 1L],
    n.risk = weight_at_risk(model, times, counts[, 1L] + counts[, 2L]),
    n.censor = counts[, 2L],
    hazard = hazard,
    cumhaz = cumsum(hazard),
    varhaz = found$steps[, 2L],
    ndeath = matrix(counts[, 3L], dimnames = list(times, NULL)),
    xbar = if (has_running_means()) apply(found$means, 2L, cumsum) else found$means
  )
}

# At each of the `times`, at which so much weight is `leaving`.
weight_at_risk <- function(cohort, times, leaving) {
  if (ncol(cohort$y) == 3L) {
    passed <- findInterval(bare_column(cohort$y, 1L), times)
    leaving <- leaving - group_sums(cohort$weights, passed + 1L, length(times) + 1L)[-1L]
  }
  rev(cumsum(rev(leaving)))
}

# Whether this version of survival gives running totals. Two deaths have hazards of 1/2 and 1.
has_running_means <- function() {
  of_survival("agsurv")(cbind(1:2, 1), matrix(1, 2L), c(1, 1), c(1, 1), 2L, 2L)$xbar[2L] > 1.25
}
