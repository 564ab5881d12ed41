# An environment with the small CPU build of PyTorch. Run in the checkout.
name: ctapipe-gnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch-cpu
  - pip
  - pip:
      - -e .[test]
