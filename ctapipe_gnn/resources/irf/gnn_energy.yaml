# For ctapipe-optimize-event-selection and ctapipe-compute-irf:
# the network's gammaness and energy, with the Hillas stereo geometry. gnn.yaml explains the names.

DL2EventPreprocessor:
  gammaness_classifier: GNN
  energy_reconstructor: GNNEnergy
  geometry_reconstructor: HillasReconstructor
  columns_to_rename:
    GNN_prediction: gh_score
    GNN_energy: reco_energy
    HillasReconstructor_alt: reco_alt
    HillasReconstructor_az: reco_az
    subarray_pointing_lat: pointing_alt
    subarray_pointing_lon: pointing_az

DL2EventQualityQuery:
  quality_criteria:
    - ["has gammaness and energy", "GNN_is_valid"]
    - ["has direction", "np.isfinite(HillasReconstructor_alt)"]
    - ["energy telescopes", "np.any(GNNEnergy_telescopes := GNN_telescopes, axis=1)"]
