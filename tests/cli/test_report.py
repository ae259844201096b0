import base64
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import gputree

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

CLASSES = ["Efficiency and rejection", "Calibration", "Cut scan", "Training rows and unseen rows"]
FEATURES = ["Importances", "SHAP values", "Gain against threshold"]
HOSTILE = ["<script>alert(1)</script>", '"><img src=x>', "=$a^$ & '日本'"]


def words_in_pictures(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    drawings = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    assert not any(drawing.findall(".//{*}script") for drawing in drawings)
    return {"".join(text.itertext()) for d in drawings for text in d.iterfind(".//{*}text")}


def without_effects(titles):
    return [title for title in titles if not title.startswith("Effect of ")]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(200), "b": rng.random(200), "w": rng.integers(0, 4, 200)})
    frame["y"] = frame["a"] + frame["b"] + rng.normal(0, 0.2, 200)
    frame["label"] = np.where(frame["y"] > 1, "s", "b")
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("flags", "pictures"),
    [
        ("label --ignore y --model tree", [*CLASSES, *FEATURES, "Decision regions", "The tree"]),
        (
            "label --ignore y --model adaboost --set n_estimators=2",
            [*CLASSES, *FEATURES, "Number of trees", "Decision regions", "Row weights"],
        ),
        (
            "y --ignore label,b --model boosting --set max_iter=5",
            ["Predictions", "Residuals", *FEATURES, "Number of trees", "Fitted steps"],
        ),
    ],
)
def test_the_file_of_training_is_split_as_it_was(run, table, flags, pictures):
    command = f"train t.csv --out m --weight w --seed 7 --holdout 0.3 --json --target {flags}"
    trained = run(*command.split()).json
    reported = run("report", "m", "t.csv", "--out", "r.html", "--json").json
    assert reported["scores"] == trained["scores"]
    assert without_effects(reported["pictures"]) == pictures
    assert "Effect of a" in reported["pictures"]
    assert Path("r.html").read_text("utf-8").count("<img") == len(reported["pictures"])


def test_another_file_gets_the_figures_of_evaluate(run, forest, penguins):
    pd.read_csv(penguins)[::2].to_csv("half.csv", index=False)
    flags = ["--out", "r.html", "--train", penguins, "--signal", "Chinstrap", "--json"]
    reported = run("report", forest, "half.csv", *flags).json
    evaluated = run("evaluate", forest, "half.csv", "--json").json
    assert reported["scores"].items() <= evaluated.items()
    assert without_effects(reported["pictures"]) == [*CLASSES, *FEATURES, "Number of trees"]
    page = Path("r.html").read_text("utf-8")
    assert f"<dt>log loss</dt><dd>{evaluated['log_loss']:.4f}</dd>" in page
    cells = re.findall(r">(\d+)</td>", page.partition('id="confusion"')[2].partition("</table>")[0])
    assert list(map(int, cells)) == np.ravel(evaluated["confusion"]).tolist()
    assert "probability of Chinstrap" in words_in_pictures(page)
    assert "mean correlation" in page


def test_scores_on_the_rows_of_training_carry_a_warning(run, tree):
    tree("x,y\n1,a\n2,b\n3,a\n")
    assert "flatter" in run("report", "m", "table.csv", "--out", "r.html").err
    assert "flatter" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("rows", ["1,a\n", ",a\n,b\n", "inf,a\n1,b\n2,new\n"])
def test_scant_rows_still_give_a_report(run, tree, rows):
    tree("x,y\n1,a\n2,b\n3,a\n")
    Path("few.csv").write_text("x,y\n" + rows)
    reported = run("report", "m", "few.csv", "--out", "r.html", "--json").json
    assert reported["scores"]["rows"] == rows.count("\n")


def test_a_model_fitted_on_an_array_needs_only_its_target_named(run, fails, table):
    gputree.RandomForestRegressor(3).fit(table[["a", "b"]].to_numpy(), table["y"]).save("m")
    table[["a", "b", "y"]].to_csv("plain.csv", index=False)
    command = ["report", "m", "plain.csv", "--out", "r.html"]
    assert "--target" in fails(*command)
    assert "Decision regions" in run(*command, "--target", "y", "--json").json["pictures"]


