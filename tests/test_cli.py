import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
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
    assert "In 6 fits, spikes" in shown.stdout and "6 sensors changed" in shown.stdout
    assert "of the others drift" in shown.stdout and "held out" in shown.stdout


def test_the_smallest_demo(capsys):
    assert main(["demo", "--sensors", "5"]) == 0 and "0 sensors changed" in capsys.readouterr().out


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


def test_cor_keeps_its_labels_beside_a_column_of_their_name(data):
    data = data.rename(columns={"b": "column"})
    data.to_csv("in.csv", index=False)
    assert (
        main(["cor", "in.csv", "--columns", "a", "--columns", "column", "--by", "g", "--out", "out.json"])
        == 0
    )
    table = pd.read_json("out.json").set_index(["g", "column_"])
    assert list(table.index[:2]) == [("s0", "a"), ("s0", "column")]
    close(table, data.groupby("g")[["a", "column"]].corr())


def test_a_second_value_is_refused_even_after_the_default(capsys):
    with pytest.raises(SystemExit):
        main(["cor", "in.csv", "--method", "pearson", "--method", "spearman"])
    assert "given twice" in capsys.readouterr().err


def test_a_model_does_not_go_to_standard_output(folder, capsys):
    assert main(["fit", "y~a", "in.csv", "--save", "-"]) == 1
    assert "only a table" in capsys.readouterr().err and not (folder / "-").exists()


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
        (["fit", "y ~ a", "in.csv", "--method", "huber"], "without --robust"),
        (["fit", "y ~ a", "in.csv", "--robust", "--cov-type", "HC1"], "own standard errors"),
        (["fit", "y ~ a", "in.csv", "--robust", "--halflife", "9"], "does not go with --robust"),
        (["fit", "y ~ a", "in.csv", "--halflife", "3D"], "--on must"),
        (["fit", "y ~ a", "in.csv", "--effects", "effects.csv"], "--effects is for a model with"),
        (["fit", "y ~ a", "in.csv", "--trim", "0.1"], "without --breaks"),
        (["fit", "y ~ a", "in.csv", "--robust", "--on", "t"], "--robust does not go with --on"),
        (["fit", "y ~ a", "in.csv", "--diagnose", "-", "--glance", "-"], "only one table"),
        (["fit", "in.csv", "y ~ a"], "formula comes first"),
        (["show", "in.csv"], "not a file that fastreg saved"),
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


@pytest.mark.parametrize(
    ("line", "fit"),
    [
        ("y~a --robust --by g", lambda data: fr.rlm("y ~ a", data, by="g")),
        ("y~a --robust --method huber", lambda data: fr.rlm("y ~ a", data, method="huber")),
        ("y~a --subset b<1 --by month(t)", lambda data: fr.ols("y ~ a", data[data.b < 1], by="month(t)")),
        ("y~{x} --each x=b,a", lambda data: fr.ols("y ~ {x}", data, each={"x": ["b", "a"]})),
        (
            "y~a|g --cov-type cluster --cluster c --cluster date(t)",
            lambda data: fr.ols("y ~ a | g", data, cov_type="cluster", cluster=["c", "date(t)"]),
        ),
        (
            "y~a+g --halflife 2D --on t --levels g=s0,s1 --levels g=s2,s3,s4",
            lambda data: fr.rolling("y ~ a + g", data, halflife="2D", on="t").latest(),
        ),
    ],
)
def test_options_of_fit(data, line, fit):
    formula, *options = line.split()
    assert main(["fit", formula, "in.csv", *options, "--out", "out.csv", "--save", "model"]) == 0
    assert main(["show", "model", "--out", "shown.csv", "--plot", "shown.png"]) == 0
    want = fit(data).tidy()[["estimate", "std_error"]]
    for name in ("out.csv", "shown.csv"):
        close(pd.read_csv(name)[["estimate", "std_error"]], want, 1e-7)


