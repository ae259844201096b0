from bench.results import Ratio, Record, Result, Sheet, ratio


def test_times_of_one_run_are_divided_round_by_round():
    ours = Result("a", seconds=[1, 2, 4])
    assert ratio(Result("a", seconds=[3, 4, 16]), ours) == Ratio(3, 2, 4, lower_bound=False)
    assert ratio(Result("b", seconds=[4, 4, 16]), ours) == Ratio(4, 1, 16, lower_bound=False)


def test_a_stopped_peer_gives_a_lower_bound():
    assert str(ratio(Result("a", over=20), Result("a", seconds=[1, 2, 4]))) == "over 10.00x"


def test_merging_keeps_earlier_results_of_the_same_work_only():
    earlier = Result("a", seconds=[2])
    later = Result("b", seconds=[1])
    sheet = Sheet("machine", 1, 2, {"case": Record("work", {"x": earlier, "y": earlier})})
    sheet.merge("case", Record("work", {"x": later, "y": Result("b")}))
    assert sheet.results("case") == {"x": later, "y": earlier}
    sheet.merge("case", Record("other work", {"x": later}))
    assert sheet.results("case") == {"x": later}
