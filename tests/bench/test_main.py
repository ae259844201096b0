import pytest

from bench.cases import CASES, GROUPS, Measure
from bench.results import Sheet
from gputree.comparison.contestants import OURS, SKLEARN

PEER_ALONE = "--contestant scikit-learn --threads 1 --in-process"
# An empty Numba cache costs every kernel's compilation, and the real tables may be absent.
QUICK = [
    name for name in GROUPS["cpu"] if CASES[name].table.rows and not CASES[name].measure.compiles
]


@pytest.mark.parametrize("name", QUICK)
def test_every_case_times_and_scores_gputree(name, command, out):
    assert command(f"--case {name} --contestant gputree --in-process").exit_code == 0
    results = Sheet.read(out).results(name)
    assert all(result.whole and result.seconds for result in results.values())
    assert (results[OURS].score is None) == (CASES[name].measure is Measure.START)
    assert bool(results[OURS].nodes) == (CASES[name].measure is Measure.SIZE)


@pytest.mark.parametrize(
    ("name", "checked"), [("explain-boosting", OURS), ("explain-forest", "shap")]
)
def test_shap_values_are_timed_for_every_peer_and_checked(name, checked, command, out):
    for peer in CASES[name].peers:
        pytest.importorskip(peer)
    assert command(f"--case {name} --threads 1 --in-process").exit_code == 0
    results = Sheet.read(out).results(name)
    assert [len(result.seconds) for result in results.values()] == [1] * (
        1 + len(CASES[name].peers)
    )
    assert results[checked].error < 1e-12


def test_a_process_reports_its_times_score_and_version(command, out):
    run = command("--case tree --contestant scikit-learn --repeats 2")
    result = Sheet.read(out).results("tree")[SKLEARN]
    assert len(result.seconds) == 2
    assert f"{result.score:.4f}" in run.output
    assert f"scikit-learn {result.version}" in out.with_suffix(".md").read_text(encoding="utf-8")


def test_runs_merge_and_resuming_repeats_nothing(command, out):
    command(f"--case tree {PEER_ALONE}")
    first = Sheet.read(out).records["tree"]
    command(f"--case tree,bagging --resume {PEER_ALONE}")
    assert Sheet.read(out).records["tree"] == first
    command(f"--case tree {PEER_ALONE}")
    assert Sheet.read(out).records["tree"] != first
    assert list(Sheet.read(out).records) == ["tree", "bagging"]


def test_results_of_another_setup_are_left_alone(command, out):
    command(f"--case tree {PEER_ALONE}")
    before = out.read_bytes()
    run = command(f"--case tree {PEER_ALONE} --threads 2")
    assert (run.exit_code, out.read_bytes()) == (2, before)
    assert "--out" in run.output


def test_a_case_without_its_table_is_skipped_with_the_reason(command, tmp_path):
    run = command(f"--case forest-letter --data {tmp_path.name} {PEER_ALONE}")
    assert "forest-letter skipped: pass --data" in run.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--case trees", "'trees' is none of"),
        ("--contestant sklearn", "'sklearn' is none of"),
        ("--scale 0", "above 0"),
        ("--in-process --timeout 5", "cannot stop a peer"),
    ],
)
def test_bad_options_are_explained(options, message, command):
    run = command(options)
    assert run.exit_code == 2
    assert message in run.output


def test_the_list_names_every_case(command):
    assert set(CASES) <= set(command("--list").output.split())
