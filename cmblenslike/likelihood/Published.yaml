# Any of planck, act_dr6, and spt3g_2018 or spt3g_d1.
cmb:
# Any of planck_pr4 or planck_2018, act_dr6, and spt3g_muse or spt3g_2018.
lensing:
