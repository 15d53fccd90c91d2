"""Refuse a run that will not fit, before its particles are drawn."""

from hpcgal.m2m.data.tables import BulgeData
from hpcgal.m2m.fitting.groups import count_groups
from hpcgal.m2m.fitting.refinement import SPEEDS
from hpcgal.m2m.model.observables.choice import observables
from hpcgal.m2m.model.plan import PARAMETERS
from hpcgal.m2m.settings import Settings
from hpcgal.runtime.devices import Device
from hpcgal.runtime.memory import require_card_memory, require_memory
from hpcgal.runtime.ranks import Ranks

BYTES_PER_PARTICLE, BYTES_PER_WEIGHT, BYTES_PER_REFIT, BYTES_PER_SUM = 115, 24, 12, 100
BYTES_PER_STAR = 500
# A card observes all models at once, so each has its own forces of change, pixels and copies of the sums.
CARD_BYTES_PER_PARTICLE, CARD_BYTES_PER_WEIGHT, CARD_BYTES_PER_MODEL = 100, 24, 2**24
MAX_COMPANIONS = 2 * len(PARAMETERS)


def require_room(settings: Settings, data: BulgeData, world: Ranks, device: Device) -> None:
    scan = settings.scan
    kept = 1 if settings.self_gravitating else len(scan.bar_angle)
    refits = max(scan.refine * (scan.refits + MAX_COMPANIONS), settings.validation.folds * len(settings.mus))
    refined = len(SPEEDS) if scan.refine and len(scan.pattern_speed or ()) > 1 else 1
    groups = max(count_groups(settings, world, plans) for plans in (len(scan.speed_numbers), refined))
    own = -(-settings.particles.count // (world.size // groups))
    for_particles = own * (BYTES_PER_PARTICLE + BYTES_PER_WEIGHT * kept + BYTES_PER_REFIT * refits)
    for_data = BYTES_PER_SUM * max(kept, refits + 1) * sum(part.size for part in observables(settings, data).values())
    for_data += BYTES_PER_STAR * sum(len(catalogue.box) for catalogue in data.catalogues)
    key = "particles.count" if for_particles > for_data else "the number of fields and stars, or of angles and refits"
    require_memory(world, for_particles + for_data, key)
    models = max(kept, refits + 1)
    on_card = own * (CARD_BYTES_PER_PARTICLE + CARD_BYTES_PER_WEIGHT * (models + kept)) + CARD_BYTES_PER_MODEL * models
    require_card_memory(world, device, on_card + for_data, key)
