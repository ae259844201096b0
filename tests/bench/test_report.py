import pytest

from bench import report
from bench.cases import GROUPS
from bench.output import write_json
from bench.results import Record, Result, Sheet
from gputree.comparison.contestants import INTELEX, OURS, SKLEARN, XGBOOST

RESULTS = {
    OURS: Result("a", "0.1", [0.5, 0.25, 0.5], score=0.75, peak_bytes=40_000_000),
    INTELEX: Result("a", "2026", [1.5, 1, 1], score=0.75),
    SKLEARN: Result("b", "1.10", [30], score=0.751),
    XGBOOST: Result("a", "3.4", over=20),
}


def sheet(name="forest-depth-16", machine="CPU", scale=1, threads=2):
    return Sheet(machine, scale, threads, {name: Record("work", RESULTS)})


def test_markdown_gives_verdicts_spreads_and_how_each_peer_was_run():
    lines = report.markdown(sheet()).splitlines()
    evidence = f"3.00x (2.00 to 4.00) {INTELEX}, score +0.0000"
    for line in (
        f"| forest-depth-16 | 4.5x {INTELEX} | {evidence} | missed |",
        f"| forest-depth-16 | 2.5x {INTELEX} | {evidence} | met |",
        "| start | time at most 3 s |  | not measured |",
        "| gputree | 500 ms | 3 |  | 0.7500 |  | 40 MB |",
        "| scikit-learn | 30.00 s | once | 60.00x (60.00 to 120.00) | 0.7510 |  |  |",
        "| xgboost | over 20.0 s | stopped | over 40.00x |  |  |  |",
        "scikit-learn was timed in another run than gputree, not in alternation.",
    ):
        assert line in lines


@pytest.mark.parametrize(
    ("name", "setup", "verdict"),
    [
        ("start", {}, "met"),
        ("start", {"scale": 0.5}, "other setup"),
        ("start", {"threads": 8}, "other setup"),
    ],
)
def test_only_the_setup_of_a_target_settles_it(name, setup, verdict):
    assert [line.verdict for line in report.verdicts(sheet(name, **setup), [name])] == [verdict]


def test_a_group_is_judged_by_its_geometric_mean_on_the_tables_of_equal_score():
    def record(ratio, score=0.9):
        ours = Result("a", seconds=[1.0], score=score)
        return Record("work", {OURS: ours, INTELEX: Result("a", seconds=[ratio], score=0.9)})

    def verdict():
        return report.verdicts(Sheet("CPU", 1, 2, records), names)[0][2:]

    names = GROUPS["real-forest"]
    records = {name: record(2.0) for name in names}
    assert verdict() == ("2.00x on 11 tables", "missed")
    records["real-forest-adult"] = record(2.0**12, score=0.898)
    assert verdict() == ("4.00x on 11 tables", "met")
    records["real-forest-adult"] = record(2.0**12, score=0.896)
    assert verdict() == ("2.00x on 10 tables; left out for a worse score: adult", "missed")


def test_json_holds_the_ratios_and_reads_back(out):
    content = report.as_json(sheet())
    assert content["records"]["forest-depth-16"]["ratios"][INTELEX]["median"] == 3
    write_json(out, content)
    assert Sheet.read(out) == sheet()


def test_a_chart_needs_a_ratio(tmp_path):
    pytest.importorskip("matplotlib")
    from bench import chart

    path = tmp_path / "chart.png"
    assert not chart.draw(Sheet("CPU", 1, 2), path)
    assert chart.draw(sheet(), path)
    assert path.read_bytes().startswith(b"\x89PNG")
