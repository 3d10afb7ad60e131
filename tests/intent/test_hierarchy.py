import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from tilegate.errors import BundleError, InputError
from tilegate.intent import Hierarchy, Wiring
from tilegate_training.intent import (
    RECIPES,
    IntentRecipe,
    Labels,
    cross_validate,
    fit_intent,
    make_folds,
)
from tilegate_training.intent.labels import MISSING
from tilegate_training.intent.layers import fit_layers
from tilegate_training.intent.recipes import Hyperparameters

UNSEEN = np.random.default_rng(1).normal(size=(40, 80)).astype(np.float32)


def stored(hierarchy, folder):
    hierarchy.save(folder / "intent.npz")
    return Hierarchy.load(folder / "intent.npz")


def with_answers(labels, **layers):
    return replace(labels, answers={**labels.answers, **layers})


@pytest.fixture(scope="module")
def held_out(made_up):
    return cross_validate(*made_up, folds=make_folds(made_up[1], 4))


@pytest.fixture(scope="module")
def hierarchy(made_up, held_out):
    return fit_intent(*made_up, held_out=held_out)


def test_every_default_layer_matches_scikit_learn(made_up, tmp_path):
    features, labels = made_up
    params = Hyperparameters(degree=2, offset=0.2, c=0.4)
    recipe = IntentRecipe(Wiring.DECISIONS, dict.fromkeys(labels.answers, (params,)))
    served = stored(fit_layers(features, labels, recipe), tmp_path)

    skin, mouth = labels.answers["attributes"][:, [0, 15]].T
    intent = labels.answers["intent"][:, 0]
    targets = {
        "attributes": [skin == 0, skin == 1, skin == 2, mouth == 1],
        "moods": [labels.answers["moods"][:, 2] == 1],
        "intent": [intent >= 1, intent == 2],
    }
    folds = PredefinedSplit(make_folds(labels, recipe.inner_folds))
    svm = SVC(kernel="poly", degree=2, gamma=1, coef0=0.2, C=0.4, class_weight="balanced")
    roots = [np.sign(x) * np.abs(x, dtype=float) ** 0.5 for x in (features, UNSEEN)]
    training, unseen = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in roots)
    below_training, below_unseen = [], []
    for name, layer in served.layers.items():
        exact, queries = layer.projection(training), layer.projection(unseen)
        points = exact.astype(np.float16).astype(float)
        expected = [svm.fit(points, y).decision_function(queries) for y in targets[name]]
        assert pytest.approx(np.array(expected), abs=1e-4) == served.decisions(UNSEEN)[name].T
        for y in targets[name]:
            below_training.append(np.zeros(len(y)))
            for kept, held in folds.split():
                below_training[-1][held] = svm.fit(points[kept], y[kept]).decision_function(
                    exact[held]
                )
        below_unseen += expected
        training, unseen = np.transpose(below_training), np.transpose(below_unseen)


def test_the_papers_recipe_is_a_chain_of_stock_svms_on_true_labels(made_up, tmp_path):
    features, labels = made_up
    labels = with_answers(labels, attributes=np.maximum(labels.answers["attributes"], 0))
    served = stored(fit_layers(features, labels, RECIPES["paper"]), tmp_path)

    train, test = features, np.vstack([UNSEEN, features])
    decisions = served.decisions(test)
    for name, degree in (("attributes", 2), ("moods", 3), ("intent", 4)):
        true, predicted, expected = labels.numbers(name), [], []
        for column in true.T:
            if np.ptp(column) == 0:
                predicted.append(np.full(len(test), column[0]))
                continue
            svm = SVC(kernel="poly", degree=degree, decision_function_shape="ovo")
            predicted.append(svm.fit(train, column).predict(test))
            values = svm.decision_function(test)
            expected.append(-values if values.ndim == 2 else values[:, None])
        assert decisions[name] == pytest.approx(np.hstack(expected), abs=1e-4)
        train, test = true, np.transpose(predicted)
    assert (served.layers["intent"].votes(decisions["intent"]) - 1 == test).all()


def test_cross_validation_of_the_direct_svm_matches_scikit_learn(made_up):
    features, labels = made_up
    folds = make_folds(labels, 4)
    svm = SVC(kernel="poly")
    intent = labels.numbers("intent")[:, 0]
    expected = cross_val_predict(svm, features, intent, cv=PredefinedSplit(folds))
    found = cross_validate(features, labels, RECIPES["direct"], folds)
    assert (found.answers["intent"][:, 0] - 1 == expected).all()
    assert (found.predictions == (expected == 1)).all()
    assert found.three_way_accuracy == np.mean(expected == intent)


