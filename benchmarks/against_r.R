# Times lavaan, mirt and TAM for against_r.py, and prints the elapsed seconds as JSON.
suppressMessages({library(lavaan); library(mirt); library(TAM)})
folder <- commandArgs(trailingOnly = TRUE)[1]
elapsed <- function(work) system.time(work)[["elapsed"]]
seconds <- list()

for (name in c("m1", "m2")) {
  table <- read.csv(file.path(folder, paste0(name, ".csv")))
  scores <- grep("^y", names(table), value = TRUE)
  times <- grep("^t", names(table), value = TRUE)
  syntax <- c(paste("theta =~", paste(scores, collapse = "+")),
              paste("tau =~", paste(times, collapse = "+")),
              if (name == "m2") paste(scores, "~~", times))
  seconds[[name]] <- elapsed(
    fit <- cfa(syntax, table, ordered = scores, estimator = "WLSMV", std.lv = TRUE))
  stopifnot(lavInspect(fit, "converged"))
}

answers <- read.csv(file.path(folder, "m1.csv"))[scores]
seconds$costa_m1 <- elapsed(mirt(answers, 1, "2PL", SE = TRUE, verbose = FALSE))
calibration <- tam.mml.2pl(answers, verbose = FALSE)
seconds$plausible_values <- elapsed(capture.output(tam.pv(calibration, nplausible = 10)))
cat(jsonlite::toJSON(seconds, auto_unbox = TRUE))
