from carecast.readers.hospital_table import read_hospital_rows
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions


def test_infinity_and_arrays_from_a_query(new_postgres):
    url = new_postgres().replace("postgresql:", "postgresql+psycopg:")
    starts = "ARRAY['2025-01-01 10:30+02', 'infinity', '-infinity', '0001-01-01 00:00+02']::timestamptz[]"
    query = f"SELECT timestamptz '2025-01-01 10:00+02' AS arrived_at, unnest({starts}) AS started_at"
    visits = read_visits(url, ReadOptions(query=query)).frame
    assert (visits["started_at"] - visits["arrived_at"]).dt.total_minutes().to_list() == [
        30,
        None,
        None,
        None,
    ]
    query = "SELECT 'A' AS name, 1 AS lat, 2 AS lon, ARRAY['eye', 'mental health'] AS services"
    services = read_hospital_rows(url, ReadOptions(query=query)).frame["services"]
    assert services.to_list() == [["eye", "mental health"]]
