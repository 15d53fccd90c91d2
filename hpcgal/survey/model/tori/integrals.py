"""The line-of-sight integrals of some tori with this rank's stars, as a sparse matrix."""

import numpy as np
from scipy.sparse import csr_array

from hpcgal.actions.tori import Tori, TorusStatus
from hpcgal.runtime.devices import Device
from hpcgal.runtime.single import f32
from hpcgal.survey.model.tori.kernels import Panels, quadrature_rules, sightline_integrals

CPU_PAIRS, GPU_PAIRS = 2**18, 2**26  # in one launch
ENERGY_MARGIN = 6  # times the rms scatter of a torus's energy


class SightlineIntegrator:
    def __init__(self, panels: Panels, device: Device) -> None:
        self._device, self._stars = device, len(panels.stars)
        self._panels, self._rules = Panels(*map(device.put, panels)), device.put(quadrature_rules(), f32)

    def __call__(self, tori: Tori) -> tuple[csr_array, int]:
        """A row for each star; and the number of pairs that are left out because the torus's map was not inverted."""
        device, xp, count = self._device, self._device.xp, len(tori.status)
        given = tori.on(device), device.put(_summary(tori), f32), self._panels, self._rules
        together = max((GPU_PAIRS if device.is_gpu else CPU_PAIRS) // count, 1)
        places, values, lost = [np.empty(0, int)], [np.empty(0, f32)], 0
        for start in range(0, self._stars, together):
            out = xp.empty((min(together, self._stars - start), count), f32)
            sightline_integrals(device, len(out) * count, out, start, *given)
            dense = device.get(out).ravel()
            place = np.flatnonzero(dense != 0)
            value = dense[place]
            places.append(place[value > 0] + start * count)
            values.append(value[value > 0])
            lost += int(np.isnan(value).sum())
        place = np.hstack(places)
        starts = np.searchsorted(place, np.arange(self._stars + 1) * count)
        return sparse_rows(np.diff(starts), place % count, np.hstack(values), count), lost


def sparse_rows(lengths: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return csr_array((values, columns.astype(np.int32, copy=False), starts), shape=(len(lengths), width))


def _summary(tori: Tori) -> np.ndarray:
    """A torus that is not OK gets no L_z, and so meets no star."""
    margin = ENERGY_MARGIN * tori.error * (tori.actions * tori.frequencies)[:, :2].sum(axis=1)
    momentum = np.where(tori.status == TorusStatus.OK, tori.actions[:, 2], np.nan)
    return np.column_stack([momentum, tori.energy - margin, tori.energy + margin, tori.bounds])
