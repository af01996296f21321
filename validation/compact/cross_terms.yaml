planck_act_desi:
  lcdm:
    ombh2:
      mean: 0.0225909
      error: 9.5542e-05
      cmb_lensing_shift: -0.0034014
      cmb_lensing_rise: -0.00334638
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.0213948
      all_rise: 0.0131643
      all_effective_rows: 2156.83
    omch2:
      mean: 0.117703
      error: 0.000621983
      cmb_lensing_shift: -0.0352143
      cmb_lensing_rise: -0.00401694
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.230362
      all_rise: -0.0022258
      all_effective_rows: 2156.83
    theta_MC_100:
      mean: 1.04109
      error: 0.000201689
      cmb_lensing_shift: 0.057895
      cmb_lensing_rise: 0.00321087
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.000948328
      all_rise: 0.0198352
      all_effective_rows: 2156.83
    tau:
      mean: 0.0667879
      error: 0.00623618
      cmb_lensing_shift: -0.0894647
      cmb_lensing_rise: -0.00549032
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.126328
      all_rise: -0.00426725
      all_effective_rows: 2156.83
    logA:
      mean: 3.06521
      error: 0.0116727
      cmb_lensing_shift: -0.125119
      cmb_lensing_rise: 0.0017697
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.195281
      all_rise: 0.0027798
      all_effective_rows: 2156.83
    ns:
      mean: 0.972774
      error: 0.0028467
      cmb_lensing_shift: 0.0351857
      cmb_lensing_rise: -0.00277534
      cmb_lensing_effective_rows: 2903.93
      all_shift: 0.16964
      all_rise: -0.0164517
      all_effective_rows: 2156.83
    H0:
      mean: 68.395
      error: 0.261291
      cmb_lensing_shift: 0.0440227
      cmb_lensing_rise: -0.00355362
      cmb_lensing_effective_rows: 2903.93
      all_shift: 0.189647
      all_rise: 0.00542102
      all_effective_rows: 2156.83
    sigma8:
      mean: 0.813443
      error: 0.00467374
      cmb_lensing_shift: -0.134259
      cmb_lensing_rise: 0.00763134
      cmb_lensing_effective_rows: 2903.93
      all_shift: -0.272104
      all_rise: 0.00674872
      all_effective_rows: 2156.83
  Alens:
    ombh2:
      mean: 0.0226283
      error: 9.64629e-05
      cmb_lensing_shift: -0.0338267
      cmb_lensing_rise: -0.00143539
      cmb_lensing_effective_rows: 2923.2
      all_shift: -0.056379
      all_rise: 0.0145954
      all_effective_rows: 2375.46
    omch2:
      mean: 0.116998
      error: 0.000647494
      cmb_lensing_shift: 0.0158929
      cmb_lensing_rise: -3.17702e-05
      cmb_lensing_effective_rows: 2923.2
      all_shift: -0.17023
      all_rise: 0.0100669
      all_effective_rows: 2375.46
    theta_MC_100:
      mean: 1.0411
      error: 0.00020733
      cmb_lensing_shift: 0.0107858
      cmb_lensing_rise: -0.00398029
      cmb_lensing_effective_rows: 2923.2
      all_shift: -0.0853137
      all_rise: 0.0375659
      all_effective_rows: 2375.46
    tau:
      mean: 0.0576499
      error: 0.00603676
      cmb_lensing_shift: 0.000509627
      cmb_lensing_rise: -0.000850116
      cmb_lensing_effective_rows: 2923.2
      all_shift: 0.0380436
      all_rise: 0.00903459
      all_effective_rows: 2375.46
    logA:
      mean: 3.04235
      error: 0.0126123
      cmb_lensing_shift: 0.00705341
      cmb_lensing_rise: -0.0016446
      cmb_lensing_effective_rows: 2923.2
      all_shift: 0.0137381
      all_rise: 0.00596064
      all_effective_rows: 2375.46
    ns:
      mean: 0.974432
      error: 0.00284735
      cmb_lensing_shift: 0.014449
      cmb_lensing_rise: -0.00340552
      cmb_lensing_effective_rows: 2923.2
      all_shift: 0.163394
      all_rise: -0.0125062
      all_effective_rows: 2375.46
    H0:
      mean: 68.6833
      error: 0.278784
      cmb_lensing_shift: -0.0203241
      cmb_lensing_rise: 6.14072e-05
      cmb_lensing_effective_rows: 2923.2
      all_shift: 0.105218
      all_rise: 0.00828611
      all_effective_rows: 2375.46
    sigma8:
      mean: 0.802094
      error: 0.00563626
      cmb_lensing_shift: 0.0178725
      cmb_lensing_rise: -8.95593e-05
      cmb_lensing_effective_rows: 2923.2
      all_shift: -0.0296831
      all_rise: 0.00754883
      all_effective_rows: 2375.46
    Alens:
      mean: 1.07084
      error: 0.0262346
      cmb_lensing_shift: -0.065592
      cmb_lensing_rise: 0.0189097
      cmb_lensing_effective_rows: 2923.2
      all_shift: -0.0653343
      all_rise: 0.0300802
      all_effective_rows: 2375.46
  mnu:
    ombh2:
      mean: 0.0225833
      error: 9.44535e-05
      cmb_lensing_shift: 0.000770715
      cmb_lensing_rise: -0.00143005
      cmb_lensing_effective_rows: 2923.12
      all_shift: -0.000388582
      all_rise: 0.00902182
      all_effective_rows: 2275.85
    omch2:
      mean: 0.118044
      error: 0.000627673
      cmb_lensing_shift: -0.0395153
      cmb_lensing_rise: 0.000999594
      cmb_lensing_effective_rows: 2923.12
      all_shift: -0.219843
      all_rise: 0.0171156
      all_effective_rows: 2275.85
    theta_MC_100:
      mean: 1.04107
      error: 0.000202127
      cmb_lensing_shift: 0.058928
      cmb_lensing_rise: -0.00396721
      cmb_lensing_effective_rows: 2923.12
      all_shift: 0.007617
      all_rise: 0.0317075
      all_effective_rows: 2275.85
    tau:
      mean: 0.0638856
      error: 0.00614769
      cmb_lensing_shift: -0.0708092
      cmb_lensing_rise: -0.00308433
      cmb_lensing_effective_rows: 2923.12
      all_shift: -0.0778487
      all_rise: 0.00810206
      all_effective_rows: 2275.85
    logA:
      mean: 3.05973
      error: 0.0116448
      cmb_lensing_shift: -0.0964611
      cmb_lensing_rise: 0.00479308
      cmb_lensing_effective_rows: 2923.12
      all_shift: -0.13218
      all_rise: 0.0132718
      all_effective_rows: 2275.85
    ns:
      mean: 0.971967
      error: 0.00291332
      cmb_lensing_shift: 0.0377789
      cmb_lensing_rise: 1.36149e-05
      cmb_lensing_effective_rows: 2923.12
      all_shift: 0.173345
      all_rise: 0.00343582
      all_effective_rows: 2275.85
    H0:
      mean: 68.6074
      error: 0.287442
      cmb_lensing_shift: 0.0215517
      cmb_lensing_rise: -0.00168081
      cmb_lensing_effective_rows: 2923.12
      all_shift: 0.121453
      all_rise: 0.0143116
      all_effective_rows: 2275.85
    sigma8:
      mean: 0.821109
      error: 0.00605262
      cmb_lensing_shift: -0.110693
      cmb_lensing_rise: 0.0233401
      cmb_lensing_effective_rows: 2923.12
      all_shift: -0.219644
      all_rise: 0.0450471
      all_effective_rows: 2275.85
    mnu:
      mean: 0.0250009
      error: 0.021345
      cmb_lensing_shift: 0.0401637
      cmb_lensing_rise: 0.0289265
      cmb_lensing_effective_rows: 2923.12
      all_shift: 0.0885129
      all_rise: 0.0796678
      all_effective_rows: 2275.85
