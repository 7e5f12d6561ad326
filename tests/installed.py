"""Run by `make test-wheel`, in the folder of a demo that an install with no extras has just made."""

import subprocess
import sys
from importlib.resources import files
from urllib.request import Request, urlopen

from carecast.web.server import serving
from carecast.workspace import Workspace

assert "site-packages" in str(files("carecast"))
assert all((files("carecast") / name).is_file() for name in ("py.typed", "__init__.pyi"))

with serving(Workspace("carecast-demo")) as url:
    for path in ("/", "/hospitals/sim-1", "/docs", "/static/site.css"):
        with urlopen(Request(url + path, headers={"Accept-Language": "fr"})) as answer:
            assert answer.read()

city = "carecast-demo/simulated"
for extra, command in {
    "neural": f"forecast {city}/series.csv --model neural",
    "spark": f"forecast {city}/series.csv --engine spark",
    "postgres": f"init w --hospitals {city}/hospitals.geojson --timezone UTC --database postgresql://127.0.0.1/none",
}.items():
    refused = subprocess.run(
        [sys.executable, "-m", "carecast", *command.split()], capture_output=True, text=True
    )
    assert refused.returncode == 1 and "pip install" in refused.stderr and f"[{extra}]" in refused.stderr, (
        refused
    )
