"""The swarm samplers, against plain loops of their equations and in the ways that studies use them."""

import math
import pickle

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from kilovar.learners.swarms import SWARMS, GwoSampler, OhpoSampler, draws, to_coordinate, to_value

optuna.logging.set_verbosity(optuna.logging.ERROR)

every_swarm = pytest.mark.parametrize("name", SWARMS)
NAMES, AGENTS, GENERATIONS, SEED = "abc", 6, 12, 5
MIXED = {
    "units": IntDistribution(8, 128, log=True),
    "layers": IntDistribution(1, 3),
    "window": IntDistribution(6, 48, step=6),
    "rate": FloatDistribution(1e-4, 0.1, log=True),
    "dropout": FloatDistribution(0, 0.3, step=0.1),
    "kind": CategoricalDistribution(["plain", None, 2.5, True]),
    "fixed": IntDistribution(4, 4),
}


def bowl(x):
    return sum((one - middle) ** 2 for one, middle in zip(x, (0.6, -0.3, 0.9), strict=True))


def on_bowl(trial):
    return bowl([trial.suggest_float(name, -1, 1) for name in NAMES])


def mixed_loss(params):
    return abs(math.log(params["units"] * params["rate"])) + params["layers"] + (params["kind"] is not None)


def new_study(name, trials=40, seed=SEED, agents=5, **options):
    return optuna.create_study(sampler=SWARMS[name](trials=trials, agents=agents, seed=seed), **options)


def searched(name, objective, trials=40, **options):
    study = new_study(name, trials, **options)
    study.optimize(objective, n_trials=trials)
    return study


def tried(study):
    return [trial.params for trial in study.trials]


def uniform(generation, row, agent, name=""):
    return draws(SEED, generation, name, AGENTS)[row, agent]


def clipped(x):
    return [min(max(one, -1), 1) for one in x]


def first_agents():
    return [[2 * uniform(0, 0, agent, name) - 1 for name in NAMES] for agent in range(AGENTS)]


def plain_pso():
    x = first_agents()
    seen, own = list(x), list(x)
    v = [[uniform(1, 2, i, name) - 0.5 for name in NAMES] for i in range(AGENTS)]
    for t in range(1, GENERATIONS):
        best = min(seen, key=bowl)
        for i in range(AGENTS):
            new = []
            for j, name in enumerate(NAMES):
                speed = 0.5 * v[i][j] + 1.5 * uniform(t, 0, i, name) * (own[i][j] - x[i][j])
                new.append(x[i][j] + speed + 1.5 * uniform(t, 1, i, name) * (best[j] - x[i][j]))
            new = clipped(new)
            v[i] = [new[j] - x[i][j] for j in range(len(NAMES))]
            x[i], own[i] = new, min(own[i], new, key=bowl)
        seen += x
    return seen


def plain_gwo():
    x = first_agents()
    seen = list(x)
    for t in range(1, GENERATIONS):
        leaders, a = sorted(seen, key=bowl)[:3], 2 - 2 * t / GENERATIONS
        for i in range(AGENTS):
            new = [0.0] * len(NAMES)
            for j, name in enumerate(NAMES):
                for k, leader in enumerate(leaders):
                    reach, c = 2 * a * uniform(t, k, i, name) - a, 2 * uniform(t, 3 + k, i, name)
                    new[j] += (leader[j] - reach * abs(c * leader[j] - x[i][j])) / 3
            seen.append(clipped(new))
            x[i] = min(x[i], seen[-1], key=bowl)
    return seen


def plain_hpo(opposed=False):
    x = first_agents()
    seen, hunts = list(x), 0
    if opposed:
        seen += [[-1 + 1 - one for one in agent] for agent in x]
        x = sorted(seen, key=bowl)[:AGENTS]
    steps = GENERATIONS - 1 - opposed
    for t in range(1, steps + 1):
        generation, c, best = t + opposed, 1 - 0.98 * t / steps, min(seen, key=bowl)
        mean = [sum(agent[j] for agent in x) / AGENTS for j in range(len(NAMES))]
        prey = sorted(x, key=lambda agent: math.dist(agent, mean))[max(round(c * AGENTS), 1) - 1]
        for i in range(AGENTS):
            new = []
            for j, name in enumerate(NAMES):
                fresh = uniform(generation, 0, i, name) < c
                z, here = uniform(generation, 1, i, name) if fresh else uniform(generation, 0, i), x[i][j]
                if uniform(generation, 1, i) < 0.1:
                    hunts += 1
                    new.append(here + ((2 * c * z * prey[j] - here) + (2 * (1 - c) * z * mean[j] - here)) / 2)
                else:
                    r = 2 * uniform(generation, 2, i, name) - 1
                    new.append(best[j] + c * z * math.cos(2 * math.pi * r) * (best[j] - here))
            seen.append(clipped(new))
        x = seen[-AGENTS:]
    assert hunts
    return seen