planck_act_spt:
  lcdm:
    ombh2:
      mean: 0.0224807
      error: 9.47539e-05
      cmb_lensing_shift: 0.0185887
      cmb_lensing_rise: -0.00456395
      cmb_lensing_effective_rows: 2936.16
      all_shift: 0.11886
      all_rise: 0.0322368
      all_effective_rows: 2025.7
    omch2:
      mean: 0.119684
      error: 0.000895452
      cmb_lensing_shift: -0.0286507
      cmb_lensing_rise: -0.000441911
      cmb_lensing_effective_rows: 2936.16
      all_shift: -0.270149
      all_rise: 0.0377693
      all_effective_rows: 2025.7
    theta_MC_100:
      mean: 1.0408
      error: 0.000207865
      cmb_lensing_shift: 0.0527429
      cmb_lensing_rise: 0.00682741
      cmb_lensing_effective_rows: 2936.16
      all_shift: -0.00241781
      all_rise: 0.056214
      all_effective_rows: 2025.7
    tau:
      mean: 0.0604257
      error: 0.00602967
      cmb_lensing_shift: -0.0347534
      cmb_lensing_rise: -0.0044096
      cmb_lensing_effective_rows: 2936.16
      all_shift: 0.0428099
      all_rise: 0.0137695
      all_effective_rows: 2025.7
    logA:
      mean: 3.05597
      error: 0.0110741
      cmb_lensing_shift: -0.0614171
      cmb_lensing_rise: 0.00102803
      cmb_lensing_effective_rows: 2936.16
      all_shift: -0.0110242
      all_rise: 0.0174266
      all_effective_rows: 2025.7
    ns:
      mean: 0.968085
      error: 0.00311489
      cmb_lensing_shift: 0.0288504
      cmb_lensing_rise: -0.00072515
      cmb_lensing_effective_rows: 2936.16
      all_shift: 0.17119
      all_rise: 0.0147847
      all_effective_rows: 2025.7
    H0:
      mean: 67.505
      error: 0.373318
      cmb_lensing_shift: 0.0378336
      cmb_lensing_rise: 0.000625668
      cmb_lensing_effective_rows: 2936.16
      all_shift: 0.2518
      all_rise: 0.0400457
      all_effective_rows: 2025.7
    sigma8:
      mean: 0.815242
      error: 0.00420276
      cmb_lensing_shift: -0.0791514
      cmb_lensing_rise: 0.0168492
      cmb_lensing_effective_rows: 2936.16
      all_shift: -0.177966
      all_rise: 0.0321415
      all_effective_rows: 2025.7
  Alens:
    ombh2:
      mean: 0.0225421
      error: 9.86699e-05
      cmb_lensing_shift: -0.0219872
      cmb_lensing_rise: -0.00598638
      cmb_lensing_effective_rows: 2929.92
      all_shift: 0.16774
      all_rise: 0.0327831
      all_effective_rows: 1931.12
    omch2:
      mean: 0.118346
      error: 0.00120452
      cmb_lensing_shift: 0.0356248
      cmb_lensing_rise: -0.00147434
      cmb_lensing_effective_rows: 2929.92
      all_shift: -0.314745
      all_rise: 0.0494948
      all_effective_rows: 1931.12
    theta_MC_100:
      mean: 1.0409
      error: 0.000221601
      cmb_lensing_shift: 0.00200342
      cmb_lensing_rise: -0.00318088
      cmb_lensing_effective_rows: 2929.92
      all_shift: -0.00744411
      all_rise: 0.0412662
      all_effective_rows: 1931.12
    tau:
      mean: 0.0571596
      error: 0.00585491
      cmb_lensing_shift: 0.00136163
      cmb_lensing_rise: 0.00219169
      cmb_lensing_effective_rows: 2929.92
      all_shift: 0.0668952
      all_rise: 0.00833536
      all_effective_rows: 1931.12
    logA:
      mean: 3.04509
      error: 0.0122989
      cmb_lensing_shift: 0.00405234
      cmb_lensing_rise: 0.000254195
      cmb_lensing_effective_rows: 2929.92
      all_shift: -0.0399812
      all_rise: 0.00896019
      all_effective_rows: 1931.12
    ns:
      mean: 0.971086
      error: 0.00364194
      cmb_lensing_shift: -0.0201754
      cmb_lensing_rise: 0.00298346
      cmb_lensing_effective_rows: 2929.92
      all_shift: 0.240761
      all_rise: 0.0343454
      all_effective_rows: 1931.12
    H0:
      mean: 68.0605
      error: 0.506962
      cmb_lensing_shift: -0.0333963
      cmb_lensing_rise: -0.00406537
      cmb_lensing_effective_rows: 2929.92
      all_shift: 0.292029
      all_rise: 0.0486489
      all_effective_rows: 1931.12
    sigma8:
      mean: 0.807018
      error: 0.00653016
      cmb_lensing_shift: 0.0237301
      cmb_lensing_rise: -0.00122366
      cmb_lensing_effective_rows: 2929.92
      all_shift: -0.199633
      all_rise: 0.0277753
      all_effective_rows: 1931.12
    Alens:
      mean: 1.04431
      error: 0.0297151
      cmb_lensing_shift: -0.0534764
      cmb_lensing_rise: 0.00897117
      cmb_lensing_effective_rows: 2929.92
      all_shift: 0.1638
      all_rise: 0.053294
      all_effective_rows: 1931.12
  mnu:
    ombh2:
      mean: 0.0224852
      error: 9.79012e-05
      cmb_lensing_shift: 0.0118203
      cmb_lensing_rise: -0.00380719
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.140802
      all_rise: 0.037214
      all_effective_rows: 2032.95
    omch2:
      mean: 0.119646
      error: 0.000991959
      cmb_lensing_shift: -0.0194829
      cmb_lensing_rise: 0.000709708
      cmb_lensing_effective_rows: 2929.4
      all_shift: -0.256548
      all_rise: 0.0234196
      all_effective_rows: 2032.95
    theta_MC_100:
      mean: 1.0408
      error: 0.000219948
      cmb_lensing_shift: 0.0478607
      cmb_lensing_rise: 0.00181463
      cmb_lensing_effective_rows: 2929.4
      all_shift: -0.0216135
      all_rise: 0.0443977
      all_effective_rows: 2032.95
    tau:
      mean: 0.0603941
      error: 0.00608268
      cmb_lensing_shift: -0.0285819
      cmb_lensing_rise: -0.00260171
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.0714005
      all_rise: 0.0182982
      all_effective_rows: 2032.95
    logA:
      mean: 3.05588
      error: 0.011349
      cmb_lensing_shift: -0.0549747
      cmb_lensing_rise: 0.00183917
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.0143843
      all_rise: 0.0190913
      all_effective_rows: 2032.95
    ns:
      mean: 0.968058
      error: 0.00330592
      cmb_lensing_shift: 0.0291334
      cmb_lensing_rise: 0.000254069
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.188304
      all_rise: 0.0112957
      all_effective_rows: 2032.95
    H0:
      mean: 67.5047
      error: 0.754473
      cmb_lensing_shift: -7.44674e-05
      cmb_lensing_rise: 0.00444233
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.130226
      all_rise: 0.00786007
      all_effective_rows: 2032.95
    sigma8:
      mean: 0.814799
      error: 0.0106625
      cmb_lensing_shift: -0.0535482
      cmb_lensing_rise: 0.0160522
      cmb_lensing_effective_rows: 2929.4
      all_shift: -0.0634644
      all_rise: 0.0110769
      all_effective_rows: 2032.95
    mnu:
      mean: 0.0677669
      error: 0.0551517
      cmb_lensing_shift: 0.0239067
      cmb_lensing_rise: 0.00878578
      cmb_lensing_effective_rows: 2929.4
      all_shift: 0.00208111
      all_rise: -0.00367686
      all_effective_rows: 2032.95
