import numpy as np

from pessopt.learning.selection import Witnesses, select

N = 1000
NOISE = np.random.default_rng(0).choice([-0.1, 0.1], N)


def witnesses(advantage, trim, suspects=(), judged=N, refitted=None):
    suspect = np.isin(range(N), suspects)
    return Witnesses(np.asarray(advantage), np.arange(N) < judged, suspect, trim, refitted)


def resting_on(count):
    return np.where(np.arange(N) < count, 10.0, NOISE - 0.05)


def test_an_advantage_that_rests_on_k_episodes_does_not_count():
    assert select([witnesses(resting_on(50), 40)], 0.05).improves
    refused = select([witnesses(resting_on(50), 50)], 0.05)
    assert not refused.ahead
    assert 0.04 <= refused.survives < 0.05


def test_the_largest_lead_is_chosen_and_not_the_largest_mean():
    assert select([witnesses(resting_on(50), 50), witnesses(NOISE + 0.1, 50)], 0.05).best == 1


def test_suspects_are_part_of_k():
    assert select([witnesses(resting_on(70), 50, suspects=range(900, 950))], 0.05).ahead
    assert not select([witnesses(resting_on(50), 50, suspects=range(20))], 0.05).ahead


def test_suspects_that_speak_against_the_policy_deny_the_verdict_but_not_the_choice():
    advantage = np.where(np.arange(N) < 20, -30.0, NOISE + 0.2)
    selection = select([witnesses(advantage, 20, suspects=range(20))], 0.05)
    assert (selection.ahead, selection.improves) == (True, False)
    assert selection.only_suspects_in_the_way


def test_a_model_that_vouches_for_its_own_poison_is_refitted():
    spread_out = NOISE + 0.3

    def refitted(count, roughly):
        return NOISE[count:] + (0.3 if count < 30 else -0.3)

    refused, taken = (select([witnesses(spread_out, k, refitted=refitted)], 0.05) for k in (50, 0))
    assert (refused.ahead, taken.ahead) == (False, True)
    assert 0.02 <= refused.survives < 0.03
    assert 0.02 <= taken.survives < 0.03


def test_a_held_out_third_loses_only_its_share_of_k():
    assert select([witnesses(resting_on(40), 50, judged=333)], 0.05).ahead
    assert not select([witnesses(resting_on(25), 50, judged=333)], 0.05).ahead


def test_chance_is_called_an_improvement_at_about_the_rate_delta():
    rng = np.random.default_rng(1)
    trials = ([witnesses(x, 0) for x in rng.normal(size=(3, N))] for _ in range(300))
    assert sum(select(candidates, 0.05).improves for candidates in trials) <= 22
