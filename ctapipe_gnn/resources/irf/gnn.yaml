# For ctapipe-optimize-event-selection and ctapipe-compute-irf:
# gammaness, energy and direction from the network, stereo or mono.

# ctapipe 0.32 reads <prefix>_telescopes for each of the three, and fails if two prefixes are equal.
# So energy and geometry go by other names here, which the last two criteria give such a column.
DL2EventPreprocessor:
  gammaness_classifier: GNN
  energy_reconstructor: GNNEnergy
  geometry_reconstructor: GNNGeometry
  columns_to_rename:
    GNN_prediction: gh_score
    GNN_energy: reco_energy
    GNN_alt: reco_alt
    GNN_az: reco_az
    subarray_pointing_lat: pointing_alt
    subarray_pointing_lon: pointing_az

DL2EventQualityQuery:
  quality_criteria:
    - ["has gammaness", "np.isfinite(GNN_prediction)"]
    - ["has energy", "np.isfinite(GNN_energy)"]
    - ["has direction", "np.isfinite(GNN_alt)"]
    - ["energy telescopes", "np.any(GNNEnergy_telescopes := GNN_telescopes, axis=1)"]
    - ["geometry telescopes", "np.any(GNNGeometry_telescopes := GNN_telescopes, axis=1)"]
