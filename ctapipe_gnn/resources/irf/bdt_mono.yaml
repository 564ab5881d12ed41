# For ctapipe-optimize-event-selection and ctapipe-compute-irf:
# the mono baseline.

DL2EventPreprocessor:
  gammaness_classifier: BDT
  energy_reconstructor: BDTEnergy
  geometry_reconstructor: BDTDisp

DL2EventQualityQuery:
  quality_criteria:
    - ["has gammaness", "np.isfinite(BDT_prediction)"]
    - ["has energy", "np.isfinite(BDTEnergy_energy)"]
    - ["has direction", "np.isfinite(BDTDisp_alt)"]
