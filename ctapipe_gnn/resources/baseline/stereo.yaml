# Boosted trees for two telescopes or more, of one kind or several.
# For ctapipe-train-particle-classifier and ctapipe-train-energy-regressor.

CrossValidator:
  n_cross_validations: 0  # its folds would split the reuses of a shower

MLQualityQuery:
  quality_criteria:
    - ["enough light", "hillas_intensity > 30"]

FeatureGenerator:
  features:
    - ["area", "hillas_width * hillas_length"]
    - ["roundness", "hillas_width / hillas_length"]
    - ["area_per_pe", "area / hillas_intensity"]
    - ["area_per_pixel", "area / morphology_n_pixels"]
    - ["scaled_length", "hillas_length / log(hillas_intensity)"]
    - ["scaled_width", "hillas_width / log(hillas_intensity)"]
    - ["duration", "peak_time_max - peak_time_min"]
    - ["psi", "u.Quantity(hillas_psi).to_value(u.rad)"]
    - ["cog_lon", "u.Quantity(hillas_fov_lon).to_value(u.deg)"]
    - ["cog_lat", "u.Quantity(hillas_fov_lat).to_value(u.deg)"]
    # From the image's centre of gravity to the reconstructed source, in degrees.
    - ["alt", "u.Quantity(HillasReconstructor_alt).to_value(u.rad)"]
    - ["alt_0", "u.Quantity(telescope_pointing_altitude).to_value(u.rad)"]
    - ["az", "u.Quantity(HillasReconstructor_az).to_value(u.rad)"]
    - ["az_0", "u.Quantity(telescope_pointing_azimuth).to_value(u.rad)"]
    - ["to_lon", "np.rad2deg(cos(alt) * sin(az - az_0)) - cog_lon"]
    - ["to_lat", "np.rad2deg(sin(alt) * cos(alt_0) - cos(alt) * sin(alt_0) * cos(az - az_0)) - cog_lat"]
    # ctapipe gives no score where a feature is NaN, as these are without a stereo geometry.
    - ["side", "np.nan_to_num(np.sign(to_lon * cos(psi) + to_lat * sin(psi)))"]
    - ["miss", "np.nan_to_num(np.abs(to_lon * sin(psi) - to_lat * cos(psi)), nan=-1)"]
    - ["disp", "np.nan_to_num(np.hypot(to_lon, to_lat), nan=-1)"]
    - ["impact", "np.nan_to_num(np.asarray(HillasReconstructor_tel_impact_distance), nan=-1)"]
    - ["h_max", "np.nan_to_num(np.asarray(HillasReconstructor_h_max))"]
    - ["mean_intensity", "np.nan_to_num(HillasReconstructor_average_intensity, nan=-1)"]
    - ["direction_spread", "np.nan_to_num(np.asarray(HillasReconstructor_alt_uncert), nan=-1)"]
    - ["signed_skewness", "hillas_skewness * side"]
    - ["signed_slope", "timing_slope * side"]
    - ["impact_per_disp", "impact / disp"]
    - ["length_per_disp", "hillas_length / disp"]
    - ["relative_intensity", "hillas_intensity / mean_intensity"]
    - ["n_triggered", "subarray.multiplicity(tels_with_trigger)"]
    - ["n_reconstructed", "subarray.multiplicity(HillasReconstructor_telescopes)"]

ParticleClassifier:
  prefix: BDT
  model_cls: HistGradientBoostingClassifier
  model_config: &trees
    max_iter: 500
    learning_rate: 0.05
    max_features: 0.25
    min_samples_leaf: 100
    l2_regularization: 10.0
    early_stopping: false  # its validation set would split the reuses of a shower, too
    random_state: 0
  StereoMeanCombiner:
    weights: intensity
  features: &features
    - hillas_intensity
    - hillas_r
    - hillas_length
    - hillas_width
    - hillas_skewness
    - hillas_kurtosis
    - timing_slope
    - timing_deviation
    - leakage_intensity_width_1
    - leakage_intensity_width_2
    - leakage_pixels_width_1
    - leakage_pixels_width_2
    - concentration_cog
    - concentration_core
    - concentration_pixel
    - morphology_n_pixels
    - morphology_n_islands
    - morphology_n_small_islands
    - morphology_n_medium_islands
    - morphology_n_large_islands
    - peak_time_std
    - peak_time_skewness
    - peak_time_kurtosis
    - intensity_max
    - intensity_mean
    - intensity_std
    - intensity_skewness
    - intensity_kurtosis
    - area
    - roundness
    - area_per_pe
    - area_per_pixel
    - scaled_length
    - scaled_width
    - duration
    - miss
    - disp
    - impact
    - h_max
    - mean_intensity
    - direction_spread
    - signed_skewness
    - signed_slope
    - impact_per_disp
    - length_per_disp
    - relative_intensity
    - n_triggered
    - n_reconstructed

EnergyRegressor:
  prefix: BDTEnergy
  log_target: true
  model_cls: HistGradientBoostingRegressor
  model_config:
    loss: absolute_error
    max_iter: 600
    learning_rate: 0.05
    max_features: 0.3
    min_samples_leaf: 40
    early_stopping: false
    random_state: 0
  features: *features
  StereoMeanCombiner:
    weights: intensity
    log_target: true
