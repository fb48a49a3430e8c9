# Simulates sample.csv, and analyses it with R's survey and mitools into reference.csv.
# Run it in this folder: Rscript reference.R
suppressMessages({library(survey); library(mitools)})
options(survey.replicates.mse = TRUE, survey.lonely.psu = "adjust")
set.seed(1)
n <- 240
d <- data.frame(id = 1000 + 1:n, school = rep(1:24, each = 10), sex = sample(1:2, n, TRUE))
d$zone <- (d$school + 1) %/% 2
d$half <- d$school %% 2
d$stratum <- findInterval(d$school, c(1, 4, 10, 17))
d$lonely <- ifelse(d$school == 24, 5, d$stratum)
d$region <- ifelse(d$school %% 3 == 0, "north", "south")
d$w <- round(runif(24, 5, 40)[d$school] * runif(n, 0.8, 1.2), 2)
d$x <- round(rnorm(n, 10, 2), 2)
theta <- 400 + 10 * d$x + 20 * d$sex + rnorm(24, 0, 40)[d$school] + rnorm(n, 0, 60)
for (k in 1:3) d[[paste0("PV", k)]] <- round(theta + rnorm(n, 0, 30), 1)
d$x[c(5, 77, 130)] <- NA
signs <- 2 * hadamard(15)[2:13, ] - 1
for (r in 1:16) d[[paste0("fay", r)]] <- d$w * (1 + 0.5 * signs[d$zone, r] * (2 * d$half - 1))
write.csv(d, "sample.csv", row.names = FALSE, na = "")

paired <- function(half) sapply(1:12, function(z) d$w * ifelse(d$zone == z, 2 * half, 1))
replicated <- function(weights, scale) svrepdesign(
  data = d, weights = ~w, repweights = weights, type = "other", scale = scale,
  rscales = rep(1, ncol(weights)), combined.weights = TRUE, mse = TRUE)
designs <- list(
  zones = replicated(cbind(paired(d$half), paired(1 - d$half)), 0.5),
  fay = replicated(as.matrix(d[paste0("fay", 1:16)]), 0.25),
  strata = svydesign(~school, strata = ~stratum, weights = ~w, data = d),
  lonely = svydesign(~school, strata = ~lonely, weights = ~w, data = d),
  weights = svydesign(~1, weights = ~w, data = d))
degrees <- c(zones = 12, fay = 12, strata = 20, lonely = 19, weights = 239)
quantiles <- function(s, df, type) svyquantile(~y, s, c(0.25, 0.5), interval.type = type, df = df)
analyses <- list(
  mean = function(s, df) svymean(~y, s),
  by_region = function(s, df) svyby(~y, ~region, s, svymean),
  by_sex = function(s, df) svyby(~y, ~sex, s, svymean),
  difference = function(s, df) svycontrast(svyglm(y ~ factor(sex), s), c(0, 1)),
  sd = function(s, df) svycontrast(
    svymean(~y + yy, s, return.replicates = TRUE), quote(sqrt(yy - y^2))),
  share = function(s, df) svymean(~I(1 * (y >= 475)) + I(1 * (y >= 550)), s),
  correlation = function(s, df) svycontrast(
    svymean(~x + y + xx + yy + xy, subset(s, !is.na(x)), return.replicates = TRUE),
    quote((xy - x * y) / sqrt((xx - x^2) * (yy - y^2)))),
  regression = function(s, df) svyglm(y ~ factor(sex) * x + region, s),
  woodruff = function(s, df) quantiles(s, df, "mean"),
  percentile = function(s, df) quantiles(s, df, if (is.null(s$repweights)) "mean" else "quantile"))
rows <- list()
for (design in names(designs)) for (analysis in names(analyses)) {
  fits <- lapply(1:3, function(k) {
    y <- d[[paste0("PV", k)]]
    s <- update(designs[[design]], y = y, yy = y^2, xx = x^2, xy = x * y)
    analyses[[analysis]](s, degrees[[design]])
  })
  variances <- lapply(fits, function(fit) diag(as.numeric(SE(fit))^2, length(coef(fit))))
  pooled <- MIcombine(lapply(fits, coef), variances)
  rows[[length(rows) + 1]] <- data.frame(
    design, analysis, estimate = as.numeric(coef(pooled)), se = sqrt(diag(vcov(pooled))))
}
write.csv(do.call(rbind, rows), "reference.csv", row.names = FALSE)
