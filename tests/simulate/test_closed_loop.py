import ciw
import numpy as np
import pytest

from carecast.simulate.closed_loop import Queues, make_city, run


@pytest.fixture(scope="module")
def city():
    return make_city(uneven=True, days=1, rng=np.random.default_rng(0))


def test_a_queue_equals_ciws(city):
    queues, patients = Queues(city), np.arange(0, 1500, 4)
    for patient in patients:
        queues.send(patient, 1)
    queues.advance(np.inf)
    arrive_min = city.set_out_min[patients] + city.travel_min[patients, 1]
    patients, arrive_min = patients[arrive_min.argsort()], np.sort(arrive_min)
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Sequential([*np.diff(arrive_min, prepend=0).tolist(), 1e9])],
        service_distributions=[
            ciw.dists.Sequential((city.effort[patients] * city.consultation_min[1]).tolist())
        ],
        number_of_servers=[int(city.doctors[1])],
    )
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(1e6)
    starts = sorted(record.service_start_date for record in simulation.get_all_records())
    assert (queues.start_min[patients] > arrive_min).any()
    np.testing.assert_allclose(queues.start_min[patients], starts)


def test_with_no_followers_the_policy_makes_no_difference(city):
    nearest = run(city, "nearest", 1, 60)
    np.testing.assert_array_equal(run(city, "carecast", 0, 60).seen_min, nearest.seen_min)
    np.testing.assert_allclose(nearest.at_nearest_min, nearest.seen_min)


def test_counting_routes_stops_the_herd(city):
    counted = run(city, "carecast", 1, 60).seen_min.mean()
    assert counted < 0.8 * run(city, "carecast", 1, 60, count_routes=False).seen_min.mean()
    assert counted < 0.8 * run(city, "current_wait", 1, 60).seen_min.mean()
