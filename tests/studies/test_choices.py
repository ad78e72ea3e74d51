"""How `adapt` diagnoses, budgets and judges."""

from collections import defaultdict
from unittest import mock

import numpy as np
import pytest

from glossax.messages import UserError
from glossax.report.pages import adapt_page
from glossax.studies.adapt import budget, diagnosis, search, verdicts
from glossax.studies.adapt.budget import Cost, Lengths, Option
from glossax.studies.adapt.treatments import Treatment


@pytest.mark.parametrize(
    ("steps", "layers", "given", "dropped"),
    [
        (32, 12, {}, ["7-12"]),
        (32, 22, {}, ["12-22"]),
        (84, 12, {}, []),
        (32, 6, {}, []),
        (32, 12, {"freeze": "0-8"}, []),
        (32, 12, {"fast": True}, []),
    ],
)
def test_a_deep_model_that_reads_a_small_set_is_also_tried_halved(steps, layers, given, dropped):
    whole = [
        diagnosis.Reading(treatment=Treatment("m"), unknown_rate=100, pieces_per_word=1, steps_per_epoch=steps // 3),
        diagnosis.Reading(treatment=Treatment("m", "uroman"), unknown_rate=0, pieces_per_word=3, steps_per_epoch=steps),
    ]
    halved = diagnosis.halved(whole, layers, defaultdict(str, given))
    assert [one.treatment for one in halved] == [Treatment("m", "uroman", dropped=layers) for layers in dropped]


def entry(label, share, examples=200):
    right = np.random.default_rng(ord(label)).permutation(np.arange(examples) < share * examples)
    tallies = [(int(one), 1) for one in right]
    return verdicts.Entry(
        label, label, {"dev": {"metric": "las", "scores": {"las": 100 * share}, "tallies": {"las": tallies}}}
    )


@pytest.mark.parametrize(
    ("shares", "winner", "reason"),
    [([0.5, 0.52], 0, "within noise"), ([0.5, 0.8], 1, "ahead of a"), ([0.5, 0.78, 0.8], 1, "the simpler one wins")],
)
def test_a_tie_within_noise_goes_to_the_simpler(shares, winner, reason):
    chosen, why = verdicts.choose(list(map(entry, "abc", shares)), "las")
    assert chosen == winner
    assert reason in why


def test_where_any_lead_wins_only_a_tie_goes_to_the_simpler():
    chosen, why = verdicts.choose([entry("a", 0.5), entry("b", 0.52)], "las", any_lead_wins=True)
    assert (chosen, why.partition(" [")[0]) == (1, "it is ahead of a by +2.00")
    assert verdicts.choose([entry("a", 0.5), entry("b", 0.5)], "las", any_lead_wins=True)[0] == 0


@pytest.mark.parametrize(
    ("title", "share", "is_taken"),
    [
        (adapt_page.TUNING, 0.52, True),
        (adapt_page.VECTORS, 0.52, True),
        (adapt_page.OWN_ENCODER, 0.52, False),
        (adapt_page.OWN_ENCODER, 0.8, True),
    ],
)
def test_only_a_clear_lead_replaces_the_pretrained_encoder(title, share, is_taken):
    entries = {"plain": entry("a", 0.5), "treated": entry("b", share)}
    state = mock.Mock(_trial=lambda name, _: entries[name], _outcome={"rounds": []})
    state._plan.recipe, state._plan.metric = "frozen", "las"
    assert (search._Search._round(state, title, list(entries), "plain") == "treated") == is_taken


def test_a_trial_that_diverged_cannot_win():
    assert verdicts.choose([verdicts.Entry("a", "a", None), entry("b", 0.1)], "las")[0] == 1


# Thesis tables 8.2 to 8.4: the LAS of the baseline, of mBERT, and of mBERT after MLM-tuning.
@pytest.mark.parametrize(
    ("scores", "name", "is_close"),
    [
        ((32.2, 41.2, 69.6), "Easy", False),
        ((77.0, 73.3, 77.9), "Intermediate", True),
        ((67.9, 45.5, 48.9), "Hard", False),
    ],
)
def test_languages_get_the_categories_of_the_thesis(scores, name, is_close):
    found, reason = verdicts.categorize(
        *(entry(x, score / 100, 1000) for x, score in zip("abc", scores, strict=True)), "las"
    )
    assert (found, "within noise" in reason) == (name, is_close)


COST = Cost(step=1.0, evaluation=0.0, start=0.0)
OPTIONS = [Option(100, COST, COST, COST)] * 2
MOST = Lengths(trial_epochs=2, final_epochs=20, tuning_steps=5000, short_tuning_steps=5000)


def fit(hours, most, fixed):
    time = budget.Budget(hours, OPTIONS)
    return (lengths := time.shortened(most, fixed)), time.seconds(lengths)


def test_with_time_to_spare_the_budget_is_not_filled():
    lengths, seconds = fit(100, MOST, [])
    assert lengths == Lengths(trial_epochs=2, final_epochs=20, tuning_steps=5000, short_tuning_steps=1000)
    assert seconds == 5 * 200 + 2 * 1000 + 5000 + 2000


@pytest.mark.parametrize("hours", [0.3, 1, 2])
def test_the_budget_is_a_ceiling_and_the_users_lengths_are_kept(hours):
    most = Lengths(trial_epochs=2, final_epochs=5, tuning_steps=5000, short_tuning_steps=5000)
    lengths, seconds = fit(hours, most, ["final_epochs"])
    assert 0.7 * hours < seconds / 3600 <= hours
    assert lengths.final_epochs == 5


def test_a_budget_that_nothing_fits_is_refused_with_one_that_does():
    with pytest.raises(UserError, match=r"needs hours=0\.68"):
        fit(0.1, MOST, ["final_epochs"])
    assert fit(0.68, MOST, ["final_epochs"])[1] == 2080


@pytest.mark.parametrize(
    ("seconds", "trial", "own", "self_training"),
    [(2100, 0, 0, 0), (2300, 0, 0, 2), (4100, 10, 0, 0), (4300, 10, 0, 2), (5700, 10, 400, 2), (10**5, 20, 800, 8)],
)
def test_stages_join_a_plan_in_their_order_and_only_at_a_useful_length(seconds, trial, own, self_training):
    """The winner takes 2,000 s, and an epoch of anything else 100 s. An own encoder needs a third trial."""
    options = [Option(100, COST, COST, COST, 5, Cost(100.0, 0.0, 0.0), COST)] * 2
    stages = [("trial_epochs", 10, 20), ("own_encoder_steps", 400, 800), ("self_training_epochs", 2, 8)]
    time = budget.Budget(seconds / 3600 / 0.85, options)
    found = time.with_stages(Lengths(trial_epochs=0, final_epochs=20), [budget.Stage(*one) for one in stages])
    lengths = (found.trial_epochs, found.own_encoder_steps, found.self_training_epochs)
    assert lengths == pytest.approx((trial, own, self_training), rel=0.5)
    assert (found.final_epochs, time.seconds(found) <= seconds) == (20, True)


@pytest.mark.parametrize(("seconds", "pretrained", "own"), [(2100, 0, 0), (2410, 0, 4), (2810, 3, 8), (10**5, 8, 8)])
def test_an_own_encoder_self_trains_in_the_time_that_it_saves(seconds, pretrained, own):
    """The winner takes 2,000 s, an epoch of self-training 100 s, and a pretrained encoder's vectors 500 s."""
    option = Option(100, COST, COST, COST, 5, Cost(100.0, 0.0, 500.0), own_self_training=Cost(100.0, 0.0, 0.0))
    time, stage = budget.Budget(seconds / 3600 / 0.85, [option]), budget.Stage("self_training_epochs", 2, 8)
    found = time.with_own_self_training(time.with_stages(Lengths(trial_epochs=0, final_epochs=20), [stage]), stage)
    assert [found.self_training_for(has_own) for has_own in (False, True)] == pytest.approx([pretrained, own], abs=0.12)
