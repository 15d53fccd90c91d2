# hpcgal with conda-forge's Python and MPICH. In this folder:
#   conda env create -f environment.yml && conda activate hpcgal && pip install .
name: hpcgal
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - mpich
  - mpi4py>=4.1
  - h5py>=3.16
  - numpy>=2.5,<2.6 # as numba requires, so that pip need not replace it
