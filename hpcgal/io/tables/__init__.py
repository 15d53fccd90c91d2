"""The one table reader: text, ECSV, FITS, VOTable and HDF5. Importing it does not import astropy."""

from hpcgal.io.tables.read import peek, read_table
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import Column, TableSource

__all__ = ["Column", "Rows", "TableSource", "peek", "read_table"]
