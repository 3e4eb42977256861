"""What the statuses of LoadScalers add up to."""

from prometheus_client import REGISTRY

from kubepace.loadscaler.metrics import collect_metrics, count_written


def test_the_census_adds_up_statuses_of_any_age():
    contested = {"type": "Contested", "status": "True"}
    statuses = [
        {},
        {"replicas": 3, "readyReplicas": 2, "measuredReplicas": 1},
        {"replicas": 4, "recommendedReplicas": 6, "conditions": [contested]},
        {"conditions": [{"type": "Stalled", "status": "True"}, contested | {"status": "False"}]},
    ]
    samples = [
        sample for metric in collect_metrics(statuses) for sample in metric.samples if sample.value
    ]
    assert {next(iter(s.labels.values()), s.name): s.value for s in samples} == {
        "kubepace_loadscalers": 4,
        "kubepace_loadscalers_stalled": 1,
        "Contested": 1,
        "wanted": 7,
        "ready": 2,
        "measured": 1,
        "recommended": 9,
    }


def test_a_step_is_counted_once_it_is_made_and_only_once():
    def steps():
        name = "kubepace_scaling_steps_total"
        return [REGISTRY.get_sample_value(name, {"direction": way}) for way in ("up", "down")]

    up = {"previous": 1, "replicas": 3, "at": "2030-01-01T00:00:00Z"}
    down = {"previous": 3, "replicas": 2, "at": "2030-01-01T00:05:00Z"}
    ups, downs = steps()
    count_written({}, {"order": up})
    count_written({"lastChange": up}, {"lastChange": up, "replicas": 3})
    count_written({"lastChange": up}, {})
    assert steps() == [ups, downs]
    count_written({"order": up}, {"lastChange": up})
    assert steps() == [ups + 1, downs]
    count_written({"lastChange": up}, {"lastChange": down})
    assert steps() == [ups + 1, downs + 1]
