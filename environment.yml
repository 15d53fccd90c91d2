# hpcgal with conda-forge's MPICH and its parallel HDF5. In this folder:
#   conda env create -f environment.yml && conda activate hpcgal && pip install .
name: hpcgal
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - mpich
  - mpi4py>=4.1
  - h5py>=3.11=mpi_mpich*
