"""The Job that is built from a template: its resources and its environment."""

import copy

import pytest

from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.manifest import build_job
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import parse_limit_ranges
from tests.support.manifests import capped, job_spec, sleeper
from tests.support.snapshots import resource


def built(container, limit_range=None, cpu=0.2, **spec):
    job = resource(job=job_spec(container), **spec)
    ranges = [{"spec": {"limits": [{"type": "Container"} | limit_range]}}] if limit_range else []
    before = copy.deepcopy(job.spec.job)
    rules = CpuRules.for_template(job.spec, job.spec.job["template"], parse_limit_ranges(ranges))
    manifest = build_job(job, rules, cpu)
    assert job.spec.job == before
    return manifest["spec"]["template"]["spec"]["containers"][0], rules.bounds()


def environment(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def test_defaults_from_a_limit_range_do_not_make_a_bare_template_guaranteed():
    both = {"cpu": "1", "memory": "1Gi"}
    container, bounds = built(sleeper(), {"default": both, "defaultRequest": both, "max": both})
    assert container["resources"] == {"requests": {"cpu": "200m"}, "limits": {"cpu": "1"}}
    assert bounds.highest == 0.999


def test_a_template_with_only_limits_stays_guaranteed():
    container, _ = built(sleeper(resources={"limits": {"cpu": 1, "memory": "1Gi"}}))
    assert container["resources"] == {
        "requests": {"cpu": "200m"},
        "limits": {"cpu": "200m", "memory": "1Gi"},
    }


def test_a_limit_that_must_stay_is_put_out_of_the_way_within_the_ratio():
    limit_range = {"default": {"cpu": "100m"}, "maxLimitRequestRatio": {"cpu": "3"}}
    job = resource(job=job_spec(sleeper()), cpu={"max": "2", "limit": "None"})
    limits = parse_limit_ranges([{"spec": {"limits": [{"type": "Container"} | limit_range]}}])
    rules = CpuRules.for_template(job.spec, job.spec.job["template"], limits)
    assert (rules.limit_for(200), rules.limit_for(1000)) == (600, 2000)


def test_a_limit_ranges_minimum_is_a_bound():
    assert built(sleeper(resources=capped("1")), {"min": {"cpu": "250m"}})[1].lowest == 0.25


@pytest.mark.parametrize(("prefix", "told"), [(None, False), ("OMP_", False), ("APP_", True)])
def test_a_variable_that_env_from_may_set_is_left_alone(prefix, told):
    container, _ = built(sleeper(envFrom=[{"secretRef": {"name": "s"}, "prefix": prefix}]))
    assert ("OMP_NUM_THREADS" in environment(container)) == told
    assert environment(container)["KUBEPACE_THREADS"] == "2"


def test_tqdm_is_made_visible_only_when_the_log_is_read():
    assert "TQDM_POSITION" not in environment(built(sleeper())[0])
    assert environment(built(sleeper(), progress={"log": {}})[0])["TQDM_POSITION"] == "-1"
