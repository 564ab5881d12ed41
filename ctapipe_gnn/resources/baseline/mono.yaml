# Boosted trees for a single telescope. For ctapipe-train-particle-classifier,
# ctapipe-train-energy-regressor and ctapipe-train-disp-reconstructor.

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
    - ["length_per_pe", "hillas_length / hillas_intensity"]  # singles out muon arcs
    # The sign of psi is arbitrary; products of two signed quantities do not depend on it.
    - ["radial", "cog_lon * cos(psi) + cog_lat * sin(psi)"]
    - ["abs_skewness", "np.abs(hillas_skewness)"]
    - ["abs_slope", "np.abs(timing_slope)"]
    - ["slope_by_skewness", "timing_slope * np.sign(hillas_skewness)"]
    - ["radial_by_skewness", "radial * np.sign(hillas_skewness)"]
    - ["radial_by_slope", "radial * np.sign(np.asarray(timing_slope))"]

ParticleClassifier:
  prefix: BDT
  model_cls: HistGradientBoostingClassifier
  model_config: &trees
    max_iter: 500
    learning_rate: 0.03
    max_features: 0.25
    min_samples_leaf: 30
    l2_regularization: 10.0
    early_stopping: false  # its validation set would split the reuses of a shower, too
    random_state: 0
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
    - length_per_pe
    - radial
    - abs_skewness
    - abs_slope
    - slope_by_skewness
    - radial_by_skewness
    - radial_by_slope

EnergyRegressor:
  prefix: BDTEnergy
  log_target: true
  model_cls: HistGradientBoostingRegressor
  model_config: &regression
    loss: absolute_error
    max_iter: 600
    learning_rate: 0.05
    max_features: 0.3
    min_samples_leaf: 40
    early_stopping: false
    random_state: 0
  features: *features

TrainDispReconstructor:
  project_disp: true

DispReconstructor:
  prefix: BDTDisp
  norm_cls: HistGradientBoostingRegressor
  norm_config: *regression
  sign_cls: HistGradientBoostingClassifier
  sign_config: *trees
  features: *features