def test_folds_keep_each_person_whole(made_up):
    labels = made_up[1]
    folds = make_folds(labels, 10)
    assert len(set(folds)) == 10
    assert all(len(set(folds[labels.groups == person])) == 1 for person in set(labels.groups))


def test_a_folds_own_labels_do_not_reach_its_scores(made_up, held_out):
    features, labels = made_up
    held = held_out.folds == 0
    answers = {name: values.copy() for name, values in labels.answers.items()}
    for values in answers.values():
        values[held] = values[held][::-1]
    again = cross_validate(features, Labels(answers, labels.groups), folds=held_out.folds)
    assert (again.scores[held] == held_out.scores[held]).all()
    assert (again.predictions[held] == held_out.predictions[held]).all()
    assert (again.scores[~held] != held_out.scores[~held]).any()


def test_scores_are_calibrated_on_unseen_people(held_out):
    assert held_out.figures.auc > 0.85
    for rows in (held_out.scores > 0.5, held_out.scores <= 0.5):
        share = held_out.labels.yes[rows].mean()
        assert held_out.scores[rows].mean() == pytest.approx(share, abs=0.1)


def test_only_findings_that_beat_their_majority_are_shown(made_up, hierarchy, tmp_path):
    features, labels = made_up
    row = np.flatnonzero(labels.answers["attributes"][:, 0] == 1)[:1]
    loaded = stored(hierarchy, tmp_path)
    (intent,) = map(loaded.intent, loaded.predict(features[row]).tolist())
    assert {name: found.value for name, found in intent.attributes.items()} == {
        "skin": "bare_bodied"
    }
    assert {name: found.value for name, found in intent.moods.items()} == {"playful": "yes"}
    assert 0.5 < intent.attributes["skin"].confidence <= 1


def test_features_far_from_the_training_pictures_get_no_extreme_score(hierarchy):
    scores = hierarchy.scores(np.vstack([UNSEEN * 1e6, np.zeros(80)]))
    assert np.median(scores) < 0.5
    assert scores.max() < 0.9


@pytest.mark.parametrize(
    ("recipe", "unlabelled"),
    [("default", ["attributes"]), ("default", ["attributes", "moods"]), ("paper", ["moods"])],
)
def test_a_layer_without_labels_is_passed_over(made_up, recipe, unlabelled, tmp_path):
    features, labels = made_up
    blank = {name: np.full_like(labels.answers[name], MISSING) for name in unlabelled}
    served = stored(fit_layers(features, with_answers(labels, **blank), RECIPES[recipe]), tmp_path)
    scores = served.scores(features)
    assert scores[labels.yes].mean() > scores[~labels.yes].mean() + 0.1


def test_a_value_that_one_picture_has_does_no_harm(made_up):
    features, labels = made_up
    attributes = labels.answers["attributes"].copy()
    attributes[0, 2] = 3
    fitted = fit_layers(features, with_answers(labels, attributes=attributes), RECIPES["default"])
    assert fitted.scores(features)[labels.yes].mean() > 0.7


def test_too_few_people_are_refused(made_up):
    features, labels = made_up
    with pytest.raises(InputError, match="at least 4 different people"):
        fit_intent(features, replace(labels, groups=labels.groups % 3))


def test_identical_pictures_are_refused(made_up):
    with pytest.raises(InputError, match="vary too little"):
        fit_intent(np.ones_like(made_up[0]), made_up[1])


def test_the_file_holds_no_pictures_features(made_up, hierarchy, tmp_path):
    stored(hierarchy, tmp_path)
    with np.load(tmp_path / "intent.npz", allow_pickle=False) as file:
        wide = {name: file[name].shape for name in file if 80 in file[name].shape}
        assert file["attributes.support"].shape[1] == 64
    assert wide == {"attributes.centre": (80,), "attributes.basis": (80, 64)}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda a: a | {"header": json.dumps({"format_version": 2})}, "upgrade tilegate"),
        (lambda a: a | {"moods.weights": np.ones((2, 2))}, "holds no intent hierarchy"),
        (lambda a: a | {"moods.weights": np.array([{}])}, "holds no intent hierarchy"),
        (lambda a: {"other": np.ones(1)}, "holds no intent hierarchy"),
    ],
)
def test_a_damaged_or_later_file_is_refused(hierarchy, tmp_path, damage, message):
    stored(hierarchy, tmp_path)
    with np.load(tmp_path / "intent.npz") as file:
        np.savez(tmp_path / "damaged.npz", **damage(dict(file)))
    with pytest.raises(BundleError, match=message):
        Hierarchy.load(tmp_path / "damaged.npz")
