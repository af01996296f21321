# Any of cobaya's Gaussian BAO likelihoods, such as bao.desi_dr2. Its redshifts, observables and
# covariance are used, and its measured values are not.
survey:
# In its place, your own survey: rows of [z, value, error, observable], as in
# [0.65, 0, 0.11, DM_over_rs]. Each value is replaced, so any number will do.
data:
# Or the files of cobaya's bao.generic. Their values are replaced too.
measurements_file:
cov_file:
invcov_file:
# Where those files are. By default, with cobaya's data for a survey, and here for your own.
path:
stop_at_error: true
aliases: [BAO]
speed: 2000