def test_effects_and_breaks(data):
    assert main(["fit", "y ~ a | g", "in.csv", "--effects", "effects.csv"]) == 0
    close(pd.read_csv("effects.csv").estimate, fr.ols("y ~ 0 + g + a", data).params[:5])
    options = ["--by", "g", "--on", "t", "--breaks", "breaks.parquet", "--trim", "0.3"]
    assert main(["fit", "y ~ a", "in.csv", *options]) == 0
    want = fr.ols("y ~ a", data, by="g", on="t").breakpoint(0.3)
    assert (
        pd.read_parquet("breaks.parquet")[["row", "t"]].values.tolist() == want[["row", "t"]].values.tolist()
    )


def test_agreement_and_diagnose(data):
    assert main(["fit", "y ~ a", "in.csv", "--by", "g", "--agreement", "a.csv", "--diagnose", "d.csv"]) == 0
    close(pd.read_csv("a.csv").bias, (data.y - data.a).groupby(data.g).mean())
    close(pd.read_csv("d.csv").reset, fr.ols("y ~ a", data, by="g").diagnose().reset)


@pytest.mark.parametrize("fraction", ["", ".250"])
def test_times_have_decimals_only_where_they_need_them(data, fraction):
    times = pd.date_range(f"2025-01-01 00:00:00{fraction}", periods=len(data), freq="h")
    data.assign(t=times).to_csv("in.csv", index=False)
    assert main(["fit", "y ~ a", "in.csv", "--on", "t", "--breaks", "breaks.csv"]) == 0
    found = pd.read_csv("breaks.csv").iloc[0]
    assert pd.Timestamp(found.t) == times[found.row] and ("." in found.t) == bool(fraction)


def test_predictions_say_which_level_they_are_of(data):
    assert main(["fit", "y ~ a | g + c + date(t)", "in.csv", "--save", "model"]) == 0
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        assert main(["predict", "model", "in.csv", "--keep", "g", "--out", name]) == 0
        table = read(name)
        assert list(table) == ["g", "c", "fit"] and table.c.tolist() == data.c.tolist()
        close(table.fit, fr.load("model").predict(data))


def test_advice_names_the_options_of_the_command_line(capsys):
    rows = np.arange(200.0)
    pd.DataFrame({"x": rows, "y": np.sin(rows / 9)}).to_csv("wave.csv", index=False)
    pd.DataFrame({"x": rows, "y": np.where(rows == 50, 5e4, np.sin(rows))}).to_csv("spike.csv", index=False)
    for words in (["wave.csv"], ["wave.csv", "--on", "x"], ["spike.csv"]):
        assert main(["fit", "y ~ x", *words]) == 0
    shown = capsys.readouterr().out
    assert all(advice in shown for advice in ("with --on.", "use --cov-type AR1", "--robust withstands"))


def test_show_the_latest_windows_and_finite_rows(data, capsys):
    fr.rolling("y ~ a", data, by="g", window=30).save("windows")
    assert main(["show", "windows", "--latest", "--out", "out.csv"]) == 0
    close(pd.read_csv("out.csv").estimate, fr.ols("y ~ a", data.groupby("g").tail(30), by="g").params.ravel())
    fr.Accumulator("y ~ a").update(data).update({"y": [np.inf], "a": [1]}).save("state")
    assert main(["show", "state"]) == 0 and "--skip-nonfinite" in capsys.readouterr().err
    assert main(["show", "state", "--skip-nonfinite", "--out", "out.csv"]) == 0
    close(pd.read_csv("out.csv").estimate, fr.ols("y ~ a", data).params)


MODEL = ["--formula", "y ~ a", "--by", "g", "--halflife", "3D", "--on", "t"]


