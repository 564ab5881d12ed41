# Cuts and bins for the shower library. Give it beside one of the other files in this folder.

# Few protons pass a cut, so a search for the best cut would find their fluctuations.
EventSelectionOptimizer:
  optimization_algorithm: PercentileCuts

GhPercentileCutCalculator:
  target_percentile: 80

ThetaPercentileCutCalculator:
  target_percentile: 68
  theta_max_angle: 0.5 deg
  theta_fill_value: 0.5 deg

IrfTool:
  obs_time: 50 hour
  spatial_selection_applied: true

# Showers come from within 2.5 degrees only, so the background thins out towards that edge.
DefaultFoVOffsetBins:
  fov_offset_min: 0 deg
  fov_offset_max: 1.5 deg
  fov_offset_n_bins: 1

DefaultRecoEnergyBins:
  reco_energy_min: 0.1 TeV
  reco_energy_max: 10 TeV
  reco_energy_n_bins_per_decade: 3

DefaultTrueEnergyBins:
  true_energy_min: 0.05 TeV
  true_energy_max: 15 TeV
  true_energy_n_bins_per_decade: 5
