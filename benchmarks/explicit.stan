// M1 or M2 with explicit θ and τ, vectorised over persons.
data {
  int persons;
  int items;
  int<lower=0, upper=1> dependence;
  matrix[persons, items] sign;
  matrix[persons, items] log_time;
}
parameters {
  vector<lower=0>[items] slope, speed_loading, time_sd;
  vector[items] intercept, intensity;
  vector<lower=-1, upper=1>[items * dependence] correlation;
  real<lower=-1, upper=1> rho;
  vector[persons] theta, tau;
}
model {
  slope ~ lognormal(0, 1);
  speed_loading ~ lognormal(-1, 1);
  time_sd ~ lognormal(-0.5, 1);
  intercept ~ normal(0, 3);
  intensity ~ normal(4, 3);
  tau ~ std_normal();
  theta ~ normal(rho * tau, sqrt(1 - square(rho)));
  for (j in 1:items) {
    vector[persons] expected = intensity[j] - speed_loading[j] * tau;
    vector[persons] probit = slope[j] * theta + intercept[j];
    if (dependence) {
      probit += correlation[j] / time_sd[j] * (log_time[:, j] - expected);
      probit /= sqrt(1 - square(correlation[j]));
    }
    log_time[:, j] ~ normal(expected, time_sd[j]);
    target += std_normal_lcdf(sign[:, j] .* probit);
  }
}