@pytest.mark.parametrize(
    ("name", "plain"),
    [("pso", plain_pso), ("gwo", plain_gwo), ("hpo", plain_hpo), ("ohpo", lambda: plain_hpo(opposed=True))],
)
def test_each_swarm_follows_its_equations(name, plain):
    study = searched(name, on_bowl, AGENTS * GENERATIONS, agents=AGENTS)
    for params, expected in zip(tried(study), plain(), strict=True):
        assert list(params.values()) == pytest.approx(expected, abs=1e-9)


@every_swarm
def test_every_point_is_inside_bounds_that_leave_out_the_optimum(name):
    study = searched(name, lambda trial: sum(trial.suggest_float(one, 1, 5) ** 2 for one in NAMES), 100)
    assert all(1 <= value <= 5 for params in tried(study) for value in params.values())
    assert study.best_value < min(trial.value for trial in study.trials[:5])


@every_swarm
def test_the_best_integer_is_found_as_an_integer(name):
    best = searched(name, lambda trial: (3 * trial.suggest_int("n", -10, 10) - 2) ** 2, 60).best_params["n"]
    assert (best, type(best)) == (1, int)


@every_swarm
def test_a_shifted_box_gives_the_same_search(name):
    far = searched(name, lambda trial: bowl([trial.suggest_float(one, 99, 101) - 100 for one in NAMES]))
    near = searched(name, on_bowl)
    assert [one.value for one in far.trials] == pytest.approx([one.value for one in near.trials])


@every_swarm
def test_maximising_mirrors_minimising_and_the_seed_matters(name):
    lowest = tried(searched(name, on_bowl))
    assert tried(searched(name, lambda trial: -on_bowl(trial), direction="maximize")) == lowest
    assert tried(searched(name, on_bowl, seed=SEED + 1)) != lowest


@pytest.mark.parametrize("name", [name for name in MIXED if name != "fixed"])
def test_coordinates_give_allowed_values_and_lead_back_to_them(name):
    kind = MIXED[name]
    values = [to_value(step / 500, kind) for step in range(-500, 501)]
    for value in values:
        assert kind._contains(kind.to_internal_repr(value))
        assert to_value(to_coordinate(value, kind), kind) == pytest.approx(value)
    if name in ("layers", "window", "dropout", "kind"):
        counts = [values.count(value) for value in set(values)]
        assert max(counts) - min(counts) <= 2
    if name == "rate":
        assert values[500] == pytest.approx(math.sqrt(1e-5))


def ask_and_tell(study, count, at_once=1):
    for _ in range(count // at_once):
        for trial in reversed([study.ask(MIXED) for _ in range(at_once)]):
            if trial.number % 7 == 3:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, mixed_loss(trial.params))
    return study


@every_swarm
def test_a_resumed_search_and_one_asked_by_generations_are_the_same_search(name):
    whole = ask_and_tell(new_study(name), 40)
    assert tried(ask_and_tell(new_study(name), 40, at_once=5)) == tried(whole)
    resumed = new_study(name)
    resumed.add_trials(whole.trials[:17])
    assert tried(ask_and_tell(resumed, 23)) == tried(whole)


def test_a_sampler_can_be_saved_and_serve_another_study():
    first = ask_and_tell(new_study("pso"), 40)
    second = optuna.create_study(sampler=pickle.loads(pickle.dumps(first.sampler)))
    second.optimize(on_bowl, n_trials=40)
    assert tried(second) == tried(searched("pso", on_bowl))


@every_swarm
def test_threads_failures_pruning_and_settings_that_come_and_go(name):
    def objective(trial):
        loss = on_bowl(trial)
        if trial.number < 12:
            raise ArithmeticError
        if trial.params["a"] < 0:
            trial.report(-100, 1)
            raise optuna.TrialPruned
        return loss + (trial.suggest_int("extra", 0, 1 + trial.number) / 100 if trial.params["b"] > 0 else 0)

    study = new_study(name, 60)
    running = study.ask()
    study.optimize(objective, n_trials=90, n_jobs=3, catch=ArithmeticError)
    study.tell(running, on_bowl(running))
    assert all(one.state.name != "FAIL" for one in study.trials[12:])
    assert sum(one.state.name == "COMPLETE" for one in study.trials[-20:]) >= 10


def test_an_enqueued_trial_is_an_agent_where_it_really_was():
    study = optuna.create_study(sampler=OhpoSampler(trials=20, seed=0))
    study.enqueue_trial({"a": 0.6, "b": -0.3, "c": 0.9})
    study.optimize(on_bowl, n_trials=20)
    assert list(study.trials[5].params.values()) == pytest.approx([-0.6, 0.3, -0.9])
    assert sorted(one.value for one in study.trials[15:])[2] < 0.01


def test_what_a_swarm_cannot_do_is_refused():
    with pytest.raises(ValueError, match="3 or more agents"):
        GwoSampler(trials=20, agents=2)
    with pytest.raises(ValueError, match="one objective"):
        new_study("pso", directions=["minimize", "maximize"]).ask(MIXED)