@pytest.mark.parametrize("kind", [gputree.ID3Classifier, gputree.C45Classifier])
def test_a_multiway_tree_is_drawn(run, penguins, kind):
    X = pd.read_csv(penguins)[["island", "sex", "species"]]
    kind().fit(X[["island", "sex"]], X["species"]).save("m")
    assert run("report", "m", penguins, "--target", "species", "--out", "r.html").status == 0
    assert {"island", "Dream", "Torgersen"} <= words_in_pictures(Path("r.html").read_text("utf-8"))


def test_mistakes_are_named(fails, forest, penguins):
    assert "Adelie" in fails("report", forest, penguins, "--out", "r.html", "--signal", "Emperor")
    assert "overwrite" in fails("report", forest, penguins, "--out", forest)


@pytest.fixture
def hostile_page(run):
    name, target = HOSTILE[:2]
    pd.DataFrame({name: HOSTILE * 10, target: HOSTILE * 10}).to_csv("<b>.csv", index=False)
    run("train", "<b>.csv", "--target", target, "--out", "<i>", "--model", "tree")
    result = run("report", "<i>", "<b>.csv", "--out", "r.html")
    assert (result.status, result.err) == (0, "")
    return Path("r.html").resolve()


def test_hostile_text_stays_text(hostile_page):
    page = hostile_page.read_text("utf-8")
    assert not re.search(r"<script|<img src=x|<b>|<i>", page)
    assert all(f"<th>{text}</th>" in unescape(page) for text in HOSTILE)
    assert set(HOSTILE) <= words_in_pictures(page)
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_every_picture_and_no_markup_of_the_users(hostile_page):
    """The page allows no script of its own, so a frame around it does the looking."""
    Path("frame.html").write_text("""
        <iframe src="r.html" width="400" onload="
          const page = this.contentDocument, images = [...page.images];
          document.title = [
            images.length, images.filter(image => image.naturalWidth > 100).length,
            page.querySelectorAll('script, b, i').length,
            page.querySelector('#classes').innerText.includes('alert(1)'),
            page.documentElement.scrollWidth <= 400].join()"></iframe>""")
    flags = "--headless --dump-dom --allow-file-access-from-files --user-data-dir=profile"
    flags += " --disable-background-networking" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), Path("frame.html").resolve().as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>6,6,0,true,true</title>" in shown


def test_a_boosters_page_follows_the_overtraining_test(run, table, monkeypatch):
    table["label"] = np.where(table["w"] > 1, "s", "b")  # noise, which the model learns by heart
    table.to_csv("t.csv", index=False)
    flags = "--target label --ignore y,w --out m --model boosting --set min_samples_leaf=1"
    run(
        "train",
        "t.csv",
        *flags.split(),
        "--holdout",
        "0.5",
        "--set",
        "max_iter=40",
        "--set",
        "min_child_weight=0",
    )
    run("report", "m", "t.csv", "--out", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert {"raw score of s", "log loss", "rise of log loss"} <= words_in_pictures(page)
    assert not re.search(
        r"signal|background|\bpurity|efficiency", " ".join(words_in_pictures(page))
    )
    assert "score differently from unseen ones" in page
    assert re.search("<th>set</th><td><code>max_iter=40</code>", page)

    monkeypatch.setattr("gputree.cli.report.pictures.draw", lambda study, findings: [])
    table[::-1].to_csv("same.csv", index=False)
    table[::-1].to_csv("alike.csv", index=False)
    run("report", "m", "same.csv", "--train", "alike.csv", "--out", "r.html")
    assert "The test finds no overtraining" in Path("r.html").read_text("utf-8")

    said = run("report", "m", "same.csv", "--train", "same.csv", "--out", "r.html")
    assert "its scores flatter it" in said.err
    assert "no overtraining" not in said.out


def test_the_columns_of_a_sparse_file_can_be_shuffled(run):
    X = np.random.default_rng(0).poisson(0.5, (60, 100)).astype(float)
    dump_svmlight_file(X, X[:, 0] + X[:, 1] / 2, "rows.libsvm", zero_based=False)
    flags = ["--model", "tree", "--set", "max_depth=1"]
    assert run("train", "rows.libsvm", "--target", "label", "--out", "m", *flags).status == 0
    result = run("report", "m", "rows.libsvm", "--out", "page.html", "--json")
    assert "Importances" in result.json["pictures"]
