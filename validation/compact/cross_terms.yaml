planck_act_desi:
  lcdm:
    ombh2:
      mean: 0.0225907
      error: 9.47489e-05
      cmb_lensing_shift: 0.00206888
      cmb_lensing_rise: -0.00471403
      cmb_lensing_effective_rows: 2898.6
      all_shift: -0.027737
      all_rise: 0.018734
      all_effective_rows: 1999.44
    omch2:
      mean: 0.117729
      error: 0.000608534
      cmb_lensing_shift: -0.0421827
      cmb_lensing_rise: -0.00115023
      cmb_lensing_effective_rows: 2898.6
      all_shift: -0.236143
      all_rise: 0.0124027
      all_effective_rows: 1999.44
    theta_MC_100:
      mean: 1.04109
      error: 0.000203941
      cmb_lensing_shift: 0.0648167
      cmb_lensing_rise: -0.00403897
      cmb_lensing_effective_rows: 2898.6
      all_shift: 0.0272911
      all_rise: 0.0321907
      all_effective_rows: 1999.44
    tau:
      mean: 0.0670483
      error: 0.00618673
      cmb_lensing_shift: -0.109717
      cmb_lensing_rise: -0.000867141
      cmb_lensing_effective_rows: 2898.6
      all_shift: -0.126746
      all_rise: 0.0110051
      all_effective_rows: 1999.44
    logA:
      mean: 3.06561
      error: 0.0122368
      cmb_lensing_shift: -0.135903
      cmb_lensing_rise: 0.00783586
      cmb_lensing_effective_rows: 2898.6
      all_shift: -0.213144
      all_rise: 0.0204968
      all_effective_rows: 1999.44
    ns:
      mean: 0.97274
      error: 0.00295626
      cmb_lensing_shift: 0.0283152
      cmb_lensing_rise: -0.000900995
      cmb_lensing_effective_rows: 2898.6
      all_shift: 0.155601
      all_rise: 0.00182743
      all_effective_rows: 1999.44
    H0:
      mean: 68.3834
      error: 0.260888
      cmb_lensing_shift: 0.0529102
      cmb_lensing_rise: 0.000572982
      cmb_lensing_effective_rows: 2898.6
      all_shift: 0.196111
      all_rise: 0.0139041
      all_effective_rows: 1999.44
    sigma8:
      mean: 0.813679
      error: 0.0049714
      cmb_lensing_shift: -0.14668
      cmb_lensing_rise: 0.0130784
      cmb_lensing_effective_rows: 2898.6
      all_shift: -0.282935
      all_rise: 0.0191283
      all_effective_rows: 1999.44
  Alens:
    ombh2:
      mean: 0.022629
      error: 9.46162e-05
      cmb_lensing_shift: -0.0277624
      cmb_lensing_rise: -0.000877399
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.0486115
      all_rise: 0.0111608
      all_effective_rows: 2437.79
    omch2:
      mean: 0.117007
      error: 0.000644662
      cmb_lensing_shift: 0.021234
      cmb_lensing_rise: 0.000540526
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.131037
      all_rise: 0.0115338
      all_effective_rows: 2437.79
    theta_MC_100:
      mean: 1.04111
      error: 0.000201929
      cmb_lensing_shift: 0.0192969
      cmb_lensing_rise: 0.000255249
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.0530603
      all_rise: 0.0216485
      all_effective_rows: 2437.79
    tau:
      mean: 0.0577198
      error: 0.00598411
      cmb_lensing_shift: -0.00176707
      cmb_lensing_rise: 0.000688115
      cmb_lensing_effective_rows: 2926.91
      all_shift: 0.0170535
      all_rise: 0.0125356
      all_effective_rows: 2437.79
    logA:
      mean: 3.04199
      error: 0.0130622
      cmb_lensing_shift: 0.0112483
      cmb_lensing_rise: 0.00195116
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.0192807
      all_rise: 0.0118
      all_effective_rows: 2437.79
    ns:
      mean: 0.974303
      error: 0.00284103
      cmb_lensing_shift: 0.00671276
      cmb_lensing_rise: 0.000299303
      cmb_lensing_effective_rows: 2926.91
      all_shift: 0.134119
      all_rise: -0.0146853
      all_effective_rows: 2437.79
    H0:
      mean: 68.6833
      error: 0.275478
      cmb_lensing_shift: -0.0210739
      cmb_lensing_rise: -8.69326e-05
      cmb_lensing_effective_rows: 2926.91
      all_shift: 0.0838234
      all_rise: 0.0077216
      all_effective_rows: 2437.79
    sigma8:
      mean: 0.801951
      error: 0.00578935
      cmb_lensing_shift: 0.0220913
      cmb_lensing_rise: 0.00178006
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.0466964
      all_rise: 0.0123265
      all_effective_rows: 2437.79
    Alens:
      mean: 1.07134
      error: 0.0252885
      cmb_lensing_shift: -0.0710624
      cmb_lensing_rise: 0.0168878
      cmb_lensing_effective_rows: 2926.91
      all_shift: -0.0334939
      all_rise: 0.0370157
      all_effective_rows: 2437.79
  mnu:
    ombh2:
      mean: 0.0225792
      error: 9.19259e-05
      cmb_lensing_shift: 0.000336103
      cmb_lensing_rise: -0.00352806
      cmb_lensing_effective_rows: 2933.0
      all_shift: -0.0180355
      all_rise: 0.0149725
      all_effective_rows: 2200.57
    omch2:
      mean: 0.118059
      error: 0.000625814
      cmb_lensing_shift: -0.0390701
      cmb_lensing_rise: 0.00100022
      cmb_lensing_effective_rows: 2933.0
      all_shift: -0.198909
      all_rise: 0.02634
      all_effective_rows: 2200.57
    theta_MC_100:
      mean: 1.04107
      error: 0.000197406
      cmb_lensing_shift: 0.0598898
      cmb_lensing_rise: 0.0011088
      cmb_lensing_effective_rows: 2933.0
      all_shift: 0.0199507
      all_rise: 0.0240832
      all_effective_rows: 2200.57
    tau:
      mean: 0.0643744
      error: 0.00599353
      cmb_lensing_shift: -0.0733239
      cmb_lensing_rise: -0.00466467
      cmb_lensing_effective_rows: 2933.0
      all_shift: -0.0555668
      all_rise: 0.00265067
      all_effective_rows: 2200.57
    logA:
      mean: 3.06033
      error: 0.0117718
      cmb_lensing_shift: -0.0926578
      cmb_lensing_rise: 0.00108097
      cmb_lensing_effective_rows: 2933.0
      all_shift: -0.129721
      all_rise: 0.00758739
      all_effective_rows: 2200.57
    ns:
      mean: 0.972023
      error: 0.00288096
      cmb_lensing_shift: 0.0301658
      cmb_lensing_rise: 0.00129246
      cmb_lensing_effective_rows: 2933.0
      all_shift: 0.142615
      all_rise: -0.0130526
      all_effective_rows: 2200.57
    H0:
      mean: 68.6018
      error: 0.275663
      cmb_lensing_shift: 0.0279026
      cmb_lensing_rise: 0.00318197
      cmb_lensing_effective_rows: 2933.0
      all_shift: 0.103635
      all_rise: 0.0247908
      all_effective_rows: 2200.57
    sigma8:
      mean: 0.821509
      error: 0.00582656
      cmb_lensing_shift: -0.107212
      cmb_lensing_rise: 0.0148763
      cmb_lensing_effective_rows: 2933.0
      all_shift: -0.227654
      all_rise: 0.061255
      all_effective_rows: 2200.57
    mnu:
      mean: 0.0250083
      error: 0.0205402
      cmb_lensing_shift: 0.0315216
      cmb_lensing_rise: 0.0174075
      cmb_lensing_effective_rows: 2933.0
      all_shift: 0.0978453
      all_rise: 0.0862675
      all_effective_rows: 2200.57
