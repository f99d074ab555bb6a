from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cellsvm import Classifier, Regressor, load
from cellsvm.features import text
from cellsvm.features.codes import text_fold
from cellsvm.features.ngrams import RUN, WORD, ngrams
from cellsvm.table import as_table
from cellsvm.table.spelling import fold
from cellsvm.training import survey_table
from cellsvm.training.setup import set_up
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

ROWS = 400
ENGLISH = [f"{first}{last}" for first in ("ba", "ko", "mi", "tu", "ve", "zo") for last in "dfglnprst"]
LANGUAGES = {
    "spaces": (ENGLISH, "superb", "shoddy", " "),
    "chinese": ([chr(0x4E00 + at) for at in range(60)], "很好", "太差", ""),
    "thai": ([chr(0x0E01 + at) + "า" for at in range(40)], "ดีมาก", "แย่สุด", ""),
}


def reviews(language="spaces", seed=0, rows=ROWS):
    (filler, good, bad, space), rng = LANGUAGES[language], np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    texts = [space.join(rng.permutation([*rng.choice(filler, 8), good if own else bad])) for own in y]
    return pd.DataFrame({"review": texts, "x": rng.normal(size=rows), "y": y})


@pytest.mark.parametrize("has_runs", [False, True])
def test_texts_share_as_many_keys_as_they_share_ngrams(has_runs):
    def spelt(text):
        words, padded = WORD.findall(text), f" {text} "
        runs = {(padded[at : at + RUN],) for at in range(len(padded) - RUN + 1) if has_runs}
        return {*words, *pairwise(words), *runs} or {None}

    rng = np.random.default_rng(0)
    texts = [
        fold("".join(rng.choice(list("ab1 é我好!'😀"), size))) for size in [0, 1, 2, 900, *range(5, 60, 3)]
    ]
    starts, keys = ngrams(texts, has_runs)
    own = [set(keys[start:stop].tolist()) for start, stop in pairwise(starts)]
    assert np.diff(starts).tolist() == [len(spelt(each)) for each in texts]
    assert [len(a & b) for a, b in pairwise(own)] == [len(spelt(a) & spelt(b)) for a, b in pairwise(texts)]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_text_alone_is_learned_from_in_any_script(survey, language):
    encoder, new = survey(reviews(language)[["review", "y"]]).encoder, reviews(language, seed=1)
    assert (encoder.inputs[0].kind, encoder.inputs[0].used) == ("text", True)
    assert roc_auc_score(new.y == encoder.text_scores[0][0].classes[0], encoder.features(new)[:, 0]) > 0.98


def test_training_rows_get_the_scores_of_a_ridge_that_never_saw_their_group(survey, monkeypatch):
    monkeypatch.setattr(text, "_TOL", 1e-9)
    frame = reviews(rows=200).assign(shop=np.arange(200) % 50, y=lambda own: own.y + own.x / 10)
    result = survey(frame, group="shop")
    design = text._design(list(frame.review), True)[0].to_scipy().toarray()
    y, folds = ((frame.y - frame.y.mean()) / frame.y.std(ddof=0)).to_numpy(), text_fold(result.sample.group)
    trained, held = design[folds != 3], design[folds == 3]
    ridge = np.linalg.solve(trained @ trained.T + np.eye(len(trained)) / (2 * text._COST), y[folds != 3])
    np.testing.assert_allclose(result.sample.features[folds == 3, 1], held @ trained.T @ ridge, atol=1e-3)

    again = result.encoder.training_rows(as_table(frame)[100:], 100)
    np.testing.assert_array_equal(again.features, result.sample.features[100:])


def test_only_so_many_ngrams_are_learned_from(survey, monkeypatch):
    monkeypatch.setattr(text, "_MOST_ENTRIES", 12_000)
    monkeypatch.setattr(text, "_MOST_WEIGHTS", 400)
    frame = reviews()
    result = survey(frame, batch_rows=150)
    assert len(result.encoder.text_scores[0][0].keys) == 100
    assert abs(roc_auc_score(frame.y, result.sample.features[:, 1]) - 0.5) > 0.45


