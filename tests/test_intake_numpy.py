"""NumPy arrays that need care, by NumPy's struct and by `__dlpack__`."""

import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotops
from support import ExportOnly

X = np.arange(6, dtype=np.float32).reshape(2, 3)
both_routes = pytest.mark.parametrize("present", [np.asanyarray, ExportOnly])


@pytest.mark.parametrize("present", [np.asanyarray, ExportOnly, hotops.from_dlpack])
def test_read_only_arrays_are_inputs_but_no_outputs(present, tmp_path):
    X.tofile(tmp_path / "weights")
    frozen = X.copy()
    frozen.flags.writeable = False
    hotops.add(X, X, X.copy())
    for array in (
        frozen,
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        np.memmap(tmp_path / "weights", np.float32, "r", shape=(2, 3)),
    ):
        assert_array_equal(hotops.add(X, present(array)), X + X)
        with pytest.raises(ValueError, match=r"^add: 'out' .*read-only"):
            hotops.add(X, X, present(array))
        assert_array_equal(array, X)


@pytest.mark.smoke
def test_bfloat16_from_ml_dtypes():
    x = X.astype(ml_dtypes.bfloat16)
    result = hotops.mul(x, x[::-1])
    assert result.dtype == ml_dtypes.bfloat16
    assert_array_equal(result, x * x[::-1])


@pytest.mark.parametrize(
    "dtype",
    [
        *(ml_dtypes.float8_e4m3, ml_dtypes.float8_e5m2fnuz, ml_dtypes.int4),
        *("complex64", "object", "U1", "S2", "V2", "datetime64[s]", [("field", "f4")]),
    ],
    ids=str,
)
def test_dtypes_that_hotops_lacks(dtype):
    with pytest.raises(TypeError, match=r"^cat: 'tensors.*dtype"):
        hotops.cat([np.zeros(4, dtype)])


def test_c_types_of_one_size_are_one_dtype():
    result = hotops.add(np.ones(2, np.longlong), np.ones(2, np.int64))
    assert_array_equal(result, np.full(2, 2, np.int64), strict=True)


def test_a_masked_array_is_refused_and_a_matrix_is_not():
    with pytest.raises(TypeError, match=r"^add: 'other' .*[Mm]ask"):
        hotops.add(X, np.ma.masked_less(X, 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        matrix = np.matrix(X)
    assert_array_equal(hotops.mul(matrix, matrix), X * X)


@both_routes
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.float64])
def test_swapped_bytes_are_refused_with_that_cause(present, dtype):
    swapped = X.astype(np.dtype(dtype).newbyteorder())
    with pytest.raises((TypeError, ValueError), match=r"^cat: 'tensors.*(byte order|endian)"):
        hotops.cat([present(swapped)])


def test_swapped_bfloat16_is_refused_too():
    x = X.astype(ml_dtypes.bfloat16)
    hotops.cat([x])
    with pytest.raises((TypeError, ValueError), match=r"^cat: 'tensors.*(byte order|endian)"):
        hotops.cat([x.view(x.dtype.newbyteorder())])


@both_routes
def test_a_packed_field_is_refused_with_that_cause(present):
    records = np.zeros(3, [("value", "f4"), ("tag", "u1")])
    with pytest.raises((TypeError, ValueError), match=r"^add: 'other' .*stride"):
        hotops.add(X, present(records["value"]))
    # One element has no stride to be wrong.
    assert_array_equal(hotops.add(X, present(records["value"][:1])), X)


@both_routes
def test_an_odd_address_is_refused(present):
    odd = np.zeros(32, np.uint8)[1:25]
    with pytest.raises(ValueError, match=r"^add: 'other' .*aligned"):
        hotops.add(X, present(odd.view(np.float32).reshape(2, 3)))
    assert_array_equal(hotops.add(odd, present(odd)), np.zeros(24))


@both_routes
def test_negative_strides(present):
    out = np.zeros_like(X)
    hotops.add(present(X[:, ::-1]), present(X[::-1]), present(out[::-1, ::-1]))
    assert_array_equal(out[::-1, ::-1], X[:, ::-1] + X[::-1])


def test_a_writable_broadcast_array_is_an_input_but_no_output():
    row = np.zeros(3, np.float32)
    broadcast = np.broadcast_arrays(row, X)[0]
    assert_array_equal(hotops.add(X, broadcast), X)
    with pytest.raises(ValueError, match=r"^add: 'out'"):
        hotops.add(X, X, broadcast)
    assert not row.any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_array_is_read_afresh_on_every_call():
    x = X.copy()
    for attribute, value in (("shape", (2, 3)), ("shape", (3, 2)), ("dtype", np.int32)):
        setattr(x, attribute, value)
        assert_array_equal(hotops.add(x, x), x + x, strict=True)