planck_act_spt:
  lcdm:
    ombh2:
      mean: 0.0224778
      error: 9.45555e-05
      cmb_lensing_shift: 0.0227094
      cmb_lensing_rise: -0.00379779
      cmb_lensing_effective_rows: 2950.2
      all_shift: 0.104608
      all_rise: 0.0162577
      all_effective_rows: 1913.56
    omch2:
      mean: 0.119765
      error: 0.000925828
      cmb_lensing_shift: -0.0399566
      cmb_lensing_rise: 0.00360699
      cmb_lensing_effective_rows: 2950.2
      all_shift: -0.216752
      all_rise: 0.0274705
      all_effective_rows: 1913.56
    theta_MC_100:
      mean: 1.0408
      error: 0.000213003
      cmb_lensing_shift: 0.0557511
      cmb_lensing_rise: 0.00379564
      cmb_lensing_effective_rows: 2950.2
      all_shift: -0.0445597
      all_rise: 0.0458212
      all_effective_rows: 1913.56
    tau:
      mean: 0.0604562
      error: 0.00609473
      cmb_lensing_shift: -0.0363668
      cmb_lensing_rise: -0.00543976
      cmb_lensing_effective_rows: 2950.2
      all_shift: 0.040395
      all_rise: 0.0183509
      all_effective_rows: 1913.56
    logA:
      mean: 3.05568
      error: 0.0115807
      cmb_lensing_shift: -0.0494617
      cmb_lensing_rise: 0.00184521
      cmb_lensing_effective_rows: 2950.2
      all_shift: -0.027461
      all_rise: 0.0213213
      all_effective_rows: 1913.56
    ns:
      mean: 0.967818
      error: 0.00321438
      cmb_lensing_shift: 0.0282147
      cmb_lensing_rise: 6.72426e-05
      cmb_lensing_effective_rows: 2950.2
      all_shift: 0.128934
      all_rise: -0.0259615
      all_effective_rows: 1913.56
    H0:
      mean: 67.4723
      error: 0.383965
      cmb_lensing_shift: 0.0487674
      cmb_lensing_rise: 0.00457223
      cmb_lensing_effective_rows: 2950.2
      all_shift: 0.196233
      all_rise: 0.0317111
      all_effective_rows: 1913.56
    sigma8:
      mean: 0.815318
      error: 0.00421949
      cmb_lensing_shift: -0.0776414
      cmb_lensing_rise: 0.0180539
      cmb_lensing_effective_rows: 2950.2
      all_shift: -0.172397
      all_rise: 0.0387104
      all_effective_rows: 1913.56
  Alens:
    ombh2:
      mean: 0.0225393
      error: 0.000103646
      cmb_lensing_shift: -0.0288114
      cmb_lensing_rise: -0.00603949
      cmb_lensing_effective_rows: 2934.91
      all_shift: 0.187335
      all_rise: 0.0361383
      all_effective_rows: 1953.28
    omch2:
      mean: 0.118346
      error: 0.00123908
      cmb_lensing_shift: 0.0428188
      cmb_lensing_rise: -0.00357817
      cmb_lensing_effective_rows: 2934.91
      all_shift: -0.327866
      all_rise: 0.052376
      all_effective_rows: 1953.28
    theta_MC_100:
      mean: 1.0409
      error: 0.000220068
      cmb_lensing_shift: -0.0018984
      cmb_lensing_rise: -0.0053091
      cmb_lensing_effective_rows: 2934.91
      all_shift: -0.0184212
      all_rise: 0.0456748
      all_effective_rows: 1953.28
    tau:
      mean: 0.0573092
      error: 0.00579282
      cmb_lensing_shift: 0.000604756
      cmb_lensing_rise: 0.000364503
      cmb_lensing_effective_rows: 2934.91
      all_shift: 0.0140571
      all_rise: 0.00884679
      all_effective_rows: 1953.28
    logA:
      mean: 3.04446
      error: 0.0128667
      cmb_lensing_shift: 0.0177818
      cmb_lensing_rise: 0.000280242
      cmb_lensing_effective_rows: 2934.91
      all_shift: -0.0950432
      all_rise: 0.0097158
      all_effective_rows: 1953.28
    ns:
      mean: 0.970876
      error: 0.00368153
      cmb_lensing_shift: -0.0260237
      cmb_lensing_rise: -0.00178046
      cmb_lensing_effective_rows: 2934.91
      all_shift: 0.250842
      all_rise: 0.0321355
      all_effective_rows: 1953.28
    H0:
      mean: 68.0594
      error: 0.521496
      cmb_lensing_shift: -0.0412699
      cmb_lensing_rise: -0.00641994
      cmb_lensing_effective_rows: 2934.91
      all_shift: 0.305398
      all_rise: 0.0569121
      all_effective_rows: 1953.28
    sigma8:
      mean: 0.806707
      error: 0.0068718
      cmb_lensing_shift: 0.0375381
      cmb_lensing_rise: -0.00292549
      cmb_lensing_effective_rows: 2934.91
      all_shift: -0.246165
      all_rise: 0.0297364
      all_effective_rows: 1953.28
    Alens:
      mean: 1.04654
      error: 0.030208
      cmb_lensing_shift: -0.0661797
      cmb_lensing_rise: 0.0022067
      cmb_lensing_effective_rows: 2934.91
      all_shift: 0.194144
      all_rise: 0.0695621
      all_effective_rows: 1953.28
  mnu:
    ombh2:
      mean: 0.0224797
      error: 9.596e-05
      cmb_lensing_shift: 0.0175418
      cmb_lensing_rise: -0.00359723
      cmb_lensing_effective_rows: 2948.05
      all_shift: 0.121561
      all_rise: 0.02062
      all_effective_rows: 1956.28
    omch2:
      mean: 0.119733
      error: 0.000977976
      cmb_lensing_shift: -0.0316072
      cmb_lensing_rise: 0.00350109
      cmb_lensing_effective_rows: 2948.05
      all_shift: -0.219683
      all_rise: 0.034025
      all_effective_rows: 1956.28
    theta_MC_100:
      mean: 1.0408
      error: 0.00022407
      cmb_lensing_shift: 0.0499738
      cmb_lensing_rise: 0.000465434
      cmb_lensing_effective_rows: 2948.05
      all_shift: -0.0283096
      all_rise: 0.0541669
      all_effective_rows: 1956.28
    tau:
      mean: 0.0602769
      error: 0.00608344
      cmb_lensing_shift: -0.0294544
      cmb_lensing_rise: -0.000729802
      cmb_lensing_effective_rows: 2948.05
      all_shift: 0.0424926
      all_rise: 0.00365716
      all_effective_rows: 1956.28
    logA:
      mean: 3.05529
      error: 0.012022
      cmb_lensing_shift: -0.0388485
      cmb_lensing_rise: 0.00217319
      cmb_lensing_effective_rows: 2948.05
      all_shift: -0.0299037
      all_rise: 0.0105041
      all_effective_rows: 1956.28
    ns:
      mean: 0.967958
      error: 0.00324972
      cmb_lensing_shift: 0.0220996
      cmb_lensing_rise: 0.00213058
      cmb_lensing_effective_rows: 2948.05
      all_shift: 0.124927
      all_rise: -0.000805901
      all_effective_rows: 1956.28
    H0:
      mean: 67.4695
      error: 0.735793
      cmb_lensing_shift: 0.0075045
      cmb_lensing_rise: 0.00542843
      cmb_lensing_effective_rows: 2948.05
      all_shift: 0.117011
      all_rise: 0.0137311
      all_effective_rows: 1956.28
    sigma8:
      mean: 0.814873
      error: 0.0103473
      cmb_lensing_shift: -0.0514347
      cmb_lensing_rise: 0.0150733
      cmb_lensing_effective_rows: 2948.05
      all_shift: -0.0687522
      all_rise: 0.0126922
      all_effective_rows: 1956.28
    mnu:
      mean: 0.0676479
      error: 0.0541356
      cmb_lensing_shift: 0.0221312
      cmb_lensing_rise: 0.00888418
      cmb_lensing_effective_rows: 2948.05
      all_shift: -0.00751622
      all_rise: -0.00164406
      all_effective_rows: 1956.28
