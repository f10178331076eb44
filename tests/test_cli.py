import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import close

import fastreg as fr
from fastreg.cli.main import main


@pytest.fixture(autouse=True)
def folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("in.csv", index=False)
    return tmp_path


def test_demo():
    shown = subprocess.run(
        [sys.executable, "-m", "fastreg", "demo", "--sensors", "300"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert (
        "Fitted 300 regressions" in shown.stdout
        and "Flagged: 5 (1 EMPTY" in shown.stdout
        and not shown.stderr
    )


@pytest.mark.parametrize(
    ("name", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet), ("out.json", pd.read_json)]
)
def test_fit_writes_tables(data, name, read, capsys):
    assert (
        main(
            [
                "fit",
                "y ~ a",
                "in.csv",
                "--by",
                "g",
                "--cov-type",
                "HC3",
                "--out",
                name,
                "--glance",
                "g" + name,
            ]
        )
        == 0
    )
    want = fr.ols("y ~ a", data, by="g", cov_type="HC3")
    close(read(name).std_error, want.bse.ravel())
    close(read("g" + name).rsquared, want.rsquared)
    assert "Fits: 5" in capsys.readouterr().out


def test_save_plot_and_predict(data, folder):
    assert main(["fit", "y ~ a + t", "in.csv", "--by", "c", "--save", "model", "--plot", "fit.png"]) == 0
    assert (
        main(["predict", "model", "in.csv", "--interval", "prediction", "--keep", "g", "--out", "out.csv"])
        == 0
    )
    table = pd.read_csv("out.csv")
    close(table.iloc[:, 2:].T, fr.ols("y ~ a + t", data, by="c").predict_interval(data, "prediction"))
    assert table[["c", "g"]].equals(data[["c", "g"]]) and (folder / "fit.png").read_bytes().startswith(
        b"\x89PNG"
    )


def test_cor(data, capsys):
    assert main(["cor", "in.csv", "--method", "spearman", "--columns", "a", "--columns", "y"]) == 0
    assert f"{data.a.corr(data.y, 'spearman'):.4f}" in capsys.readouterr().out
    assert main(["cor", "in.csv", "--out", "out.csv"]) == 0
    close(pd.read_csv("out.csv", index_col=0), data.corr(numeric_only=True))


def test_a_file_as_a_spreadsheet_saves_it(data, folder):
    table = data.assign(t=data.t.dt.strftime("%d.%m.%Y %H:%M"), y=data.y.fillna(-200)).rename(
        columns=str.upper
    )
    text = (
        "Site export\r\n\r\n"
        + table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        + ";;;;;;;\r\n"
    )
    (folder / "saved.csv").write_bytes(text.encode("utf-8-sig"))
    assert main(["fit", "y ~ a + t", "saved.csv", "--na-values", "-2e2", "--out", "out.csv"]) == 0
    close(pd.read_csv("out.csv").estimate, fr.ols("y ~ a + t", data).params)


def test_text_stays_text_in_a_spreadsheet(data):
    data.assign(**{"=key": np.array(["=1+1", "-5", "@x"])[data.c % 3]}).to_csv("in.csv", index=False)
    assert main(["fit", "y ~ b", "in.csv", "--by", "=key", "--out", "out.csv"]) == 0
    table = pd.read_csv("out.csv")
    assert set(table["'=key"]) == {"'=1+1", "-5", "'@x"} and table.estimate.min() < 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "y ~ aa", "in.csv"], "did you mean 'a'"),
        (["fit", "y ~ a", "absent.csv"], "absent.csv"),
        (["fit", "g ~ a", "in.csv"], "--na-values"),
        (["fit", "y ~ a", "in.csv", "--cov-type", "HAC"], "--maxlags"),
        (["fit", "y ~ a", "in.csv", "--save", "model", "--alpha", "5"], "alpha"),
        (["fit", "y ~ a", "in.csv", "--save", "in.csv"], "already an input"),
        (["fit", "y ~ a", "in.csv", "--glance", "table.xlsx"], ".parquet"),
        (["fit", "y ~ a", "in.csv", "--save", "nowhere/model"], "no folder"),
        (["predict", "in.csv", "in.csv"], "not a file that fastreg saved"),
    ],
)
def test_a_mistake_gives_one_line_and_no_output(arguments, words, folder, capsys):
    assert main([*arguments, "--out", "out.csv"]) == 1
    shown = capsys.readouterr()
    assert words in shown.err and shown.err.count("\n") == 1 and not shown.out
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("codes", "nobs"),
    [
        (["-200,-77"], 4),
        (["[-200, -77]"], 4),
        (["x=-200"], 5),
        (["y=-200", "x=-77"], 5),
        (["-200,0"], None),
        (["x:-200"], None),
    ],
)
def test_lists_of_codes(codes, nobs, tmp_path, capsys):
    (tmp_path / "in.csv").write_text("x,y\n0,1\n1,3\n2,2\n3,5\n-200,4\n-77,4\n")
    options = [word for code in codes for word in ("--na-values", code)]
    status = main(["fit", "y ~ x", str(tmp_path / "in.csv"), *options, "--glance", "-"])
    assert status == 1 if nobs is None else capsys.readouterr().out.splitlines()[1].startswith(f"{nobs},")


def test_options_without_effect_are_refused(folder, capsys):
    assert main(["fit", "y ~ a", "in.csv", "--adjust", "bh"]) == 1 and "--out" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["fit", "y ~ a", "in.csv", "--weights", "w", "--weights", "c"])


def test_a_kept_na_stays(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("k,x,y,w\nNA,0,1,1\nFR,1,3,2\n,2,2,4\n")
    path, model = str(tmp_path / "in.csv"), str(tmp_path / "model")
    main(["fit", "y ~ x", path, "--weights", "w", "--save", model])
    capsys.readouterr()
    assert main(["predict", model, path, "--keep", "k", "--interval", "prediction"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), keep_default_na=False)
    assert list(table.k) == ["NA", "FR", ""]
    close(table.se, fr.load(model).predict_interval({"x": [0, 1, 2]}, "prediction", weights=[1, 2, 4]).se)
