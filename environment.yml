# Python 3.12, the small CPU build of PyTorch, and the newest ctapipe. Run in the checkout.
name: ctapipe-gnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu
  - pip
  - pip:
      - -e .[test]
