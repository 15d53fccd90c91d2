"""The one table reader: text, ECSV, CDS, IPAC, FITS, VOTable, HDF5 and tables in memory. It loads astropy late."""

from hpcgal.io.tables.cautions import cautions_to
from hpcgal.io.tables.copies import refuse_copies
from hpcgal.io.tables.memory import MemoryTable, is_table
from hpcgal.io.tables.placeholders import refuse_placeholders
from hpcgal.io.tables.read import peek, read_table
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import Column, TableSource

__all__ = [
    "Column",
    "MemoryTable",
    "Rows",
    "TableSource",
    "cautions_to",
    "is_table",
    "peek",
    "read_table",
    "refuse_copies",
    "refuse_placeholders",
]
