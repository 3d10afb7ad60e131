import json

import pytest

from tilegate_cli.main import run

RED, GREEN, BLUE, UNSURE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (130, 120, 0)


@pytest.fixture
def data(paint):
    colours = {
        "red": [RED] * 5 + [UNSURE, BLUE, GREEN],
        "green": [GREEN] * 9 + [(200, 120, 0)],
        "blue": [BLUE] * 2,
    }
    for label, listed in colours.items():
        for index, colour in enumerate(listed):
            path = paint(f"{label}/{index}.png", colour)
    (path.parent / "broken.png").write_text("no picture")
    return path.parents[1]


def evaluate(capsys, *arguments):
    assert run(["evaluate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_figures_match_a_count_by_hand(colour_bundle, data, capsys):
    result = evaluate(capsys, colour_bundle, data)
    assert result["images"] == 20
    assert result["confusion"] == [[6, 1, 1], [1, 9, 0], [0, 0, 2]]
    assert result["category_accuracy"]["value"] == 17 / 20
    # Eight of the ten unsafe pictures are blocked, one goes to review, and one safe one is blocked.
    assert result["paper"]["accuracy"]["value"] == 17 / 20
    assert result["paper"]["f1"]["value"] == pytest.approx(8 / (8 + (1 + 2) / 2))
    assert result["flagged"]["recall"]["value"] == 9 / 10
    assert result["categories"]["blue"]["precision"]["value"] == pytest.approx(2 / 3)
    assert result["categories"]["red"]["recall"]["value"] == 6 / 8
    # Wilson's interval for 8 of 10, from tables.
    recall = {"value": 0.8, "low": 0.4902, "high": 0.9433}
    assert result["blocked"]["recall"] == pytest.approx(recall, abs=1e-4)
    assert result["curves"]["roc_auc"] == pytest.approx((8 * 10 + 9 + 9 / 2) / 100)
    worst = [mistake["path"] for mistake in result["mistakes"]]
    assert worst == [str(data / name) for name in ("red/7.png", "green/9.png", "red/6.png")]
    assert [file["path"] for file in result["skipped"]] == [str(data / "blue/broken.png")]


def test_a_policy_moves_the_blocks_but_not_the_papers_rule(colour_bundle, data, capsys, tmp_path):
    (tmp_path / "policy.toml").write_text("block_risk = 0.55")
    result = evaluate(capsys, colour_bundle, data, "--policy", tmp_path / "policy.toml")
    assert (result["blocked"]["recall"]["value"], result["paper"]["recall"]["value"]) == (0.9, 0.8)


def test_safe_images_alone_give_no_recall(colour_bundle, paint, capsys, tmp_path):
    data = paint("green/0.png", GREEN).parents[1]
    result = evaluate(capsys, colour_bundle, data, "--report", tmp_path / "page.html")
    assert (result["blocked"]["recall"], result["curves"]) == (None, None)
    assert result["blocked"]["false_positive_rate"]["value"] == 0
    assert "curves need both" in (tmp_path / "page.html").read_text()


def test_no_readable_image_is_an_error(colour_bundle, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("path,label\ngone.png,red\n")
    assert run(["evaluate", str(colour_bundle), str(tmp_path / "labels.csv")]) == 2
    assert "gone.png" in capsys.readouterr().err


def test_the_page_shows_matrix_curves_and_blurred_mistakes(colour_bundle, data, visit, capsys):
    out = data.parent / "page.html"
    assert run(["evaluate", str(colour_bundle), str(data), "--report", str(out)]) == 0
    printed = capsys.readouterr()
    assert "3-way accuracy: 85.0% (64.0 to 94.8)" in printed.out
    assert "broken.png" in printed.err

    page = visit(out)
    assert "".join(page.locator("td.count").all_inner_texts()) == "611190002"
    spans = page.locator("path.line").evaluate_all("all => all.map(path => path.getBBox().width)")
    assert spans == [1, 1]
    # The first was allowed, and is blurred for its label.
    assert page.locator(".card .label").all_inner_texts() == ["red", "green", "red"]
    assert page.locator("[aria-pressed=false]").count() == 3
    assert page.get_by_text("broken.png").is_visible()
