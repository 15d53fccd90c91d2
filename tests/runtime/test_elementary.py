import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgal.runtime.elementary import cbrt, cos_and_sin, exp, log


@given(st.floats(-80, 80, width=32))
def test_exp_log_and_cbrt_have_nearly_single_precision(x):
    y = np.float32(math.exp(x))
    assert exp(np.float32(x)) == pytest.approx(math.exp(x), rel=4e-7, abs=0)
    assert log(y) == pytest.approx(math.log(y), rel=2e-7, abs=1e-7)
    assert cbrt(y) == pytest.approx(math.cbrt(y), rel=6e-6, abs=0)


@given(st.floats(-3.25, 3.25, width=32))
def test_cos_and_sin(angle):
    assert cos_and_sin(np.float32(angle)) == pytest.approx((math.cos(angle), math.sin(angle)), abs=1e-6)
