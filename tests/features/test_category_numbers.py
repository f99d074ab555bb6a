import numpy as np
import pandas as pd

from cellsvm.core.arrays import pack, unpack
from cellsvm.features.checks import check_encoder
from cellsvm.features.codes import FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.table import read_table


def numbered_inputs(encoder):
    return [encoder.inputs[at].name for at in encoder.sources[encoder.kinds == FeatureKind.CATEGORY_NUMBER]]


def test_numbers_come_last(survey, shop):
    plain, numbered = survey(shop), survey(shop, numbered=True)
    encoder, width = numbered.encoder, numbered.encoder.spatial_width
    assert numbered_inputs(encoder) == ["colour", "member", "town"]
    assert width == len(plain.encoder.sources) - 2  # the target means
    assert width == check_encoder(unpack(Encoder, pack(encoder))) - 3
    assert encoder.kinds[:3].tolist() == [FeatureKind.MEASURE, FeatureKind.GAP_FLAG, FeatureKind.STAND_IN]


def test_a_category_has_a_number_once_it_recurs(survey):
    cells = ["b", "a", "a", "", "a", "b", "", "once"]
    encoder = survey({"k": cells, "member": ["no", "yes"] * 4, "y": [0, 1] * 4}, numbered=True).encoder
    rows = [["A", "true"], ["b", False], [None, "yes"], ["once", 1], ["new", "no"]]
    expected = [[0, 1], [2, 0], [1, 1], [-1, 1], [-1, 0]]
    assert encoder.features(rows)[:, -2:].tolist() == expected
    assert encoder.features(rows[:4])[:, -2:].tolist() == expected[:4]


def test_whole_numbers_are_also_categories_where_the_target_jumps_between_them(survey):
    rng = np.random.default_rng(0)
    place, age, noise = rng.integers(0, 40, (3, 1000))
    y = rng.normal(size=40)[place] + age / 10 + rng.normal(size=1000)
    frame = pd.DataFrame({"place": 100 + place, "age": age, "noise": noise, "y": y})
    encoder = survey(frame, numbered=True).encoder
    assert numbered_inputs(encoder) == ["place"]

    saved = read_table(frame.astype(float).to_csv(index=False).encode())
    assert np.array_equal(encoder.features(saved), encoder.features(frame))
    features, warnings = encoder.encode([[99, 5, 5]])
    assert (features.tolist(), warnings) == ([[99, 5, 5, -1]], [])


def test_in_a_table_of_codes_one_that_shows_nothing_alone_is_a_code_too(survey):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 30, (6, 3000))
    y = sum(rng.normal(size=30)[own] for own in codes[1:])
    assert (
        len(
            numbered_inputs(
                survey({**dict(zip("abcdef", codes, strict=True)), "y": y}, numbered=True).encoder
            )
        )
        == 6
    )