def test_update_starts_checks_and_resumes(data):
    for number in range(3):
        data[number::3].to_csv(f"{number}.csv", index=False)
    assert main(["update", "state", "2.csv", *MODEL]) == 0
    assert main(["update", "state", "0.csv", *MODEL]) == 0
    assert main(["update", "state", "1.csv"]) == 0
    weights = 0.5 ** ((data.t.max() - data.t) / pd.Timedelta("3D"))
    close(fr.load("state").fit().params, fr.ols("y ~ a", data.assign(w=weights), by="g", weights="w").params)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["state", "in.csv", "bad.csv"], "bad.csv"),
        (["state", "in.csv", "absent.csv"], "absent.csv"),
        (["state", "in.csv", *MODEL[:-3], "4D", "--on", "t"], "halflife is 3D in one"),
        (["state", "in.csv", "--by", "g"], "needs --formula"),
        (["state", "in.csv", *MODEL, "--levels", "c=1,2"], "has --levels {}"),
        (["other", "in.csv", "--formula", "y ~ g"], "--levels g=A,B"),
        (["other", "in.csv"], "give its --formula"),
        (["other", "bad.csv", *MODEL], "bad.csv"),
        (["fit", "in.csv"], "finished fit"),
        (["in.csv", "in.csv", *MODEL], "already an input"),
    ],
)
def test_a_failed_update_changes_nothing(data, arguments, words, folder, capsys):
    data.assign(y=data.y.astype(object).mask(data.index == 500, "oops")).to_csv("bad.csv", index=False)
    assert (
        main(["update", "state", "in.csv", *MODEL]) == main(["fit", "y ~ a", "in.csv", "--save", "fit"]) == 0
    )

    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}

    before = contents()
    assert main(["update", *arguments]) == 1 and words in capsys.readouterr().err
    assert contents() == before


@pytest.mark.slow
def test_updates_at_once_take_turns(data):
    assert main(["update", "state", "in.csv", "--formula", "y ~ a"]) == 0
    # Each waits after it has read the state, so that without the lock all three would read the same one.
    script = (
        "import sys, time, fastreg; from fastreg.cli.main import main; load = fastreg.load; "
        "fastreg.load = lambda path: (load(path), time.sleep(0.7))[0]; sys.exit(main(sys.argv[1:]))"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(fr.__file__).parents[1])}
    updates = [
        subprocess.Popen([sys.executable, "-c", script, "update", "state", "in.csv"], env=environment)
        for _ in range(3)
    ]
    assert [each.wait() for each in updates] == [0, 0, 0]
    assert fr.load("state").fit().nobs == 4 * data.y.count()


def test_columns_from_text_get_types_in_parquet(folder):
    (folder / "new.csv").write_text(
        "c;a;count;level;when;code;note;ok\n"
        "1;50;3;1,5;13.01.2025 10:00;007;7;true\n"
        "2;51;NA;2;14.01.2025 11:30;8;NA;false\n"
        "2;52;5;;15.01.2025 12:00;9;broken;true\n"
    )
    fr.ols("y ~ a", "in.csv", by="c").save("model")
    kept = [
        word for name in ("a", "count", "level", "when", "code", "note", "ok") for word in ("--keep", name)
    ]
    assert main(["predict", "model", "new.csv", *kept, "--out", "out.parquet"]) == 0
    table = pq.read_table("out.parquet")
    assert table.drop_columns(["fit", "when"]).to_pydict() == {
        "c": [1, 2, 2],
        "a": [50, 51, 52],
        "count": [3, None, 5],
        "level": [1.5, 2, None],
        "code": ["007", "8", "9"],
        "note": ["7", "NA", "broken"],
        "ok": [True, False, True],
    }
    assert table["count"].type == pa.int64() and table["when"][1].as_py() == pd.Timestamp("2025-01-14 11:30")


def test_columns_from_parquet_keep_their_types(data):
    stored = data.assign(
        t=data.t.dt.tz_localize("Asia/Seoul"),
        kind=data.g.astype("category"),
        day=data.t.dt.date,
        ok=data.b > 0,
    ).astype({"c": "int16", "a": "float32"})
    stored.to_parquet("in.parquet")
    fr.ols("y ~ a + t", stored, by="g").save("model")
    names = ["g", "c", "a", "t", "kind", "day", "ok"]
    kept = [word for name in names for word in ("--keep", name)]
    assert main(["predict", "model", "in.parquet", *kept, "--out", "out.parquet"]) == 0
    assert pq.read_table("out.parquet", columns=names).equals(pq.read_table("in.parquet", columns=names))


def test_alpha_needs_a_plot_with_intervals(folder, capsys):
    words = ["fit", "y ~ a", "in.csv", "--plot", "a.png", "--alpha", "0.1"]
    assert main(words) and "add --term" in capsys.readouterr().err
    assert not (folder / "a.png").exists()
    assert not main([*words, "--term", "a"]) and (folder / "a.png").exists()
