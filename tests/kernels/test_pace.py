from gputree.kernels.cpu.boosting.pace import Pace

FREE, SHARED = 1.0, 0.4  # the share of a call for which its slowest thread runs


def threads_after(shares, has_barriers=True):
    """The threads that follow each of some calls of a tenth of a second."""
    pace = Pace(max_rounds=256, max_threads=8, has_barriers=has_barriers)
    threads = []
    for share in shares:
        pace.note(1, 0.1, [0.1, 0.1 * share])
        threads.append(pace.n_threads)
    return threads


def test_short_pauses_cost_no_threads():
    assert set(threads_after([SHARED, SHARED, FREE] * 10)) == {8}


def test_a_busy_machine_gets_fewer_threads_until_they_have_cores():
    assert threads_after([SHARED] * 4 + [FREE] * 2) == [8, 8, 4, 2, 2, 2]


def test_all_threads_are_tried_again_and_kept_if_they_have_cores():
    until_retry = [SHARED] * 3 + [FREE] * 20
    assert threads_after([*until_retry, FREE, SHARED])[-4:] == [4, 8, 8, 8]
    assert threads_after([*until_retry, SHARED])[-2:] == [8, 4]


def test_threads_that_grow_their_own_trees_all_stay():
    assert set(threads_after([SHARED] * 10, has_barriers=False)) == {8}


def test_calls_grow_until_they_take_a_twentieth_of_a_second():
    pace = Pace(max_rounds=256, max_threads=1, has_barriers=True)
    rounds = []
    for _ in range(3):
        seconds = pace.n_rounds / 1024
        pace.note(pace.n_rounds, seconds, [seconds])
        rounds.append(pace.n_rounds)
    assert rounds == [16, 51, 51]
