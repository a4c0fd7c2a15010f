"""The order of a sweep's trials."""

from slopelab.sweep.ranking import RankingKey, sort_ranking_keys


def test_sort_ranking_keys_breaks_ties_by_iterations_and_puts_unconverged_last():
    runs = [
        ("stopped_early", 1, 0.5),
        ("converged", 90, 1.0),
        ("converged", 9, 1 + 5e-7),
        ("converged", 2, 1.00001),
    ]
    assert sort_ranking_keys([RankingKey(*run, 0.1, 0.0) for run in runs]) == [2, 1, 3, 0]


def test_sort_ranking_keys_orders_by_backtest_before_validation_score():
    runs = [(1, 1.0, 9.0), (5, 3.0, 7.0), (9, 2.0, 7 + 1e-9), (1, 0.5, None)]
    keys = [RankingKey("converged", steps, score, 0.1, 0.0, mae) for steps, score, mae in runs]
    assert sort_ranking_keys(keys) == [2, 1, 0, 3]
