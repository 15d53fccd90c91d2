"""The one table reader: text, ECSV, FITS, VOTable, HDF5 and tables in memory. Importing it does not load astropy."""

from hpcgal.io.tables.memory import MemoryTable, is_table
from hpcgal.io.tables.read import peek, read_table
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import Column, TableSource

__all__ = ["Column", "MemoryTable", "Rows", "TableSource", "is_table", "peek", "read_table"]
