"""What the sweep runs. To add a case, add a line to the scene whose input it needs."""

from benchmarks.sweep.cases import CITY, EARLIER, INIT, NOW, Call, Command, Route, Scene, methods, saving
from benchmarks.sweep.department import DEPARTMENT

_AT = "{},{}".format(*CITY)
_FROM = '"lat": {}, "lon": {}'.format(*CITY)
_OPEN = f"w, NOW = carecast.Workspace('w'), '{NOW}'"
_COUNT = "--hospitals hospitals.csv --timezone UTC -o counts.parquet"


def _hourly(flat):
    return (
        INIT,
        Command("ingest series history.parquet --metric present", "the history", needed=True),
        Command(f"update --now {EARLIER}", "the first", needed=True),
        Command("ingest series hour.csv --metric present", "an hour", needed=True, flat=flat),
        Command(f"update --now {NOW}", "a later one", needed=True, flat=flat),
        Command(f"status --now {NOW}", flat=flat),
        Command("ingests", flat=True),
        Command(f"recommend --from {_AT} --now {NOW}", flat=flat),
        Command("export series -o series.parquet", "series"),
        Command("backup -o w.zip", needed=True),
        Command("restore w.zip -w restored"),
    )


def _workspace(*codes, **marks):
    return methods("Workspace", "w", *codes, **marks)


def _forest(kind, model, y):
    return (
        Call(f"{kind}.fit", f"{model} = carecast.{kind}(parent=50, random_state=0).fit(X, {y})", needed=True),
        Call(f"{kind}.from_forest", f"carecast.{kind}.from_forest(grown_{model}, X, {y})"),
        Call(f"{kind}.predict", f"{model}.predict(X)"),
        Call(f"{kind}.predict_one", f"{model}.predict_one(X[0])", flat=True),
        Call(f"{kind}.export_onnx", f"{model}.export_onnx('{model}.onnx')"),
        *saving(kind, model),
    )


