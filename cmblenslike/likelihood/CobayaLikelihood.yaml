# Any of tt, te, ee, bb, pp and tau_nl, or one experiment's, as in act.tt. By default, all.
use:
# The terms that join CMB and lensing bandpowers. [] removes these, and ours between experiments.
cross_covariance: [E8, D4]
# For each block, [lowest, highest], as in {tt: [30, 2000]}. Bins that lie wholly inside are kept.
ell_range:
# Needed when pp is used with no CMB block: true for lensing alone, and false beside another
# CMB likelihood.
cmb_marginalized:
# true gives p(lensing | CMB), for use beside another likelihood of the same CMB sky.
conditional: false
# shared counts Planck's absolute calibration once. separate is each publisher's own treatment.
calibration: shared
# The run's own names for calibrations and templates, as in {A_cal: A_act}.
parameter_names:
# false gives x(L) of Marzouk et al. Eq. 2.35 as printed.
tau_nl_lensing_bias: true
# false gives their Eq. 2.33 as printed.
tau_nl_debiased: true
# A setting of CAMB or CLASS whose error alone has a larger chi^2 stops the run.
max_theory_error: 0.5
# false rejects a point whose spectra hold NaN or inf, and carries on.
stop_at_error: true
type: CMB
speed: 5000
