"""stars.ecsv: each star's probabilities."""

import re
from pathlib import Path

import numpy as np
from astropy.table import Table

from hpcgal.dwarf.output.diagnostics import DwarfDiagnostics
from hpcgal.io.storage import writing
from hpcgal.results import Result

ORDER = "star epochs v v_error chi2 radius p_member p_binary p_third binary_error true_member true_binary"


def write_star_table(result: Result[DwarfDiagnostics], folder: Path) -> None:
    names = [name for name in ORDER.split() if f"stars/{name}" in result.arrays]
    table = Table({name: result.arrays[f"stars/{name}"] for name in names})
    for name in names:
        table[name].unit = result.units[f"stars/{name}"] or None
    # Gaia's identifiers go back out as integers, ready for a join.
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", label) and abs(int(label)) < 2**63 for label in table["star"]):
        table["star"] = table["star"].astype(np.int64)
        table.sort("star")
    with writing(file := folder / "stars.ecsv"):
        table.write(file, overwrite=True)