def test_texts_that_only_identify_rows_are_left_out(survey):
    frame, rng = reviews().sort_values("y"), np.random.default_rng(1)
    frame["key"] = [f"row-{row:04}" for row in range(ROWS)]  # its digits follow the sorted target
    frame["token"] = [rng.bytes(8).hex() for _ in range(ROWS)]
    frame["idle"] = list(reviews(seed=2).review)
    result = survey(
        pd.concat([frame, frame[::2]]).assign(key=lambda own: [f"row-{at}" for at in range(len(own))])
    )
    assert list(result.remarks.words) == ["review"]
    result = survey(frame)
    assert [column.name for column in result.encoder.inputs if column.used] == ["review", "x"]
    assert "'key', 'token', 'idle'" in result.remarks.warnings[0]


def test_a_new_spelling_of_a_category_is_scored_by_its_parts(survey):
    rng = np.random.default_rng(0)
    rank, field = rng.choice(["junior", "senior"], ROWS), rng.choice(ENGLISH, ROWS)
    frame = pd.DataFrame({"title": rank + " " + field, "y": (rank == "senior") + rng.normal(size=ROWS) / 9})
    encoder = survey(frame).encoder
    junior, senior = encoder.features([["Junior Clerk"], ["Senoir-Senior Clerk"]])[:, -1]
    assert (encoder.inputs[0].kind, junior < 0 < senior) == ("category", True)


def test_the_words_that_mattered_are_named_and_a_saved_model_takes_raw_text(tmp_path):
    frame, new = reviews(), reviews(seed=1, rows=50)
    frame.loc[0, "review"] += " hapaxlegomenon"
    model = Classifier(n_jobs=1).fit(frame[["review", "x"]], frame.y)
    assert [words[0] for words in model.report_.words["review"].values()] == ["shoddy", "superb"]
    (row,) = model.explain([{"review": "Bad, SHODDY!", "x": 0}], label=1).explanations
    word, pull = next(iter(row.words["review"].items()))
    assert (word, pull < 0) == ("shoddy", True)

    model.save(path := tmp_path / "model")
    assert b"hapaxlegomenon" not in path.read_bytes()
    opened, records = load(path), new.to_dict("records")
    assert {member.name: member.weight for member in opened.report_.members}["text"] > 0
    assert opened.score(new, new.y) > 0.95
    assert opened.model_.encoder.text_scores[0][0].fold_weights is None
    np.testing.assert_array_equal(opened.model_.encoder.features(records), model.model_.encoder.features(new))


def test_a_numeric_target_has_words_for_higher_and_lower():
    frame = reviews()
    words = Regressor(gamma=1, C=1, n_jobs=1).fit(frame[["review"]], 1e20 * frame.y).report_.words["review"]
    assert (words["higher"][0], words["lower"][0]) == ("superb", "shoddy")


@pytest.mark.parametrize("kernel", ["auto", "gaussian"])
def test_no_feature_depends_on_the_labels_of_rows_reserved_for_a_guarantee(kernel):
    frame, rng = reviews(rows=900), np.random.default_rng(1)
    place = 2 * rng.integers(0, 40, 900) + (frame.y ^ (rng.random(900) < 0.2))
    frame = frame.assign(
        code=place, town=[f"t{each}" for each in place], idle=reviews(seed=2, rows=900).review
    )
    config = Config(scenario="neyman_pearson", false_alarm_rate=0.1, normal_class=0, kernel=kernel)
    first = survey_table(as_table(frame), Roles(target="y"), config)
    is_reserved = set_up(first).split.is_reserved(first.sample)
    assert (first.encoder.features(frame)[is_reserved] == first.sample.features[is_reserved]).all()
    assert abs(roc_auc_score(frame.y, first.sample.features[:, first.encoder.text_scores[0][1]]) - 0.5) > 0.45

    frame.loc[is_reserved, "y"] = rng.permutation(frame.y[is_reserved])
    second = survey_table(as_table(frame), Roles(target="y"), config)
    assert set_up(second).split.reserved_share == set_up(first).split.reserved_share
    np.testing.assert_array_equal(second.sample.features, first.sample.features)