SCENES = {
    "start": Scene(
        "hourly",
        "days of one hourly series",
        (14,),
        (
            Command("--help"),
            Command("forecast series.csv"),
            Command("demo --no-serve"),
            Command("compile", "with nothing left to do"),
        ),
    ),
    "simulation": Scene("nothing", "days", (1, 3, 30), (Command("simulate city --days {size}"),)),
    "country": Scene(
        "country",
        "hospitals with eight weeks of hourly counts",
        (5, 500, 5000),
        (
            Command("check hospitals.csv"),
            *_hourly(flat=False),
            Command(f"recommend --from {_AT} --emergency --now {NOW}", "emergency"),
            Command("export forecasts -o forecasts.parquet", "forecasts"),
            Command(f"run --once --now {NOW}"),
            Command("hospitals list -o listed.csv", needed=True),
            Command("hospitals add id=new name=New lat=40.1 lon=20.1", needed=True),
            Command("hospitals edit new capacity=40"),
            Command("hospitals retire new"),
            Command("hospitals reinstate new"),
            Command("hospitals sync listed.csv"),
            Command("keys add desk --role view", needed=True, flat=True),
            Command("keys list", flat=True),
            Command("keys narrow desk --hospital h0", flat=True),
            Command("audit", flat=True),
            Command("keys rotate desk", flat=True),
            Command("keys revoke desk", flat=True),
        ),
        (
            Call("read_hospitals", "carecast.read_hospitals('hospitals.csv')"),
            *methods("Workspace", "carecast.Workspace", "create('new', 'hospitals.csv', 'UTC')", needed=True),
            *methods("Workspace", "carecast.Workspace", "exists('new')", "remove('new')"),
            *_workspace("version()", "ingests()", "raw_files()", "settings(Region)", flat=True),
            *_workspace(
                f"recommend({_AT}, now=NOW)",
                f"answer(Request(lat={CITY[0]}, lon={CITY[1]}), NOW)",
                "conditions('h0', NOW)",
                "outlook('h0', NOW)",
                "published(NOW)",
                "true_figures(NOW)",
                "status(NOW)",
                "watch(NOW)",
                "why_not_shown({}, NOW)",
                "routes_opened()",
                "save_routes_opened(w.routes_opened())",
                "export('series')",
                "backup('again.zip')",
            ),
            Call("Workspace.figures", "with w.figures(NOW, 7, 'h0') as own: own.readings()"),
        ),
        (
            Route("POST /api/v1/recommendations", body=f"{{{_FROM}}}"),
            Route("POST /api/v1/places", body='{"query": "hospital 3"}'),
            Route("GET /api/v1/hospitals"),
            Route("GET /api/v1/hospitals/{hospital_id:path}"),
            Route("GET /api/v1/crowding"),
            Route("GET /api/v1/forecasts"),
            Route("GET /api/v1/waits"),
            Route("GET /api/v1/readings", "?hospital_id=h0"),
            Route("GET /embed/{hospital_id:path}", flat=True),
            Route("GET /"),
            Route("GET /results", status=303, flat=True),
            Route("POST /results", body=f"at={_AT}"),
            Route("POST /results", "?search", "q=hospital+3"),
            Route("GET /hospitals"),
            Route("POST /hospitals", body="q=hospital+3"),
            Route("GET /hospitals/{hospital_id:path}"),
            Route("GET /map/hospitals"),
            Route("GET /static/site.css", flat=True),
            Route("GET /health"),
            Route("GET /metrics"),
            Route("GET /openapi.json", flat=True),
            Route("GET /api/v1/openapi.json", flat=True),
            Route("GET /docs", flat=True),
            Route("GET /ops/sign-in", status=401, flat=True),
            Route("POST /ops/sign-in", body="key={key}", status=303, flat=True),
            Route("GET /ops"),
            Route("GET /ops/"),
            Route("GET /ops/hospitals/{hospital_id:path}"),
            Route("GET /ops/downloads/{table}.csv", "?hospital=h0"),
            Route("GET /ops/scores"),
            Route("GET /ops/downloads/all-scores.csv"),
            Route("GET /ops/feeds"),
            Route("GET /ops/audit", flat=True),
            Route("GET /ops/{rest:path}", status=404, flat=True),
            Route("POST /ops/sign-out", body="", status=401, flat=True),
            Route("POST /api/v1/series", "?metric=present", "@upload.csv"),
            Route("POST /api/v1/visits", body="@visits.csv"),
        ),
        setup=f"""{_OPEN}
from carecast.recommend.answers import Request
from carecast.settings import Region
""",
    ),
    "history": Scene(
        "history",
        "weeks of hourly counts from 50 hospitals",
        (2, 52, 520),
        _hourly(flat=True),
        routes=(
            Route("GET /ops", flat=True),
            Route("GET /ops/hospitals/{hospital_id:path}", flat=True),
            Route("GET /ops/feeds", flat=True),
        ),
    ),
    "city": Scene(
        "city",
        "junctions, with buses and 30 hospitals",
        (400, 20_000, 200_000),
        (
            INIT._replace(flat=True),
            Command("travel roads roads.osm.pbf", needed=True),
            Command(f"travel timetable gtfs.zip --now {NOW}", needed=True),
            Command("travel find 'street 12'"),
            Command(f"route --from {_AT} --to h0 --now {NOW}", "car"),
            Command(f"route --from {_AT} --to h0 --mode transit --now {NOW}", "transit"),
            Command(f"recommend --from {_AT} --mode transit --now {NOW}", "transit"),
        ),
        _workspace(
            "add_roads('roads.osm.pbf')",
            "add_transit('gtfs.zip', NOW)",
            f"travel_times({_AT}, now=NOW)",
            f"route({_AT}, 'h0', now=NOW)",
            "find('street 12')",
            "streets(40.0, 20.0, 40.01, 20.01)",
        ),
        setup=_OPEN,
        routes=(
            Route("POST /api/v1/recommendations", body=f'{{{_FROM}, "mode": "transit"}}'),
            Route("POST /api/v1/routes", body=f'{{{_FROM}, "hospital_id": "h0"}}'),
            Route("POST /api/v1/places", body='{"query": "street 12"}'),
            Route("POST /hospitals/{hospital_id:path}", body=f"at={_AT}&mode=transit"),
            Route("POST /map/streets", body='{"zoom": 14, "x": 9102, "y": 6202}'),
        ),
    ),
    "pings": Scene(
        "pings",
        "pings over a week",
        (1000, 200_000, 2_000_000),
        (
            Command("check wide.csv", "45 columns"),
            Command(f"count wide.csv {_COUNT}", "45 columns"),
            Command(f"count half.parquet {_COUNT}", "half on campuses"),
            Command(f"count half.parquet --method paper {_COUNT}", "the same by the paper's rule"),
            Command(f"count one.parquet {_COUNT.replace('hospitals.csv', 'one.csv')}", "one huge hospital"),
            Command(
                f"count country.parquet {_COUNT.replace('hospitals.csv', 'country.csv')}", "5,000 hospitals"
            ),
            INIT._replace(flat=True),
            Command("ingest pings half.parquet", "half on campuses", needed=True),
            Command("export counts -o counts.parquet", "counts"),
            Command("forget device", "device"),
        ),
        (Call("count_outpatients", "carecast.count_outpatients('half.parquet', 'hospitals.csv', 'UTC')"),),
    ),
    "quarters": Scene(
        "quarters",
        "days of one 15-minute series",
        (14, 180, 1800),
        (
            Command("check series.csv"),
            Command("forecast series.csv --horizon 96"),
            Command("forecast series.csv --horizon 96 --holidays GB --plot plot.png", "holidays and plot"),
            Command("backtest series.csv --horizon 96 --origins 7 --report report.html"),
            Command("staff series.csv --minutes-per-patient 10 --days 1"),
        ),
        (
            Call("plan_staff", "carecast.plan_staff('series.csv', 10, days=1)"),
            Call("forecast", "carecast.forecast('series.csv', 96)"),
            Call("backtest", "carecast.backtest('series.csv', horizon=96, origins=7)"),
            Call("use_engine", "with carecast.use_engine('local'): pass", flat=True),
        ),
    ),
    "daily": Scene(
        "daily",
        "daily series of three years",
        (1, 50, 500),
        (
            Command("forecast series.csv --horizon 28 -o forecast.csv"),
            Command("backtest series.csv --horizon 7 --origins 4"),
        ),
    ),
    "visits": Scene(
        "visits",
        "visits to one hospital in 60 days",
        (600, 20_000, 200_000),
        (
            Command("check visits.csv"),
            Command("waits train visits.csv -o waits.model", needed=True),
            Command("waits predict waits.model visits.csv -o waits.csv"),
            Command("waits evaluate visits.csv --report waits.html"),
            INIT._replace(flat=True),
            Command("ingest visits visits.csv", needed=True),
            Command(f"update --now {NOW}", needed=True),
            Command(f"recommend --from {_AT} --now {NOW}"),
            Command("export waits -o waits.csv", "waits", flat=True),
            Command("forget visit 7 --hospital h0", "visit"),
        ),
        (
            Call("WaitModel.fit", "waits = carecast.WaitModel().fit('visits.csv')", needed=True),
            *(
                Call(f"WaitModel.{method}", f"waits.{method}('visits.csv')")
                for method in (
                    "predict",
                    "predict_waiting",
                    "predict_booked",
                    "predict_walk_in",
                    "live",
                    "evaluate",
                )
            ),
            *saving("WaitModel", "waits"),
            Call("load_model", "carecast.load_model('waits.model')"),
        ),
        (
            Route("GET /api/v1/waits"),
            Route("GET /ops/hospitals/{hospital_id:path}"),
            Route("GET /ops/staffing"),
            Route("GET /ops/staffing/{hospital_id:path}", "?minutes=5&start=8&end=8" + "&n=30" * 7),
            Route("GET /ops/downloads/staffing/roster.csv", "?hospital_id=h0&start=8&end=8&n=1", flat=True),
        ),
    ),
    "department": DEPARTMENT,
    "table": Scene(
        "table",
        "rows of 21 features",
        (100, 500, 5000),
        (
            Command("forest train table.csv --target y --parent-trees 50 -o y.model", needed=True),
            Command("forest predict y.model table.csv -o y.csv"),
            Command("forest export y.model -o y.onnx"),
        ),
        (
            *_forest("CompactForestRegressor", "regressor", "y"),
            *_forest("CompactForestClassifier", "classifier", "y > 0"),
            Call("CompactForestClassifier.predict_proba", "classifier.predict_proba(X)"),
            Call("compile_forest", "carecast.compile_forest(grown_regressor).predict(X)"),
            Call("BoostedSVR.fit", "svr = carecast.BoostedSVR(random_state=0).fit(X, y)", needed=True),
            Call("BoostedSVR.predict", "svr.predict(X)"),
            *saving("BoostedSVR", "svr"),
        ),
        setup="""
import numpy, polars, sklearn.ensemble as forests
*X, y = polars.read_csv('table.csv').drop('ward').to_numpy().T
X = numpy.column_stack(X)
grown_regressor = forests.RandomForestRegressor(40, max_features=5, n_jobs=-1, random_state=0).fit(X, y)
grown_classifier = forests.RandomForestClassifier(40, n_jobs=-1, random_state=0).fit(X, y > 0)
""",
    ),
}
