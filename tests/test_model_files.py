from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from carecast import BoostedSVR, InputError, compile_forest, load_model, model_files
from carecast.model_files import Packed

X = np.random.default_rng(0).normal(size=(40, 3))


@pytest.fixture(scope="module")
def forest():
    return compile_forest(RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, X[:, 0]))


def test_nested_models_and_awkward_arrays_come_back(tmp_path):
    arrays = {"strided": X[::2, ::-1], "columns": X.T, "empty": np.zeros((0, 2)), "flags": X > 0}
    inner = Packed("inner", {"n": np.int64(3), "name": "医院"}, arrays | {"scalar": np.array(2.5)}, version=4)
    model_files.write(Packed("outer", {}, {"strided": X}, {"part": inner}), tmp_path / "new" / "model")
    for source in (tmp_path / "new" / "model", (tmp_path / "new" / "model").read_bytes()):
        part = model_files.read(source).parts["part"]
        assert (part.kind, part.version, part.meta) == ("inner", 4, {"n": 3, "name": "医院"})
        for name, array in inner.arrays.items():
            np.testing.assert_array_equal(part.arrays[name], array, strict=True)
    np.testing.assert_array_equal(
        safetensors.numpy.load_file(tmp_path / "new" / "model")["part/columns"], X.T
    )


def test_any_changed_or_lost_byte_is_refused(forest):
    content = forest.to_bytes()
    for place in range(len(content)):
        for damaged in (
            content[:place],
            content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :],
        ):
            with pytest.raises(InputError):
                load_model(damaged)


@settings(max_examples=300)
@given(st.data())
def test_a_rewritten_file_is_refused_or_stays_within_its_arrays(forest, data):
    """The checksum is no signature. What loads must equal a plain walk, which NumPy checks the bounds of."""
    packed = forest.pack()
    name = data.draw(st.sampled_from(["sizes", "outputs", "features", "rules", "thresholds", "values"]))
    array = packed.arrays[name].copy()
    first, second = (data.draw(st.integers(0, len(array) - 1)) for _ in range(2))
    change = data.draw(st.sampled_from(["cut", "swap", -2, -1, 0, 1, 3, 4, 100]))
    if change == "swap":
        array[[first, second]] = array[[second, first]]
    elif change == "cut":
        array = array[:first]
    else:
        array[first] = change
    try:
        loaded = load_model(model_files.to_bytes(replace(packed, arrays=packed.arrays | {name: array})))
    except InputError as error:
        assert "damaged" in str(error)
        return
    trees, row, total = loaded.trees, X[0].astype(np.float32), 0.0
    for root in trees.roots:
        node = root
        while trees.features[node] >= 0:
            splits = np.flatnonzero(trees.features[:node] >= 0)
            goes_right = row[trees.features[node]] > trees.thresholds[len(splits)]
            node = root + 2 * (splits >= root).sum() + 1 + goes_right
        total += trees.values[(trees.features[:node] < 0).sum(), 0]
    assert [loaded.predict_one(X[0]), loaded.predict(X)[0]] == pytest.approx([total / 3] * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda packed: replace(packed, version=2), "later release"),
        (lambda packed: replace(packed, kind="os.system"), "cannot open"),
        (lambda packed: replace(packed, arrays={}), "lacks 'sizes'"),
        (lambda packed: replace(packed, meta=packed.meta | {"n_features": 1}), "damaged"),
        (lambda packed: replace(packed, meta=packed.meta | {"n_outputs": 10**12}), "damaged"),
        (lambda packed: replace(packed, meta=packed.meta | {"classes": [1, 2, 3]}), "damaged"),
        (lambda packed: replace(packed, meta=packed.meta | {"link": "cube"}), "damaged"),
    ],
)
def test_errors_name_the_file(forest, tmp_path, change, message):
    model_files.write(change(forest.pack()), tmp_path / "mine.model")
    with pytest.raises(InputError, match=f"mine.model: .*{message}"):
        load_model(tmp_path / "mine.model")


def test_other_files_and_kinds(forest):
    with pytest.raises(InputError, match="does not hold a carecast model"):
        load_model(safetensors.numpy.save({"x": X}))
    with pytest.raises(InputError, match='"boosted-svr" model is needed'):
        BoostedSVR.load(forest.to_bytes())
    packed = BoostedSVR().fit(X, X[:, 0]).ensemble_.pack()
    for name, array in packed.arrays.items():
        with pytest.raises(InputError, match="damaged"):
            load_model(model_files.to_bytes(replace(packed, arrays=packed.arrays | {name: array[..., 1:]})))
