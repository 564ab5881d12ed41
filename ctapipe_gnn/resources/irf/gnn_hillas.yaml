# For ctapipe-optimize-event-selection and ctapipe-compute-irf:
# the network's gammaness, with the baseline's energy and stereo geometry.

DL2EventPreprocessor:
  gammaness_classifier: GNN
  energy_reconstructor: BDTEnergy
  geometry_reconstructor: HillasReconstructor

DL2EventQualityQuery:
  quality_criteria:
    - ["has gammaness", "np.isfinite(GNN_prediction)"]
    - ["has energy", "np.isfinite(BDTEnergy_energy)"]
    - ["has direction", "np.isfinite(HillasReconstructor_alt)"]
