"""Composing trial configurations."""


def test_compose_trial_config_drops_options_of_other_components(run_untracked):
    runs = run_untracked("-m", "optimizer=batch,momentum", "optimizer.beta=0.5,0.9").json
    assert sorted(tuple(run["settings"].values()) for run in runs) == [
        ("batch",),
        ("momentum", 0.5),
        ("momentum", 0.9),
    ]
    assert (
        "is for optimizer=momentum"
        in run_untracked("-m", "optimizer=batch,adam", "optimizer.beta=0.5").error
    )
