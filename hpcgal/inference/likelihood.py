"""A method's likelihood as a plain function, for users who bring their own sampler."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hpcgal.errors import InputError
from hpcgal.inference.space import Parameter, ParameterSpace
from hpcgal.quantities import plain

type Point = Mapping[str, ArrayLike] | ArrayLike


class LogLikelihood:
    """ln L of fixed data, up to a constant. A method's `likelihood` makes one.

    Call it with a dictionary of parameters, where those left out keep their `start`; or with a sequence of all of
    them, in the order of `parameters`. It gives −∞ where the model is impossible. The same values always give the
    same answer.

    Attributes
    ----------
    parameters : dict of Parameter
        By name, each with its `start`, `prior` and `unit`.

    Examples
    --------
    >>> log_l = hpcgal.jeans.likelihood(None, {"mock": {"count": 3000}}, quiet=True)
    >>> log_l({"rho_dm": 0.01}) > log_l({"rho_dm": 0.1})
    True
    >>> log_l.ln_posterior({"rho_dm": -1})
    -inf
    """

    def __init__(self, parameters: Sequence[Parameter], function: Callable[[dict[str, float]], float]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self._function, self._space = function, ParameterSpace(parameters)

    def __repr__(self) -> str:
        lines = (f"  {p.name} = {p.start:.4g} {p.unit}".rstrip() + f", {p.prior}" for p in self.parameters.values())
        return "\n".join(["LogLikelihood of", *lines])

    def __call__(self, values: Point | None = None) -> float:
        named = self._named(values)
        if not all(each.limits[0] <= named[name] <= each.limits[1] for name, each in self.parameters.items()):
            return -math.inf
        found = float(self._function(named))
        return -math.inf if math.isnan(found) else found

    @property
    def start(self) -> np.ndarray:
        """The starting values, in the order of `parameters`."""
        return np.array([parameter.start for parameter in self.parameters.values()], float)

    def ln_prior(self, values: Point | None = None) -> float:
        """The sum of the logarithms of the parameters' prior densities."""
        return sum(float(self.parameters[name].prior.ln_density(value)) for name, value in self._named(values).items())

    def ln_posterior(self, values: Point | None = None) -> float:
        """ln L plus `ln_prior`, as emcee and its like take it."""
        ln_prior = self.ln_prior(values)
        return ln_prior + self(values) if ln_prior > -math.inf else ln_prior

    def prior_transform(self, cube: ArrayLike) -> np.ndarray:
        """Values from quantiles of the priors, as nested samplers take it."""
        return self._space.values(np.asarray(cube, float))

    def _named(self, values: Point | None) -> dict[str, float]:
        if values is not None and not isinstance(values, Mapping):
            if np.shape(values) != (len(self.parameters),):
                raise InputError(f"give a dictionary, or one value for each of {', '.join(self.parameters)}")
            values = dict(zip(self.parameters, np.asarray(values), strict=True))
        named = {name: float(parameter.start) for name, parameter in self.parameters.items()}
        for name, value in (values or {}).items():
            if name not in named:
                raise InputError(f"{name}: is not a parameter of this likelihood; it has {', '.join(named)}")
            if (number := plain(value, self.parameters[name].unit, name)).ndim:
                raise InputError(f"{name}: must be one number")
            named[name] = float(number)
        return named
