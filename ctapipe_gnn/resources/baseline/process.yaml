# For ctapipe-process: image parameters after 4/7 tailcuts, and the Hillas stereo geometry.
# The images stay in the file, so that ctapipe-apply-gnn can add its scores to it.

DataWriter:
  write_dl1_images: true
  write_dl1_parameters: true
  write_dl2: true
  transform_image: true
  transform_peak_time: true

TailcutsImageCleaner:
  picture_threshold_pe: 7.0
  boundary_threshold_pe: 4.0
  min_picture_neighbors: 0

ImageQualityQuery:
  quality_criteria:
    - ["enough pixels", "np.count_nonzero(image) > 2"]

ShowerProcessor:
  reconstructor_types: [HillasReconstructor]
